// Times are measured against the worker's clock, since the browser's may be wrong.
import { element } from "./dom.js";
import * as format from "./format.js";

let ahead = 0;

export const setClock = (workerTime) => (ahead = Date.parse(workerTime) - Date.now());
export const secondsSince = (time) => (Date.now() + ahead - Date.parse(time)) / 1000;
export const ago = (time) => `${format.duration(secondsSince(time))} ago`;

// countdown returns text such as "; next try in 12s", which counts down by itself and is empty once the time has passed.
export function countdown(lead, time) {
  const node = element("span", { className: "countdown" });
  if (time) Object.assign(node.dataset, { lead, time });
  return tick(node);
}

function tick(node) {
  const left = -secondsSince(node.dataset.time);
  const text = left > 0 ? `${node.dataset.lead} ${format.duration(Math.ceil(left))}` : "";
  if (node.textContent !== text) node.textContent = text;
  return node;
}

setInterval(() => document.querySelectorAll(".countdown").forEach(tick), 250);
