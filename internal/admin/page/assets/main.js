import { followRestarts } from "./actions.js";
import { read } from "./api.js";
import { setClock } from "./clock.js";
import { showDetails } from "./details.js";
import { explain, find, write } from "./dom.js";
import * as format from "./format.js";
import { Meter, Series } from "./history.js";
import { showList } from "./list.js";
import { steadily } from "./steady.js";
import { interpret } from "./stream.js";
import { showSummary, showVerdict } from "./summary.js";

const interval = 2_000;
const total = new Series();
let meters = new Map();
let streams = [];
let shownAt;
let timer;
let turn = 0;

async function refresh() {
  const mine = ++turn;
  clearTimeout(timer);
  const overview = await read("status").catch((error) => error);
  if (mine !== turn) return;
  timer = setTimeout(refresh, interval);
  steadily(() => show(overview, contactOf(overview)));
}

// contactOf says how far the overview can be believed. A verdict takes the place of the streams' health in the summary.
function contactOf(overview) {
  if (overview instanceof Error) {
    const since = shownAt ? ` This is how things stood at ${format.moment(shownAt)}.` : "";
    return { state: "Offline", verdict: "Offline", offline: true, trouble: `${overview.message}${since}` };
  }
  if (overview.cannot_start) return { state: "Waiting", verdict: "Cannot start", starting: true, trouble: `This worker cannot start: ${overview.cannot_start}` };
  if (overview.waiting) return { state: "Waiting", verdict: "Waiting for Kafka", trouble: `This worker waits for Kafka: ${overview.waiting}` };
  if (overview.error) return { state: "Out of date", verdict: "Waiting for Kafka", trouble: `This page may be out of date, since ${overview.error}` };
  if (!overview.worker_id) return { state: "Starting", verdict: "Starting", starting: true, trouble: "This worker is starting." };
  if (!overview.ready) return { state: "Starting", trouble: "This worker has not joined its group yet." };
  return { state: "Live", trouble: overview.warnings && `The workers differ: ${overview.warnings.join(". ")}` };
}

function show(overview, contact) {
  write(find("#live"), contact.state, contact.trouble ? "bad" : "good");
  explain(find("#banner"), contact.trouble);
  document.body.classList.toggle("stale", Boolean(contact.offline));
  if (contact.offline) {
    streams = streams.map((s) => ({ ...s, offline: true, label: "Unknown", tone: "idle" }));
  } else {
    measure(overview);
    showSummary(overview, streams, total);
    followRestarts(streams);
  }
  if (contact.verdict) showVerdict(contact.verdict);
  showList(streams, contact);
  showDetails(streams, contact);
}

function measure(overview) {
  setClock(overview.at);
  shownAt = Date.parse(overview.at);
  streams = overview.streams.map(interpret);
  meters = new Map(streams.map(({ name }) => [name, meters.get(name) ?? new Meter()]));
  for (const s of streams) {
    s.meter = meters.get(s.name);
    s.rate = s.meter.measure(s, shownAt);
  }
  const running = streams.filter((s) => s.state === "RUNNING");
  if (!running.length || running.some((s) => s.rate !== undefined)) {
    total.add(shownAt, running.reduce((sum, s) => sum + (s.rate ?? 0), 0));
  }
}

document.addEventListener("streamchange", refresh);
refresh();
