import { find, write } from "./dom.js";

// One with the tone busy stays until another gives the outcome.
const shownFor = { good: 4_000, warn: 15_000, bad: 15_000 };
let fading;

export function toast(message, tone) {
  const node = find("#toast");
  write(node, message, tone);
  // Showing it anew puts it above any dialog.
  node.hidePopover();
  node.showPopover();
  clearTimeout(fading);
  if (shownFor[tone]) fading = setTimeout(() => node.hidePopover(), shownFor[tone]);
}
