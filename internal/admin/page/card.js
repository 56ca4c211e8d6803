// One workload: what holds it back, why, and until when.

import { chart } from "./chart.js";
import { h } from "./dom.js";
import { clock, count, duration, number, stateWords } from "./format.js";
import { past } from "./past.js";

/** @import { Card, View } from "./api.js" */

/** Two proxies may have a workload of one name. */
export const keyOf = (/** @type {Card} */ card) => `${card.name} ${card.pod ?? ""}`;

/** @param {string} name */
export const linkTo = (name) => h("a.local", { href: `?${new URLSearchParams({ workload: name })}`, "data-key": name }, name);

/**
 * @param {Card} card
 * @param {View} view
 * @param {number} now The proxy's time, which stands still while it does not answer.
 * @param {boolean} stale
 */
export function workload(card, view, now, stale) {
  const state = card.limited ? "limited" : card.state === "closed" && card.parked > 0 ? "releasing" : card.state;
  const known = Object.hasOwn(stateWords, state); // a later release may have more
  const header = h("header", {},
    h("h2", {}, linkTo(card.name)),
    h("span.state", { title: `state: ${card.state}` }, known ? stateWords[state] : state,
      card.after_resume === "exhausted" && ", budget spent", card.observing && state !== "closed" && " (not enforced)"),
    card.pod && h("span.pod", { title: "The pod of its proxy" }, card.pod),
    view.trusted && actions(card));
  const frame = (/** @type {(Element | false | undefined)[]} */ ...parts) =>
    h(`article.card.${known ? state : "open"}${card.chart ? "" : ".brief"}`, { "data-key": keyOf(card), "aria-label": card.name, tabindex: -1 }, ...parts);
  if (!card.chart && state === "closed" && !card.at_fault && !view.workload) return frame(header);

  return frame(header,
    h("div.story", {},
      h("p.next", {}, ...outlook(card, now, stale)),
      card.parked > 0 && h("p.parked", {},
        h("b", {}, `${count(card.parked, "pod")} parked now:`), " created, and kept from starting until released."),
      card.fault && h("p.fault", {}, h("span.label", {}, "At fault is "), `${card.fault}.`),
      cause(card),
      facts(card, now),
      nodes("barred", "Barred nodes", card.barred_nodes?.map((name) => h("li", { "data-key": name }, name))),
      nodes("failing", "Failing nodes", card.nodes?.map(({ name, failed }) => h("li", { "data-key": name }, `${name} `, h("b", {}, `×${number(failed)}`))))),
    card.chart && chart(card, card.chart, view),
    card.chart && view.trusted && past(card, view, now));
}

const afterResume = {
  closed: "Workers that run are left alone.",
  open: "Its starts fail too, so after a resume it will be cooling down.",
  recovering: "Its starts have failed too, so after a resume a probe goes first.",
};

/**
 * When the workload will try again.
 * @param {Card} card
 * @param {number} now
 * @param {boolean} stale
 */
function outlook(card, now, stale) {
  /** @type {(lead: string, rest: string, role?: string) => Element[]} */
  const say = (lead, rest, role) => [h("strong", { role }, lead), h("span", {}, ` ${rest}`)];
  const spent = `budget of ${count(card.budget, "failed start")} is spent. Fix the cause first.`;
  switch (card.state) {
    case "open": {
      if (card.at_create) return say("Waiting for a dry run to pass", "While a create waits, one is tried every second or two.");
      const why = "Its workers fail to start, so none is admitted until then.";
      if (stale && card.next_probe) return say(`A probe was planned for ${clock(card.next_probe, now)}`, why);
      const seconds = (Date.parse(card.next_probe ?? "") - now) / 1000;
      return say(seconds > 0 ? `Next probe in ${duration(seconds)}` : "Next probe is due", why, "timer");
    }
    case "recovering":
      return say("Trying again now", "One worker goes first, and more follow as each proves that it can run.");
    case "exhausted":
      return say("Stopped until you reset it", `Its ${spent}`);
    case "paused":
      if (card.after_resume === "exhausted") return say("Stopped until you reset and resume it", `An operator paused it, and its ${spent}`);
      return say("Stopped until you resume it", `An operator paused it. ${afterResume[card.after_resume ?? "closed"] ?? ""}`);
    case "closed":
      if (card.limited) return say("Starts go as the limit allows", card.limit ?? "They wait in line, and none has been refused lately.");
      if (card.parked > 0) return say("Parked pods go in turn", "They are released as fast as the rate allows.");
      if (card.at_fault === "node") return say("Steering round a bad node", "New workers keep off it, and nothing is held back.");
      return [h("span", {}, "Nothing is held back.")];
    default:
      return [];
  }
}

/** @param {Card} card */
function cause({ last_failure, detail, log_tail, log_of, hint }) {
  return last_failure && h("div.cause", {},
    h("span.label", {}, "Last failure "),
    h("samp.text", {}, last_failure),
    detail && h("samp.detail", {}, detail),
    log_tail && h("span.label", {}, `Last lines of ${log_of ?? "its log"} `),
    // Reversed, so that a long one shows its end first.
    log_tail && h("div.tail", { tabindex: 0, role: "region", "aria-label": "The end of the log" }, h("samp", {}, log_tail)),
    hint && h("p.hint.soft", {}, hint));
}

/**
 * @param {Card} card
 * @param {number} now
 */
function facts(card, now) {
  /** @type {(n: number, what: string) => Element | false} */
  const fact = (n, what) => n > 0 && h("li", { "data-key": what }, h("b", {}, number(n)), ` ${what}`);
  return h("ul.facts", {},
    card.held_since && h("li.since", {}, "Held since ", h("b", {}, clock(card.held_since, now)),
      ` (${duration(Math.max(now - Date.parse(card.held_since), 0) / 1000)})`),
    card.budget > 0 && h("li.budget", {},
      h("meter", { max: card.budget, value: card.budget_left, "aria-label": "Budget left" }),
      h("b", {}, `${number(card.budget_left)} of ${number(card.budget)}`), " failures left"),
    fact(card.started, "started"), fact(card.running, "running"), fact(card.starting, "starting"),
    fact(card.waiting, "waiting in line"), fact(card.collapsed, "collapsed"));
}

/**
 * @param {string} kind
 * @param {string} label
 * @param {Element[]} [items]
 */
function nodes(kind, label, items) {
  return items && h(`div.nodes.${kind}-nodes`, { "data-key": kind }, h("span.label", {}, label), h("ul", {}, ...items));
}

/** @param {Card} card */
function actions(card) {
  /** @type {(action: string, label: string, title: string, needed: boolean) => Element} */
  const button = (action, label, title, needed) =>
    h(needed ? "button.act.primary" : "button.act",
      { "data-action": action, "data-pod": card.pod, value: card.name, title, "aria-label": `${label} ${card.name}` }, label);
  const spent = (card.after_resume ?? card.state) === "exhausted";
  return h("div.actions", {},
    button("reset", "Reset", "End the cool-down and refill the budget", spent),
    card.state === "paused"
      ? button("resume", "Resume", "End the pause", !spent)
      : button("pause", "Pause", "Admit nothing until it is resumed", false));
}
