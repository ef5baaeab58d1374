import { buttons } from "./actions.js";
import { sparkline } from "./chart.js";
import { element, explain, fill, find, label, write } from "./dom.js";
import * as format from "./format.js";
import { isLate, notes, progress, share, topic } from "./stream.js";

// Only one page of rows is in the document, however many streams there are.
const pageSize = 50;

const collator = new Intl.Collator("en", { numeric: true });
const byText = (text) => ({ direction: 1, compare: (a, b) => collator.compare(text(a), text(b)) });
const byNumber = (number, direction = -1) => ({ direction, compare: (a, b) => number(a) - number(b) });
const orders = {
  state: byNumber((s) => s.rank, 1),
  name: byText((s) => s.name),
  phase: byNumber((s) => share(s) ?? (s.backfill ? 0 : 1), 1),
  lag: byNumber((s) => s.lag_seconds),
  rate: byNumber((s) => s.rate ?? 0),
  published: byNumber((s) => s.published),
  owner: byText((s) => s.worker_id ?? ""),
};
const groups = { all: "All", trouble: "Need attention", running: "Healthy", resting: "Paused or stopped" };

const table = find("#streams");
const view = { group: "all", order: "state", direction: 1, page: 0 };
let streams = [];
let rows = new Map();

export function showList(latest) {
  streams = latest;
  draw();
}

function look(changes) {
  Object.assign(view, { page: 0 }, changes);
  draw();
}

function draw() {
  const words = find("#search").value.toLowerCase().split(/\s+/);
  const found = streams.filter((s) => {
    const text = [s.name, s.table, topic(s), s.health, s.worker_id, s.condition.label, s.waiting, s.error].join(" ").toLowerCase();
    return words.every((word) => text.includes(word));
  });
  const within = (group) => found.filter((s) => group === "all" || s.condition.group === group);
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
  drawRows(shown);

  const nothing = streams.length ? "No stream matches." : "There are no streams yet. Add one to the configuration, or POST it to /connectors.";
  explain(find("#empty"), listed.length ? "" : nothing);
  find("#pager").hidden = listed.length <= pageSize;
  write(find("#range"), `${format.count(from + 1)}–${format.count(from + shown.length)} of ${format.count(listed.length)}`);
  find("#previous").disabled = from === 0;
  find("#next").disabled = from + pageSize >= listed.length;
}

// drawRows moves a row only if its place has changed, since moving it takes the focus away.
function drawRows(shown) {
  const blank = find("#stream-row").content.firstElementChild;
  const kept = new Map(shown.map((s) => [s.name, rows.get(s.name) ?? blank.cloneNode(true)]));
  for (const [name, row] of rows) if (!kept.has(name)) row.remove();
  rows = kept;
  shown.forEach((s, i) => {
    const row = rows.get(s.name);
    drawRow(row, s);
    if (table.tBodies[i] !== row) table.insertBefore(row, table.tBodies[i] ?? null);
  });
}

function drawRow(row, s) {
  write(find(".state", row), s.condition.label, s.condition.tone);
  label(find(".name", row), s.name);
  find(".name", row).href = `#${new URLSearchParams({ stream: s.name })}`;
  label(find(".topic", row), topic(s));
  label(find(".phase", row), progress(s));
  Object.assign(find("progress", row), { hidden: share(s) === undefined, value: share(s) ?? 0 });
  write(find(".lag", row), format.duration(s.lag_seconds), isLate(s) && s.condition.group === "trouble" ? "warn" : "");
  sparkline(find(".chart", row), s.meter);
  write(find(".rate", row), format.rate(s.rate));
  write(find(".published", row), format.short(s.published));
  label(find(".owner", row), s.worker_id ?? "–");
  buttons(find(".actions", row), s);
  const reasons = notes(s);
  fill(find(".notes", row), reasons);
  find(".reasons", row).hidden = !reasons.length;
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
