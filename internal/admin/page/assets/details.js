// One stream's details. The address names the stream, so that a link to it can be shared.
import { buttons } from "./actions.js";
import { read, streamPath } from "./api.js";
import { chart } from "./chart.js";
import { element, explain, fill, find, label, toned, write } from "./dom.js";
import * as format from "./format.js";
import { drawNotes } from "./notes.js";
import { lag, progress, repairs, topic } from "./stream.js";

const dialog = find("#details");
const chosen = () => new URLSearchParams(location.hash.slice(1)).get("stream");
let streams = [];
let contact = {};
let items = [];
// opened is the stream that the panel was opened for. It outlasts a close until the address has followed.
let opened;

export function showDetails(latest, state) {
  // A worker that is starting lists no streams, and the panel waits for it.
  streams = state.starting ? streams.map((s) => ({ ...s, offline: true, label: "Unknown", tone: "idle" })) : latest;
  contact = state;
  return draw();
}

// openDetails follows a link in the list. Its step in the history is marked, so that closing the panel can undo it.
export function openDetails(event) {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  history.pushState({ fromList: true }, "", event.currentTarget.href);
  draw();
}

async function draw() {
  const s = streams.find(({ name }) => name === chosen());
  if (!s) {
    opened = undefined;
    return dialog.close();
  }
  if (opened !== s.name) {
    opened = s.name;
    find("#work").hidden = find("#elsewhere").hidden = true;
    find("#item-search").value = "";
    dialog.showModal();
  }
  drawStatus(s);
  if (s.offline) return;
  const work = await read(streamPath(s.name, "details")).catch((error) => ({ error }));
  if (chosen() !== s.name) return;
  find("#work").hidden = Boolean(work.error);
  explain(find("#elsewhere"), work.error?.message);
  if (!work.error) drawWork(work);
}

function drawStatus(s) {
  label(find("h2", dialog), s.name);
  write(find(".state", dialog), s.label, s.tone);
  buttons(find(".actions", dialog), s);
  explain(find("#details-banner"), contact.verdict && `${contact.verdict}. ${contact.trouble}`);
  drawNotes(find(".notes", dialog), s);
  const moment = (time) => (time ? format.moment(time) : "–");
  const ofShare = { "Last run": moment(s.last_run), "Next due": moment(s.next_due) };
  const ofStream = {
    Lag: lag(s),
    Cursor: moment(s.cursor_time),
    Reconciled: moment(s.reconciled_at),
    "Repaired since": s.reconciled_at ? repairs(s) : "–",
    Counted: moment(s.counted_at),
  };
  define(find("#facts"), {
    Table: s.table,
    Topic: topic(s),
    Health: s.offline ? "unknown" : s.health_reason && s.health_reason !== s.health ? `${s.health}: ${s.health_reason}` : s.health,
    Owner: s.worker_id ?? "none",
    Progress: progress(s),
    ...(s.isShare ? ofShare : ofStream),
    "Last activity": moment(s.last_activity),
    Reported: moment(s.reported_at),
  });
  chart(find(".chart", dialog), s.meter);
  define(find("#counts"), {
    Pages: format.count(s.counts.pages),
    "Rows read": format.count(s.counts.rows_read),
    "Found late": format.count(s.counts.found_late),
    Errors: format.count(s.counts.errors),
    "Dead letters": format.count(s.counts.dead_letters),
    Published: format.count(s.published),
    Inserts: format.count(s.counts.inserts),
    Updates: format.count(s.counts.updates),
    Deletes: format.count(s.counts.deletes),
    Size: format.bytes(s.counts.bytes),
  });
}

function define(list, facts) {
  fill(list, Object.entries(facts).map(([term, text]) => element("div", {}, element("dt", {}, term), element("dd", {}, text))));
}

const cell = (text, className = "") => element("td", { className }, text);

function drawRows(body, rows, columns) {
  fill(body, rows.length ? rows : [element("tr", {}, toned(element("td", { colSpan: columns }, "None"), "idle"))]);
}

function drawWork(work) {
  drawRows(find("#pages tbody"), work.pages.map((page) => element("tr", {},
    cell(format.clock(page.at)), cell(page.pass), cell(page.query, "code"),
    cell(format.count(page.rows), "number"), cell(`${format.count(page.millis)} ms`, "number"),
  )), 5);
  items = work.items;
  drawItems();
}

function drawItems() {
  const wanted = find("#item-search").value.trim().toLowerCase();
  const found = items.filter((item) => `${item.id} ${item.action} ${item.outcome}`.toLowerCase().includes(wanted));
  write(find("#item-count"), wanted ? `${format.count(found.length)} of ${format.count(items.length)}` : format.count(items.length));
  drawRows(find("#items tbody"), found.map((item) => element("tr", {},
    cell(format.clock(item.at)), cell(item.id, "code"), cell(item.action),
    toned(cell(item.outcome), { "dead letter": "bad", skipped: "idle" }[item.outcome]),
  )), 4);
}

addEventListener("hashchange", draw);
find("#item-search").oninput = drawItems;
dialog.onclose = () => {
  if (dialog.open || !chosen()) return;
  if (history.state?.fromList) return history.back();
  history.replaceState(null, "", location.pathname + location.search);
  opened = undefined;
};
