const whole = new Intl.NumberFormat("en");
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const count = (n) => whole.format(n);
export const short = (n) => (n < 10000 ? count(Math.round(n)) : compact.format(n));
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

export function rate(n) {
  if (n === undefined) return "–";
  return n > 0 && n < 9.95 ? Math.max(n, 0.1).toFixed(1) : short(n);
}

export function bytes(n) {
  const power = Math.min(Math.floor(Math.log10(Math.max(n, 1)) / 3), 4);
  return `${(n / 1000 ** power).toFixed(power ? 1 : 0)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

export function duration(seconds) {
  const s = Math.max(0, Math.round(seconds));
  const pair = (large, unit, small, smallUnit) => `${Math.floor(large)}${unit}` + (small >= 1 ? ` ${Math.floor(small)}${smallUnit}` : "");
  if (s < 60) return `${s}s`;
  if (s < 3600) return pair(s / 60, "m", s % 60, "s");
  if (s < 86400) return pair(s / 3600, "h", (s % 3600) / 60, "m");
  return pair(s / 86400, "d", (s % 86400) / 3600, "h");
}

// rough is a duration in its largest unit.
export const rough = (seconds) => duration(seconds).split(" ")[0];

// Times are in UTC, as they are in queries and messages.
export const moment = (time) => new Date(time).toISOString().slice(0, 19).replace("T", " ") + " UTC";
export const clock = (time) => moment(time).slice(11, 19);
