import { element, find, write } from "./dom.js";
import * as format from "./format.js";

const shortestSpan = 60_000;

function shape(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

// sparkline draws a series, newest at the right, and returns the scales that it chose.
export function sparkline(box, series, detail = 32) {
  const points = thin(series.points, detail);
  if (!box.firstChild) {
    const svg = shape("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": true });
    svg.append(shape("path", { class: "area" }), shape("path", { class: "line" }));
    box.append(svg);
  }
  const end = points.at(-1)?.[0];
  const span = Math.max(shortestSpan, points.length && end - points[0][0]);
  const top = roundUp(Math.max(1, ...points.map(([, value]) => value)));
  const x = (time) => (100 - (100 * (end - time)) / span).toFixed(1);
  const line = points.map(([time, value], i) => `${i ? "L" : "M"}${x(time)} ${(100 - (100 * value) / top).toFixed(1)}`).join("");
  find(".line", box).setAttribute("d", line);
  find(".area", box).setAttribute("d", line && `${line}V100H${x(points[0][0])}Z`);
  return { span, top };
}

// chart is a sparkline with its scales written on it.
export function chart(box, series) {
  const { span, top } = sparkline(box, series, Infinity);
  if (!box.classList.contains("scaled")) {
    box.classList.add("scaled");
    box.append(element("span", { className: "peak" }), element("span", { className: "from" }), element("span", { className: "until" }, "now"));
  }
  write(find(".peak", box), `${format.short(top)}/s`);
  write(find(".from", box), `${Math.round(span / 60_000)} min ago`);
}

// thin averages neighbours, since more points than a small drawing can show only blur it.
function thin(points, most) {
  const step = Math.max(1, Math.ceil(points.length / most));
  return Array.from({ length: Math.ceil(points.length / step) }, (_, i) => {
    const run = points.slice(i * step, (i + 1) * step);
    return [run.at(-1)[0], run.reduce((sum, [, value]) => sum + value, 0) / run.length];
  });
}

function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return Math.ceil(value / unit) * unit;
}
