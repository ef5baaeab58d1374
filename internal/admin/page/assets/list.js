import { buttons } from "./actions.js";
import { sparkline } from "./chart.js";
import { openDetails } from "./details.js";
import { element, explain, find, label, write } from "./dom.js";
import * as format from "./format.js";
import { drawNotes } from "./notes.js";
import { inUse } from "./steady.js";
import { fraction, isLate, lag, progress, reconciled, topic } from "./stream.js";

// Only one page of rows is in the document, however many streams there are.
const pageSize = 50;
// A resync's result leaves the list after so many seconds, and stays in the details.
const resultShown = 3600;

const collator = new Intl.Collator("en", { numeric: true });
const byText = (text) => ({ direction: 1, compare: (a, b) => collator.compare(text(a), text(b)) });
const byNumber = (number, direction = -1) => ({ direction, compare: (a, b) => number(a) - number(b) });
const orders = {
  state: byNumber((s) => s.rank, 1),
  name: byText((s) => s.name),
  phase: byNumber((s) => fraction(s.backfill) ?? (s.backfill ? 0 : 1), 1),
  lag: byNumber((s) => s.lag_seconds),
  rate: byNumber((s) => s.rate ?? 0),
  published: byNumber((s) => s.published),
  owner: byText((s) => s.worker_id ?? ""),
};
const groups = { all: "All", trouble: "Need attention", behind: "Behind", ok: "Healthy" };
const filterOf = (s) => (s.group === "failed" || s.group === "attention" ? "trouble" : s.group);

const table = find("#streams");
const view = { ...restore(), page: 0 };
let streams = [];
let contact = {};
let rows = new Map();

export function showList(latest, state) {
  [streams, contact] = [latest, state];
  draw(inUse());
}

function look(changes) {
  Object.assign(view, { page: 0 }, changes);
  remember();
  draw(false);
}

// The address holds the search, the filter and the order, so that a reload or a link keeps them.
function restore() {
  const query = new URLSearchParams(location.search);
  const choice = (key, choices) => (Object.hasOwn(choices, query.get(key)) ? query.get(key) : Object.keys(choices)[0]);
  const order = choice("sort", orders);
  find("#search").value = query.get("q") ?? "";
  return { group: choice("show", groups), order, direction: orders[order].direction * (query.has("reverse") ? -1 : 1) };
}

function remember() {
  const address = new URL(location);
  const keep = (key, value) => (value ? address.searchParams.set(key, value) : address.searchParams.delete(key));
  keep("q", find("#search").value);
  keep("show", view.group !== "all" && view.group);
  keep("sort", view.order !== "state" && view.order);
  keep("reverse", view.direction !== orders[view.order].direction);
  history.replaceState(history.state, "", address);
}

// With keepOrder, the rows that are shown stay, in their places, and new ones go below them.
function draw(keepOrder) {
  const words = find("#search").value.toLowerCase().split(/\s+/);
  const found = streams.filter((s) => {
    const text = [s.name, s.table, topic(s), s.health, s.health_reason, s.worker_id, s.label, s.waiting, s.error].join(" ").toLowerCase();
    return words.every((word) => text.includes(word));
  });
  const within = (group) => found.filter((s) => group === "all" || filterOf(s) === group);
  for (const button of find("#filters").children) {
    button.ariaPressed = button.value === view.group;
    write(find("b", button), format.count(within(button.value).length));
  }
  for (const button of table.tHead.querySelectorAll("button")) {
    const direction = view.direction > 0 ? "ascending" : "descending";
    button.parentNode.ariaSort = button.dataset.sort === view.order ? direction : null;
  }

  const listed = within(view.group).sort((a, b) => view.direction * orders[view.order].compare(a, b) || orders.name.compare(a, b));
  view.page = Math.max(0, Math.min(view.page, Math.ceil(listed.length / pageSize) - 1));
  const from = view.page * pageSize;
  const shown = listed.slice(from, from + pageSize);
  const kept = keepOrder ? [...rows.keys()].flatMap((name) => streams.find((s) => s.name === name) ?? []) : [];
  drawRows([...new Set([...kept, ...shown])].slice(0, pageSize));

  const none = contact.verdict ? "The streams are listed once the worker runs." : "There are no streams yet. Add one to the configuration, or POST it to /connectors.";
  explain(find("#empty"), rows.size ? "" : streams.length ? "No stream matches." : none);
  find("#pager").hidden = listed.length <= pageSize;
  write(find("#range"), `${format.count(from + 1)}–${format.count(from + shown.length)} of ${format.count(listed.length)}`);
  find("#previous").disabled = from === 0;
  find("#next").disabled = from + pageSize >= listed.length;
}

function drawRows(shown) {
  const focused = document.activeElement;
  const blank = find("#stream-row").content.firstElementChild;
  const kept = new Map(shown.map((s) => [s.name, rows.get(s.name) ?? blank.cloneNode(true)]));
  for (const [name, row] of rows) if (!kept.has(name)) row.remove();
  rows = kept;
  shown.forEach((s, i) => {
    const row = rows.get(s.name);
    drawRow(row, s);
    if (table.tBodies[i] !== row) table.insertBefore(row, table.tBodies[i] ?? null);
  });
  // Moving a row takes the focus away.
  if (focused !== document.activeElement) focused.focus({ preventScroll: true });
}

function drawRow(row, s) {
  write(find(".state", row), s.label, s.tone);
  label(find(".name", row), s.name);
  Object.assign(find(".name", row), { href: `#${new URLSearchParams({ stream: s.name })}`, onclick: openDetails });
  label(find(".topic", row), topic(s));
  label(find(".phase", row), progress(s));
  label(find(".reconciled", row), reconciled(s));
  Object.assign(find("progress", row), { hidden: !s.backfill?.total, value: fraction(s.backfill) ?? 0 });
  write(find(".lag", row), lag(s), isLate(s) && !s.inactive ? "warn" : "");
  sparkline(find(".chart", row), s.meter);
  write(find(".rate", row), format.rate(s.rate));
  write(find(".published", row), format.short(s.published));
  label(find(".owner", row), s.worker_id ?? "–");
  buttons(find(".actions", row), s);
  find(".reasons", row).hidden = !drawNotes(find(".notes", row), s, resultShown);
}

for (const [group, title] of Object.entries(groups)) {
  find("#filters").append(element("button", { value: group, onclick: () => look({ group }) }, title, element("b", {})));
}
table.tHead.onclick = ({ target }) => {
  const order = target.dataset.sort;
  if (order) look({ order, direction: order === view.order ? -view.direction : orders[order].direction });
};
find("#search").oninput = () => look({});
find("#previous").onclick = () => look({ page: view.page - 1 });
find("#next").onclick = () => look({ page: view.page + 1 });
