// Asking for a resync, and cancelling one.
import { change, streamPath } from "./api.js";
import { explain, find, write } from "./dom.js";
import { toast } from "./toast.js";

const dialog = find("#resync");
const form = find("form", dialog);
const [submit, alert] = [find("[type=submit]", form), find("[role=alert]", form)];
// sent is the request that the open dialog has made, until its answer comes.
let sent;

// The page names a resync itself, so that it can cancel one whose answer has not come.
const newID = () => crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);
const resyncPath = (name, id) => streamPath(name, `resync?${new URLSearchParams({ id })}`);

export function askForResync(name) {
  withdraw();
  form.reset();
  explain(alert, "");
  write(find("h2", form), `Resync ${name}`);
  form.onsubmit = (event) => {
    event.preventDefault();
    if (!sent) send(name);
  };
  dialog.showModal();
}

function setSent(request) {
  sent = request;
  submit.ariaDisabled = request ? true : null;
  write(submit, request ? "Requesting…" : "Resync");
}

async function send(name) {
  const request = { name, id: newID(), controller: new AbortController() };
  const ids = form.ids.value ? form.ids.value.split(/[\s,]+/).filter(Boolean) : undefined;
  setSent(request);
  const failure = await change("POST", resyncPath(name, request.id), { ids, filter: form.filter.value.trim() }, request.controller.signal).then(() => {}, (error) => error);
  if (sent !== request) return;
  setSent(undefined);
  if (failure) return explain(alert, failure.message);
  dialog.close();
  toast(`Asked to resync ${name}.`, "good");
}

// withdraw takes back a request that is on its way. It may have been stored already, so stopping it is not enough.
function withdraw() {
  const request = sent;
  if (!request) return;
  setSent(undefined);
  request.controller.abort();
  cancelResync(request.name, request.id).catch((error) => toast(`The resync of ${request.name} may not be cancelled: ${error.message}`, "bad"));
}

export async function cancelResync(name, id) {
  toast(`Cancelling the resync of ${name}…`, "busy");
  await change("DELETE", resyncPath(name, id));
  toast(`Asked to cancel the resync of ${name}.`, "good");
}

find("[type=button]", form).onclick = () => dialog.close();
dialog.onclose = () => {
  if (!dialog.open) withdraw();
};
