import { read } from "./api.js";
import { showDetails } from "./details.js";
import { explain, find, write } from "./dom.js";
import * as format from "./format.js";
import { Meter, Series } from "./history.js";
import { showList } from "./list.js";
import { interpret } from "./stream.js";
import { showSummary } from "./summary.js";

const interval = 2_000;
const total = new Series();
let meters = new Map();
let shownAt;
let timer;
let turn = 0;

async function refresh() {
  const mine = ++turn;
  clearTimeout(timer);
  const overview = await read("status").catch((error) => error);
  if (mine !== turn) return;
  timer = setTimeout(refresh, interval);
  if (overview instanceof Error) {
    const since = shownAt ? ` This is how things stood at ${format.moment(shownAt)}.` : "";
    showContact("Offline", `The worker does not answer (${overview.message}).${since}`);
    return;
  }
  if (overview.waiting) showContact("Waiting", `This worker waits for Kafka: ${overview.waiting}`);
  else if (overview.error) showContact("Out of date", `What other workers run may be out of date: ${overview.error}`);
  else if (!overview.ready) showContact("Starting", "This worker has not joined its group yet.");
  else if (overview.warnings) showContact("Live", `The workers differ: ${overview.warnings.join(". ")}`);
  else showContact("Live");
  show(overview);
}

function showContact(state, trouble) {
  write(find("#live"), state, trouble ? "bad" : "good");
  explain(find("#banner"), trouble);
  document.body.classList.toggle("stale", state === "Offline");
  if (state === "Offline") document.title = "(offline) nowstream";
}

function show(overview) {
  shownAt = Date.parse(overview.at);
  const streams = overview.streams.map(interpret);
  meters = new Map(streams.map(({ name }) => [name, meters.get(name) ?? new Meter()]));
  for (const s of streams) {
    s.meter = meters.get(s.name);
    s.rate = s.meter.measure(s, shownAt);
  }
  const running = streams.filter((s) => s.state === "RUNNING");
  if (!running.length || running.some((s) => s.rate !== undefined)) {
    total.add(shownAt, running.reduce((sum, s) => sum + (s.rate ?? 0), 0));
  }
  showSummary(overview, streams, total);
  showList(streams);
  showDetails(streams);
}

document.addEventListener("streamchange", refresh);
refresh();
