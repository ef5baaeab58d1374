// Why a stream waits or failed, what to do about it, and how far its resync has come.
import { bind } from "./actions.js";
import { ago, countdown, secondsSince } from "./clock.js";
import { element, fill, find, toned } from "./dom.js";
import * as format from "./format.js";
import { fraction } from "./stream.js";

const resyncTones = { waiting: "warn", running: "busy", done: "good", cancelled: "idle", failed: "bad" };

// drawNotes reports whether there are any. A resync's result stays for as many seconds as resultFor says.
export function drawNotes(box, s, resultFor = Infinity) {
  if (!box.firstChild) box.append(element("div", { className: "texts" }), find("#resync-note").content.firstElementChild.cloneNode(true));
  const texts = notes(s);
  fill(find(".texts", box), texts);
  const note = find(".resync", box);
  const shown = Boolean(s.resync) && !(secondsSince(s.resync.ended) > resultFor);
  note.hidden = !shown;
  if (shown) drawResync(note, s);
  return shown || texts.length > 0;
}

const line = (title, ...text) => element("p", {}, element("b", {}, title), ...text);

function notes(s) {
  const all = [];
  const add = (tone, ...lines) => {
    const paragraphs = lines.filter(([, text]) => text).map((parts) => line(...parts));
    if (paragraphs.length) all.push(toned(element("div", { className: "note" }, ...paragraphs), tone));
  };
  const nextTry = () => countdown("; next try in", s.retry_at);
  add(s.state === "FAILED" ? "bad" : "warn", ["Waiting", s.waiting, nextTry()], ["Cause", s.error, s.waiting ? "" : nextTry()], ["Remedy", s.remedy]);
  if (s.state === "UNASSIGNED" && !s.inactive) add("warn", ["Cause", "no worker has reported on this stream lately"], ["Remedy", "if that lasts, see whether the workers run and reach Kafka"]);
  if (s.pass_owed && s.window_opens) add("warn", ["Waiting", "rows must be read again, and backfill_window is closed", countdown("; it opens in", s.window_opens)]);
  add("warn", ...(s.warnings ?? []).map((warning) => ["Warning", warning]));
  if (s.target !== "RUNNING" && s.state === "RUNNING") add("idle", ["Requested", `its owner is about to ${s.target === "PAUSED" ? "pause" : "stop"} it`]);
  add("busy", ["Requested", s.requests?.filter((action) => action !== "resync" && action !== "cancel").join(", ")]);
  return all;
}

function drawResync(note, s) {
  const { resync } = s;
  const open = resync.state === "running" || resync.state === "waiting";
  const flawed = resync.dead_letters || resync.not_found || resync.hidden;
  toned(note, resync.state === "done" && flawed ? "warn" : resyncTones[resync.state]);
  const when = resync.ended ? element("span", { className: "quiet", title: format.moment(resync.ended) }, ` · ${ago(resync.ended)}`) : "";
  fill(find("div", note), [line("Resync", resync.summary, countdown("; next try in", resync.waiting_until), when)]);
  Object.assign(find("progress", note), { hidden: !open || fraction(resync) === undefined, value: fraction(resync) ?? 0 });
  const button = find("button", note);
  if (!open && button === document.activeElement) note.closest("tbody, dialog").querySelector(".actions button:last-child")?.focus();
  button.hidden = !open;
  bind(button, "Cancel", s, `Cancel the resync of ${s.name}`);
}
