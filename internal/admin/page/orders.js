// Resets, pauses and resumes, and tells what came of it.

import { act, AnswerError, RefusalError } from "./api.js";
import { h, patch } from "./dom.js";
import { stateWords } from "./format.js";
import { isSettled } from "./steady.js";

const toastMillis = 8000;
// A second press within this time is the rest of a double click or tap.
const doubleMillis = 1000;

const toasts = /** @type {HTMLElement} */ (document.getElementById("toasts"));

/**
 * The latest news of each workload's order.
 * @type {Map<string, {text: string, pending: boolean, at: number}>}
 */
const news = new Map();

/**
 * @param {string} key
 * @param {string} text
 * @param {boolean} [pending] It then stays until the next.
 */
function tell(key, text, pending = false) {
  const item = { text, pending, at: performance.now() };
  const show = () => patch(toasts, ...[...news].map(([key, { text }]) => h("p", { "data-key": key }, text)));
  news.set(key, item);
  show();
  if (!pending) setTimeout(() => news.get(key) === item && news.delete(key) && show(), toastMillis);
}

/**
 * Gives the order of a button that was pressed, unless its reader may have meant another.
 * @param {HTMLButtonElement} button
 * @param {MouseEvent} event
 */
export async function press(button, event) {
  const [name, { action = "", pod }] = [button.value, button.dataset];
  const key = `${name} ${pod ?? ""}`;
  const latest = news.get(key);
  const settled = isSettled(button, event.detail > 0);
  if (latest?.pending || event.detail > 1 || (!settled && latest && performance.now() - latest.at < doubleMillis)) return;
  if (!settled) return tell("unsettled", "The page changed as you pressed, so nothing was done. Press again.");

  tell(key, `Waiting for the answer to the ${action} of ${name}…`, true);
  tell(key, await act(name, action, pod).then(
    ({ state }) => `${name} after ${action}: ${(stateWords[state] ?? state).toLowerCase()}.`,
    (error) => error instanceof RefusalError
      ? `Could not ${action} ${name}: ${error.message}.`
      : `The ${action} of ${name} may have taken effect, or may yet: ${error instanceof AnswerError ? error.message : "no answer came"}. Its card will show.`));
}
