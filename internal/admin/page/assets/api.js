import { find } from "./dom.js";

const patience = 30_000;
let token = "";

export const streamPath = (name, rest) => `connectors/${encodeURIComponent(name)}/${rest}`;

export async function read(path) {
  return answer(await ask(path, {}, patience / 3));
}

// change asks for the token when the worker wants one, until it is right or the user gives up. Then the page refreshes.
export async function change(method, path, body, signal) {
  for (;;) {
    const headers = { "Content-Type": "application/json" };
    if (token) headers.Authorization = `Basic ${btoa(String.fromCharCode(...new TextEncoder().encode(`:${token}`)))}`;
    const response = await ask(path, { method, headers, body: JSON.stringify(body), signal }, patience);
    if (response.status !== 401) {
      document.dispatchEvent(new Event("streamchange"));
      return answer(response);
    }
    token = await askForToken(token !== "");
    if (!token) throw new Error("Nothing was changed, since that needs the admin token.");
  }
}

// ask fails in plain words, which a browser's own are not.
async function ask(path, options, wait) {
  const timeout = AbortSignal.timeout(wait);
  try {
    return await fetch(path, { ...options, signal: AbortSignal.any([timeout, options.signal].filter(Boolean)) });
  } catch {
    throw new Error(timeout.aborted ? `The worker has not answered for ${wait / 1000} seconds.` : "The worker cannot be reached.");
  }
}

async function answer(response) {
  const body = response.headers.get("Content-Type")?.startsWith("application/json") ? await response.json() : undefined;
  if (!response.ok) throw new Error(body?.message ?? `The answer was HTTP status ${response.status}.`);
  return body;
}

function askForToken(refused) {
  const dialog = find("#token");
  const form = find("form", dialog);
  find("[role=alert]", form).hidden = !refused;
  find("[type=button]", form).onclick = () => dialog.close();
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      resolve(dialog.returnValue ? form.token.value.trim() : "");
      form.reset();
    };
  });
}
