import { chart } from "./chart.js";
import { element, find, toned, write } from "./dom.js";
import * as format from "./format.js";
import { isLate } from "./stream.js";

export function showSummary(overview, streams, total) {
  write(find("#source"), `${overview.instance} → Kafka`);
  write(find("#worker"), `${overview.name} · ${format.plural(overview.workers, "worker")} · seen from ${overview.worker_id}`);
  find("#worker").title = `nowstream ${overview.version}`;
  showHealth(streams);

  const lagging = streams.filter((s) => s.condition.group !== "resting").sort((a, b) => b.lag_seconds - a.lag_seconds)[0];
  write(find("#lag"), lagging ? format.duration(lagging.lag_seconds) : "–", lagging && isLate(lagging) ? "warn" : "");
  write(find("#lag-note"), lagging?.lag_seconds >= 0.5 ? lagging.name : lagging ? "every stream is current" : "");

  const sum = (part) => streams.reduce((all, s) => all + part(s), 0);
  write(find("#published"), format.short(sum((s) => s.published)));
  write(find("#published-note"), `${format.bytes(sum((s) => s.counts.bytes))} · ${format.plural(sum((s) => s.counts.dead_letters), "dead letter")}`);

  write(find("#rate"), format.rate(total.points.at(-1)?.[1]));
  chart(find("#total-chart"), total);
}

function showHealth(streams) {
  const troubled = streams.filter((s) => s.condition.group === "trouble");
  const running = streams.filter((s) => s.state === "RUNNING").length;
  if (troubled.length) {
    const tone = troubled.some((s) => s.condition.tone === "bad") ? "bad" : "warn";
    write(find("#health"), `${format.count(troubled.length)} ${troubled.length === 1 ? "needs" : "need"} attention`, tone);
  } else {
    write(find("#health"), running ? "All is well" : "Nothing runs", running ? "good" : "idle");
  }
  write(find("#health-note"), `${format.count(running)} of ${format.plural(streams.length, "stream")} running`);
  document.title = troubled.length ? `(${troubled.length}) nowstream` : "nowstream";

  find("#health-bar").replaceChildren(...["good", "busy", "idle", "warn", "bad"].map((tone) => {
    const n = streams.filter((s) => s.condition.tone === tone).length;
    const part = toned(element("span", { hidden: !n }), tone);
    part.style.flexGrow = n;
    return part;
  }));
}
