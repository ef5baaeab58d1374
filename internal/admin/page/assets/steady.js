// What is under the pointer stays under the pointer, whatever a refresh adds or removes above it.
import { find } from "./dom.js";

const main = find("main");
const table = find("#streams");
// gap is the space that stands in for what went from above the pointed row, where scrolling cannot make up for it.
let gap = 0;

const pointedRow = () => find("tbody:hover", table);

// inUse reports whether the pointer or the keyboard is on a row, in which case none may change its place.
export const inUse = () => Boolean(pointedRow() ?? find("tbody :focus-visible", table));

export function steadily(draw) {
  const row = pointedRow();
  const before = row?.getBoundingClientRect().top;
  if (!row) gap = 0;
  main.style.marginTop = `${gap}px`;
  // A page that gets shorter would scroll by itself.
  document.body.style.minHeight = row ? `${scrollY + innerHeight}px` : "";
  draw();
  if (!row?.isConnected) return;
  const wanted = scrollY - gap + row.getBoundingClientRect().top - before;
  gap = Math.max(0, -wanted);
  main.style.marginTop = `${gap}px`;
  document.body.style.minHeight = `${Math.max(0, wanted) + innerHeight}px`;
  scrollTo(scrollX, Math.max(0, wanted));
}
