// Everything reaches the page as text, through these functions.

export const find = (selector, within = document) => within.querySelector(selector);

export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export function toned(node, tone) {
  if (tone) node.dataset.tone = tone;
  else delete node.dataset.tone;
  return node;
}

// write leaves equal text alone, so that a selection survives a refresh.
export function write(node, text, tone) {
  if (node.textContent !== text) node.textContent = text;
  toned(node, tone);
}

// label writes text that may be clipped, and shows the whole of it on hover.
export function label(node, text) {
  write(node, text);
  node.title = text;
}

export function fill(parent, children) {
  const same = children.length === parent.children.length && children.every((child, i) => child.isEqualNode(parent.children[i]));
  if (!same) parent.replaceChildren(...children);
}

// explain shows a message in its place, or hides the place if there is none.
export function explain(node, message) {
  node.hidden = !message;
  if (message) write(node, message, node.dataset.tone);
}
