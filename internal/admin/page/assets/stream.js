// What the page makes of a stream's status. The worker judges its health, and the page only words it.
import { ago, secondsSince } from "./clock.js";
import * as format from "./format.js";

// A stream has the first condition that fits it. Within one health, they are listed in this order.
const conditions = [
  { label: "Failed", tone: "bad", fits: (s) => s.state === "FAILED" },
  { label: "Restarting", tone: "bad", fits: (s) => s.restarting },
  { label: "Unassigned", tone: "warn", fits: (s) => s.state === "UNASSIGNED" && !s.inactive },
  { label: "Attention", tone: "warn", fits: (s) => s.state === "RUNNING" && s.health === "attention" },
  { label: "Lagging", tone: "warn", fits: (s) => s.health_reason === "lagging" },
  { label: "Waiting", tone: "warn", fits: (s) => s.health_reason === "waiting" },
  { label: "Inactive", tone: "idle", fits: (s) => s.inactive },
  { label: "Paused", tone: "idle", fits: (s) => s.state === "PAUSED" },
  { label: "Stopped", tone: "idle", fits: (s) => s.state === "STOPPED" },
  { label: "Backfilling", tone: "busy", fits: (s) => s.health_reason === "backfilling" },
  { label: "Behind", tone: "busy", fits: (s) => s.health === "behind" },
  { label: "Scheduled", tone: "good", fits: (s) => s.isShare },
  { label: "Running", tone: "good", fits: (s) => s.phase !== "done" },
  { label: "Done", tone: "good", fits: () => true },
];

const groups = ["failed", "attention", "behind", "ok", "inactive"];

export function interpret(reported) {
  const s = { ...reported, isShare: reported.name.startsWith("share:") };
  const place = conditions.findIndex((condition) => condition.fits(s));
  s.label = conditions[place].label;
  s.tone = s.health === "attention" ? "warn" : conditions[place].tone;
  // Health allows a minute for a restart, in which the stream has no worker. The page tells of it at once.
  s.group = s.inactive ? "inactive" : s.health === "ok" && s.state === "UNASSIGNED" ? "behind" : s.health;
  s.rank = groups.indexOf(s.group) * conditions.length + place - (s.warnings?.length ? 0.5 : 0);
  s.published = s.counts.inserts + s.counts.updates + s.counts.deletes;
  s.repairs = s.repaired.missing + s.repaired.stale + s.repaired.extra;
  return s;
}

// The same as the limit of the health ok.
export const isLate = (s) => s.lag_seconds > 60;

// lag is unknown, and not zero, until the stream has a cursor.
export const lag = (s) => (s.cursor_time ? format.duration(s.lag_seconds) : "–");

// fraction is how much of a read is done, if that is known. The total is an estimate, so it stops short of all.
export const fraction = (read) => (read?.total ? Math.min(read.rows / read.total, 0.99) : undefined);

export function progress(s) {
  if (s.backfill?.total) return `${Math.floor(fraction(s.backfill) * 100)}% of ${format.short(s.backfill.total)} rows`;
  if (s.backfill) return `Backfill: ${format.short(s.backfill.rows)} rows`;
  if (s.isShare && s.next_due && s.state === "RUNNING") return `Next due ${minute(s.next_due)}`;
  if (s.phase === "done") return "Complete";
  if (s.state === "RUNNING" && s.pass_owed) return "Reading rows again";
  if (s.state === "RUNNING") return s.phase === "tail" ? "Following changes" : "Starting";
  return s.cursor_time ? `At ${minute(s.cursor_time)}` : "–";
}

const minute = (time) => `${format.moment(time).slice(0, 16)} UTC`;

// reconciled says when every row was last compared and what that found, or when a share last ran.
export function reconciled(s) {
  if (s.isShare) return s.last_run ? `Last ran ${ago(s.last_run)}` : s.phase === "scheduled" ? "Has not run yet" : "";
  return s.reconciled_at ? `Reconciled ${format.rough(secondsSince(s.reconciled_at))} ago, ${format.short(s.repairs)} repaired` : "";
}

export function repairs(s) {
  const found = Object.entries(s.repaired).filter(([, rows]) => rows).map(([how, rows]) => `${format.count(rows)} ${how}`);
  return found.join(", ") || "Nothing";
}

export const topic = (s) => (s.topic_kind ? `${s.topic} · ${s.topic_kind}` : s.topic);
