// The buttons of a stream, and what becomes of a click on one.
import { change, streamPath } from "./api.js";
import { element, write } from "./dom.js";
import { askForResync, cancelResync } from "./resync.js";
import { toast } from "./toast.js";

const actions = {
  Pause: (s) => setTarget(s, "pause"),
  Resume: (s) => setTarget(s, "resume"),
  Restart: restart,
  Resync: (s) => askForResync(s.name),
  Cancel: (s) => cancelResync(s.name, s.resync.id),
};

// pending holds the names of the streams for which a change is on its way.
const pending = new Set();
// restarts holds, by name, each restarted stream's count of errors, until the outcome is known.
const restarts = new Map();

function offered(s) {
  // Only its settings can start an inactive stream, and a share takes no requests.
  if (s.inactive) return [];
  const first = s.target !== "RUNNING" ? "Resume" : s.state === "FAILED" && !s.isShare ? "Restart" : "Pause";
  return s.isShare ? [first] : [first, "Resync"];
}

// buttons keeps the same buttons in the box, so that a refresh takes neither the focus nor a click.
export function buttons(box, s) {
  const wanted = offered(s);
  while (box.children.length > wanted.length) box.lastChild.remove();
  wanted.forEach((action, i) => bind(box.children[i] ?? box.appendChild(element("button", {})), action, s));
}

export function bind(button, action, s, title = `${action} ${s.name}`) {
  write(button, action);
  button.ariaLabel = title;
  button.ariaDisabled = s.offline || null;
  button.onclick = async (event) => {
    // The second click of a double click would undo the first, since Pause has become Resume by then.
    if (event.detail > 1 || s.offline || pending.has(s.name)) return;
    pending.add(s.name);
    try {
      await actions[action](s);
    } catch (error) {
      toast(error.message, "bad");
    }
    pending.delete(s.name);
  };
}

async function setTarget({ name }, verb) {
  toast(`Asking to ${verb} ${name}…`, "busy");
  await change("PUT", streamPath(name, verb));
  toast(`Asked to ${verb} ${name}.`, "good");
}

async function restart({ name, counts }) {
  toast(`Restarting ${name}…`, "busy");
  await change("POST", streamPath(name, "restart"));
  restarts.set(name, counts.errors);
}

// followRestarts gives the outcome of each restart once there is one: that a stream was started again says nothing yet.
export function followRestarts(streams) {
  for (const [name, errors] of restarts) {
    const s = streams.find((stream) => stream.name === name);
    if (s?.state === "FAILED" && s.counts.errors !== errors) toast(`${name} has failed again: ${s.error}`, "bad");
    else if (s?.state === "RUNNING" && !s.restarting) toast(`${name} runs again.`, "good");
    else if (!s?.worker_id || s.target !== "RUNNING") toast(`${name} restarts once a worker runs it.`, "warn");
    else continue;
    restarts.delete(name);
  }
}
