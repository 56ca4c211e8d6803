// States, numbers and times in words.

export const stateWords = {
  closed: "Admitting",
  limited: "At a limit",
  releasing: "Releasing",
  open: "Cooling down",
  recovering: "Probing",
  exhausted: "Budget spent",
  paused: "Paused",
};

/** @param {number} n */
export const number = (n) => n.toLocaleString("en");

/**
 * @param {number} n
 * @param {string} noun
 */
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

/** @param {number} seconds */
export function duration(seconds) {
  const whole = Math.ceil(seconds);
  const [size, large, small, rest] = whole >= 3600 ? [3600, "h", "min", Math.floor((whole % 3600) / 60)] : [60, "min", "s", whole % 60];
  if (whole < size) return `${whole} s`;
  return `${Math.floor(whole / size)} ${large}` + (rest ? ` ${rest} ${small}` : "");
}

const timeOfDay = new Intl.DateTimeFormat("en", { timeStyle: "long", hourCycle: "h23" });
const day = new Intl.DateTimeFormat("en", { month: "short", day: "numeric" });

/**
 * The reader's local time and its zone, with the date unless it is today's.
 * @param {string} at
 * @param {number} now
 */
export function clock(at, now) {
  const then = new Date(at);
  return (day.format(then) === day.format(now) ? "" : `${day.format(then)} `) + timeOfDay.format(then);
}

/**
 * Two times, with their zone named once if they share it.
 * @param {string} first
 * @param {string} last
 * @param {number} now
 */
export function period(first, last, now) {
  const [from, to] = [first, last].map((at) => clock(at, now));
  if (from === to || Date.parse(first) < 0) return to; // an older proxy keeps no first time
  const zone = to.slice(to.lastIndexOf(" "));
  return `${from.endsWith(zone) ? from.slice(0, -zone.length) : from} – ${to}`;
}
