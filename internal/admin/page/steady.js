// Keeps a page that changes each second from moving under its reader's finger or focus.

import { keyOf } from "./card.js";

/** @import { Card } from "./api.js" */

// A reader takes this long to see that a button has moved, or now does something else.
const settleMillis = 700;
const touchMillis = 3000;
const slackPixels = 8;

const list = /** @type {HTMLElement} */ (document.getElementById("workloads"));
const heading = /** @type {HTMLElement} */ (document.getElementById("summary"));

/** @type {WeakMap<Element, number>} */
const movedAt = new WeakMap();
/** @type {WeakMap<Element, number>} */
const turnedAt = new WeakMap();
let touchedAt = -Infinity;

list.addEventListener("pointerdown", ({ target }) => {
  if (target instanceof HTMLButtonElement) touchedAt = performance.now();
});

/**
 * Keeps the present order while the pointer is on a button, or a finger has just been.
 * @param {Card[]} cards
 */
export function inSteadyOrder(cards) {
  const hovered = matchMedia("(hover: hover)").matches && list.querySelector(".actions:hover");
  if (!hovered && performance.now() - touchedAt > touchMillis) return cards;
  const places = new Map([...list.children].map((element, i) => [element.getAttribute("data-key"), i]));
  return cards.toSorted((a, b) => (places.get(keyOf(a)) ?? places.size) - (places.get(keyOf(b)) ?? places.size));
}

/**
 * Says that a press means what the button now says.
 * @param {Element} button
 * @param {boolean} byPointer A key reaches the same button wherever that is.
 */
export function isSettled(button, byPointer) {
  const changedAt = Math.max(turnedAt.get(button) ?? -Infinity, (byPointer && movedAt.get(button)) || -Infinity);
  return performance.now() - changedAt > settleMillis;
}

/**
 * Changes the page, keeps the keyboard's focus where it is on the screen, and notes what became of the buttons.
 * @param {() => void} change
 */
export function steadily(change) {
  const before = buttons();
  const focused = document.querySelector(":focus-visible");
  const [card, top] = [focused?.closest("article"), focused && isOnScreen(focused) && topOf(focused)];
  change();
  if (focused && !focused.checkVisibility()) {
    (card?.isConnected ? card : heading).focus({ preventScroll: typeof top !== "number" });
  } else if (focused && typeof top === "number" && topOf(focused) !== top) {
    scrollBy(0, topOf(focused) - top);
    if (!isOnScreen(focused)) focused.scrollIntoView({ block: "nearest" });
  }
  for (const [button, { top, action }] of buttons()) {
    const old = before.get(button);
    if (old ? Math.abs(old.top - top) > slackPixels : before.size > 0) movedAt.set(button, performance.now());
    if (old && old.action !== action) turnedAt.set(button, performance.now());
  }
}

const buttons = () => new Map([...list.querySelectorAll("button")].map((button) => [button, { top: topOf(button), action: button.dataset.action }]));

const topOf = (/** @type {Element} */ element) => element.getBoundingClientRect().top;

/** @param {Element} element */
function isOnScreen(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}
