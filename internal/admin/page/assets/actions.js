import { change, streamPath } from "./api.js";
import { element, explain, find, write } from "./dom.js";

const actions = {
  Pause: (name) => send(`Asked to pause ${name}.`, "PUT", streamPath(name, "pause")),
  Resume: (name) => send(`Asked to resume ${name}.`, "PUT", streamPath(name, "resume")),
  Restart: (name) => send(`Asked to restart ${name}.`, "POST", streamPath(name, "restart")),
  Resync: askForResync,
};

// buttons keeps the same two buttons in the box, so that a refresh takes neither the focus nor a click.
export function buttons(box, stream) {
  let first = stream.state === "FAILED" ? "Restart" : "Pause";
  if (stream.target !== "RUNNING") first = "Resume";
  [first, "Resync"].forEach((action, i) => {
    const button = box.children[i] ?? box.appendChild(element("button", {}));
    write(button, action);
    button.ariaLabel = `${action} ${stream.name}`;
    button.onclick = () => actions[action](stream.name);
  });
}

async function send(done, method, path) {
  try {
    await change(method, path);
    changed(done);
  } catch (error) {
    toast(error.message, "bad");
  }
}

function askForResync(name) {
  const dialog = find("#resync");
  const form = find("form", dialog);
  const [submit, alert] = [find("[type=submit]", form), find("[role=alert]", form)];
  form.reset();
  explain(alert, "");
  write(find("h2", form), `Resync ${name}`);
  find("[type=button]", form).onclick = () => dialog.close();
  form.onsubmit = async (event) => {
    event.preventDefault();
    submit.disabled = true;
    try {
      const ids = form.ids.value ? form.ids.value.split(/[\s,]+/).filter(Boolean) : undefined;
      await change("POST", streamPath(name, "resync"), { ids, filter: form.filter.value.trim() });
      dialog.close();
      changed(`Asked to resync ${name}.`);
    } catch (error) {
      explain(alert, error.message);
    }
    submit.disabled = false;
  };
  dialog.showModal();
}

function changed(message) {
  toast(message, "good");
  document.dispatchEvent(new Event("streamchange"));
}

let fading;

function toast(message, tone) {
  const node = find("#toast");
  write(node, message, tone);
  // Showing it anew puts it above any dialog.
  node.hidePopover();
  node.showPopover();
  clearTimeout(fading);
  fading = setTimeout(() => node.hidePopover(), tone === "bad" ? 15_000 : 4_000);
}
