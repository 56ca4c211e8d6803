// Keeps the page up to date, and passes on what its reader does.

import { AnswerError, fetchView, setToken, TokenError } from "./api.js";
import { linkTo, workload } from "./card.js";
import { h, patch } from "./dom.js";
import { clock, count, number } from "./format.js";
import { press } from "./orders.js";
import { inSteadyOrder, steadily } from "./steady.js";

/** @import { Group, Notice, View } from "./api.js" */

const pollMillis = 1000;

const byID = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));
const filter = /** @type {HTMLInputElement} */ (byID("filter"));
const token = /** @type {HTMLInputElement} */ (byID("token"));
const list = byID("workloads");

/** @type {View | undefined} */
let view;
/** @type {Error | undefined} Why the view is stale. */
let lost;
let latestRequest = 0;
let pollTimer = 0;

async function refresh() {
  clearTimeout(pollTimer);
  const request = ++latestRequest;
  const answer = await fetchView(location.search).catch((/** @type {Error} */ error) => error);
  if (request !== latestRequest) return;
  pollTimer = setTimeout(refresh, pollMillis);
  if (answer instanceof TokenError) {
    patch(byID("token-error"), `Not accepted: ${answer.message}.`);
  } else if (answer instanceof Error) {
    lost = answer;
  } else {
    [view, lost] = [answer, undefined];
  }
  steadily(render);
}

function render() {
  document.body.classList.toggle("lost", Boolean(lost));
  patch(byID("pulse"), lost ? "Disconnected" : "Live");
  patch(byID("stale"), lost && banner(staleness(lost)));
  if (!view) return;

  // The browser's own clock is never used.
  const [shown, now] = [view, Date.parse(view.now)];
  const cards = inSteadyOrder(view.cards ?? []);
  document.title = [lost ? "Disconnected" : view.workload ?? (view.held > 0 && `(${view.held}) held back`), "rmproxy"].filter(Boolean).join(" · ");
  patch(byID("scope"), view.scope);
  patch(byID("summary"), summary(view));
  patch(byID("banners"), ...(view.notices ?? []).map(banner));
  patch(byID("groups"), ...(view.groups ?? []).filter((g) => !shown.workload || g.workloads.includes(shown.workload)).map(group));
  patch(list, ...cards.map((card) => workload(card, shown, now, Boolean(lost))));
  patch(byID("more"), remainder(view, cards.length));
  byID("all").hidden = !view.workload;
  byID("empty").hidden = view.total > 0 || Boolean(view.scope || view.workload);
  byID("unlock").hidden = view.trusted || !view.takes_token;
  filter.hidden = Boolean(view.workload) || (view.total < 2 && !filter.value && document.activeElement !== filter);
}

/**
 * @param {Error} error
 * @returns {Notice}
 */
function staleness(error) {
  const age = view ? `This is how things stood at ${clock(view.now, Date.parse(view.now))}. ` : "";
  const title = view?.scope ? "The cluster cannot be read." : "The proxy does not answer.";
  return { warning: true, title, text: `${age}The page keeps trying.`, detail: error instanceof AnswerError ? error.message : undefined };
}

/** @param {View} view */
function summary({ total, held, observing }) {
  if (total === 0) return "No workloads yet";
  const verb = observing ? "would be" : held > 1 ? "are" : "is";
  return held ? `${number(held)} of ${count(total, "workload")} ${verb} held back` : `Nothing ${verb} held back`;
}

/**
 * What the list leaves out.
 * @param {View} view
 * @param {number} shown
 */
function remainder({ total, matching, workload }, shown) {
  if (matching > shown) return `These are the first ${shown} of ${number(matching)}. Filter by name to see the others.`;
  if (matching === 0 && workload) return `No workload is named ${workload}.`;
  return matching === 0 && total > 0 && "No workload has that in its name.";
}

/** @param {Notice} notice */
function banner({ warning, title, text, detail }) {
  return h(warning ? "p.banner.warning" : "p.banner", { "data-key": title }, h("strong", {}, title), ` ${text}`, detail && h("samp", {}, detail));
}

/** @param {Group} group */
function group({ kind, name, workloads }) {
  return h("li.group", { "data-key": `${kind} ${name}` },
    h("p", {}, h("strong", {}, `The same ${kind} for ${count(workloads.length, "workload")}: `), h("samp", {}, name)),
    h("p.members", {}, ...workloads.map(linkTo)));
}

function followAddress() {
  filter.value = new URLSearchParams(location.search).get("filter") ?? "";
  refresh();
}

document.addEventListener("click", async (event) => {
  const { target } = event;
  if (target instanceof HTMLButtonElement && target.dataset.action) {
    await press(target, event);
    refresh();
  } else if (target instanceof HTMLAnchorElement && target.matches(".local") && !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey)) {
    event.preventDefault(); // a new page would forget the token
    history.pushState(null, "", target.href);
    scrollTo(0, 0);
    followAddress();
  }
});

// A key that is held down would pause and resume by turns.
list.addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && event.preventDefault());

byID("unlock").addEventListener("submit", (event) => {
  event.preventDefault();
  setToken(token.value.trim());
  token.value = "";
  patch(byID("token-error"));
  refresh();
});

filter.addEventListener("input", () => {
  const text = filter.value.trim();
  history.replaceState(null, "", text ? `?${new URLSearchParams({ filter: text })}` : location.pathname);
  refresh();
});

addEventListener("popstate", followAddress);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
followAddress();
