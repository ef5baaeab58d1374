import { chart } from "./chart.js";
import { secondsSince } from "./clock.js";
import { element, find, label, toned, write } from "./dom.js";
import * as format from "./format.js";
import { isLate } from "./stream.js";

const mostNamed = 3;

export function showSummary(overview, streams, total) {
  write(find("#source"), `${overview.instance} → Kafka`);
  write(find("#worker"), overview.worker_id ? `${overview.name} · ${format.plural(overview.workers, "worker")} · seen from ${overview.worker_id}` : overview.name);
  find("#worker").title = `nowstream ${overview.version}`;
  const active = streams.filter((s) => !s.inactive);
  const sum = (part) => streams.reduce((all, s) => all + part(s), 0);
  showHealth(active, streams.length - active.length);
  showLag(active);

  const oldest = active.filter((s) => s.reconciled_at && s.reconcile_interval_seconds).sort((a, b) => Date.parse(a.reconciled_at) - Date.parse(b.reconciled_at))[0];
  write(find("#reconciled"), oldest ? `${format.rough(secondsSince(oldest.reconciled_at))} ago` : "–");
  label(find("#reconciled-note"), oldest ? `${format.plural(sum((s) => s.repairs), "row")} repaired since` : "");
  find("#reconciled").title = oldest ? `${oldest.name}, at ${format.moment(oldest.reconciled_at)}` : "";

  write(find("#published"), format.short(sum((s) => s.published)));
  label(find("#published-note"), `${format.bytes(sum((s) => s.counts.bytes))} · ${format.plural(sum((s) => s.dead_letter_rows ?? 0), "dead letter")}`);

  write(find("#rate"), format.rate(total.points.at(-1)?.[1]));
  chart(find("#total-chart"), total);
}

// showVerdict overrules the streams' health, when this worker cannot know it.
export function showVerdict(verdict) {
  write(find("#health"), verdict, verdict === "Starting" ? "busy" : "bad");
  label(find("#health-note"), "The streams' health is not known");
  label(find("#lag-note"), "");
  find("#health-bar").replaceChildren();
  document.title = `(${verdict.toLowerCase()}) nowstream`;
}

function showLag(active) {
  const longest = active.filter((s) => s.cursor_time).sort((a, b) => b.lag_seconds - a.lag_seconds)[0];
  write(find("#lag"), longest ? format.duration(longest.lag_seconds) : "–", longest && isLate(longest) ? "warn" : "");
  const current = longest && active.every((s) => s.group === "ok");
  label(find("#lag-note"), longest?.lag_seconds >= 0.5 ? longest.name : current ? "every stream is current" : "");
}

function showHealth(active, inactive) {
  const unwell = active.filter((s) => s.group !== "ok").sort((a, b) => a.rank - b.rank);
  const worst = unwell.filter((s) => s.group === unwell[0].group);
  const n = format.count(worst.length);
  const [verdict, tone] = {
    failed: [`${n} failed`, "bad"],
    attention: [`${n} ${worst.length === 1 ? "needs" : "need"} attention`, "warn"],
    behind: [`${n} behind`, worst.every((s) => s.tone === "busy") ? "busy" : "warn"],
  }[worst[0]?.group] ?? (active.length ? ["All is well", "good"] : ["Nothing runs", "idle"]);
  write(find("#health"), verdict, tone);

  const parts = unwell.slice(0, mostNamed).map((s) => `${s.name}: ${s.health_reason ?? s.label.toLowerCase()}`);
  if (unwell.length > mostNamed) parts.push(`${format.count(unwell.length - mostNamed)} more`);
  if (!unwell.length) parts.push(`${format.plural(active.length, "stream")} healthy`);
  if (inactive) parts.push(`${format.count(inactive)} inactive`);
  label(find("#health-note"), parts.join(" · "));
  document.title = unwell.length ? `(${unwell.length}) nowstream` : "nowstream";

  find("#health-bar").replaceChildren(...["good", "busy", "idle", "warn", "bad"].map((shade) => {
    const streams = active.filter((s) => s.tone === shade).length;
    const part = toned(element("span", { hidden: !streams }), shade);
    part.style.flexGrow = streams;
    return part;
  }));
}
