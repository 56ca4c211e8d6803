// What has happened to a workload: its changes of state, and its latest decisions and failures.

import { h } from "./dom.js";
import { number, period, stateWords } from "./format.js";

/** @import { Card, Entry, View } from "./api.js" */

/**
 * @param {Card} card
 * @param {View} view
 * @param {number} now
 */
export function past(card, view, now) {
  /** @type {(title: string, entries: Entry[] | undefined, words: (entry: Entry) => Element) => Element} */
  const log = (title, entries, words) =>
    h(`section.${title.toLowerCase()}`, {}, h("h3", {}, title), entries
      ? h("ol.log", {}, ...entries.map((entry) => h("li", { "data-key": entry.id },
        h("time", { datetime: entry.at }, period(entry.first, entry.at, now)),
        words(entry),
        h("span.times", {}, entry.count > 1 && `×${number(entry.count)}`),
        entry.trace && traceLink(entry.trace, view))))
      : h("p.soft", {}, "None on record."));

  // Unfolded where it pushes no other trouble out of sight. The key has it made anew for a workload's own page.
  const open = Boolean(view.workload) || view.matching === 1 || (view.held === 1 && card.state !== "closed");
  return h("details", { open, "data-key": view.workload ? "own" : "listed" },
    h("summary", {}, "History, decisions and failures"),
    h("div.logs", {}, log("History", card.changes, change), log("Decisions", card.decisions, decision), log("Failures", card.failures, failure)));
}

/** @type {(tone: string, lead: string, text?: string) => Element} */
const say = (tone, lead, text) => h(`span.what.${tone}`, {}, h("b", {}, lead, text && ":"), text && ` ${text}`);

/** @param {Entry} entry */
function change({ from, state = "closed", text }) {
  if (text === "reset by request") return say("plain", "Reset by an operator");
  if (from === "paused") return say("plain", "Resumed", stateWords[state]?.toLowerCase());
  switch (state) {
    case "paused":
      return say("paused", "Paused by an operator");
    case "open":
      return say("open", from === "recovering" ? "Probe failed" : "Began to cool down", text);
    case "recovering":
      return say("recovering", "Probing", text);
    case "exhausted":
      return say("exhausted", "Budget spent", text);
    default:
      return say("closed", from === "exhausted" ? "Admitting" : "Recovered", text);
  }
}

/** @param {Entry} entry */
function decision({ decision, released, observed, text }) {
  if (decision === "admitted") return say("admitted", released ? "Released from parking" : "Admitted", text);
  if (decision === "parked") return say("parked", "Parked", text);
  if (decision === "abandoned") return say("abandoned", "Abandoned", text);
  if (decision === "collapsed") return say("plain", "Shared a duplicate's answer");
  return say("refused", `${observed ? "Would have refused" : "Refused"} (${decision})`, text);
}

/** @param {Entry} entry */
function failure({ text = "", node }) {
  return h("samp.what", {}, text, node && !text.includes(node) && ` (node ${node})`);
}

/**
 * @param {string} id
 * @param {View} view
 */
function traceLink(id, view) {
  return view.trace_ui
    ? h("a.trace", { href: `${view.trace_ui}/trace/${id}`, target: "_blank", rel: "noreferrer", "aria-label": `Trace ${id.slice(0, 7)} in Jaeger` }, "trace ↗")
    : h("span.trace-id", {}, "trace ", h("code", {}, id));
}
