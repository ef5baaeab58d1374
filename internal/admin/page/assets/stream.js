// What the page makes of a stream's status.
import { element, toned } from "./dom.js";
import * as format from "./format.js";

// The same as the alert NowstreamStreamLagging in the example rules.
const lateAfterSeconds = 300;

// The most troubled comes first, and a stream has the first condition that fits it.
const conditions = [
  { label: "Failed", tone: "bad", group: "trouble", fits: (s) => s.state === "FAILED" },
  { label: "Unassigned", tone: "bad", group: "trouble", fits: (s) => s.state === "UNASSIGNED" },
  { label: "Attention", tone: "warn", group: "trouble", fits: (s) => s.state === "RUNNING" && s.health === "attention" },
  { label: "Lagging", tone: "warn", group: "trouble", fits: (s) => s.state === "RUNNING" && isLate(s) && !s.waiting },
  { label: "Waiting", tone: "warn", group: "trouble", fits: (s) => s.state === "RUNNING" && s.waiting },
  { label: "Backfilling", tone: "busy", group: "running", fits: (s) => s.state === "RUNNING" && s.phase === "backfill" },
  { label: "Behind", tone: "busy", group: "running", fits: (s) => s.state === "RUNNING" && s.health === "behind" },
  { label: "Paused", tone: "idle", group: "resting", fits: (s) => s.state === "PAUSED" },
  { label: "Stopped", tone: "idle", group: "resting", fits: (s) => s.state === "STOPPED" },
  { label: "Running", tone: "good", group: "running", fits: (s) => s.phase !== "done" },
  { label: "Done", tone: "good", group: "running", fits: () => true },
];

export const isLate = (s) => s.lag_seconds > lateAfterSeconds;

export function interpret(s) {
  const rank = conditions.findIndex((condition) => condition.fits(s));
  return {
    ...s,
    condition: conditions[rank],
    rank: rank - (s.warnings?.length || s.counts.dead_letters ? 0.5 : 0),
    published: s.counts.inserts + s.counts.updates + s.counts.deletes,
  };
}

// share is how much of the backfill is done, if that is known. The total is an estimate, so it stops short of all.
export const share = ({ backfill }) => (backfill?.total ? Math.min(backfill.rows / backfill.total, 0.99) : undefined);

export function progress(s) {
  if (share(s) !== undefined) return `${Math.floor(share(s) * 100)}% of ${format.short(s.backfill.total)} rows`;
  if (s.backfill) return `Backfill: ${format.short(s.backfill.rows)} rows`;
  if (s.phase === "done") return "Complete";
  if (s.state === "RUNNING" && s.pass_owed) return "Reading rows again";
  if (s.state === "RUNNING") return s.phase === "tail" ? "Following changes" : "Starting";
  return s.cursor_time ? `At ${format.moment(s.cursor_time).slice(0, 16)} UTC` : "–";
}

export const topic = (s) => (s.topic_kind ? `${s.topic} · ${s.topic_kind}` : s.topic);

// notes says why a stream waits or failed, and what to do about it.
export function notes(s) {
  const all = [];
  const add = (tone, ...lines) => {
    const paragraphs = lines.filter(([, text]) => text).map(([title, text]) => element("p", {}, element("b", {}, title), text));
    if (paragraphs.length) all.push(toned(element("div", { className: "note" }, ...paragraphs), tone));
  };
  add(s.state === "FAILED" ? "bad" : "warn", ["Waiting", s.waiting], ["Cause", s.error], ["Remedy", s.remedy]);
  if (s.state === "UNASSIGNED") add("bad", ["Cause", "no worker has reported on this stream lately"], ["Remedy", "if that lasts, see whether the workers run and reach Kafka"]);
  add("warn", ...(s.warnings ?? []).map((warning) => ["Warning", warning]));
  if (s.counts.dead_letters && !s.attention?.includes("dead letters")) add("warn", ["Dead letters", `${format.plural(s.counts.dead_letters, "row")} could not be published; the dead-letter topic says why`]);
  if (s.target !== "RUNNING" && s.state === "RUNNING") add("idle", ["Requested", `its owner is about to ${s.target === "PAUSED" ? "pause" : "stop"} it`]);
  if (s.requests) add("busy", ["Requested", s.requests.join(", ")]);
  return all;
}
