// Decisions and failures over time. Each has a row and a scale of its own, since a
// thousand refusals would flatten the one probe that matters.

import { h } from "./dom.js";
import { duration, number } from "./format.js";

/** @import { Card, Chart, View } from "./api.js" */

const spansInMinutes = [2, 5, 10, 15];
const height = 20;

/**
 * @param {Card} card
 * @param {Chart} counts
 * @param {View} view
 */
export function chart(card, counts, view) {
  const step = view.step_seconds;
  const known = (counts.admitted?.length ?? 0) * step;
  const span = spansInMinutes.map((minutes) => minutes * 60).find((seconds) => seconds >= known) ?? known;

  /**
   * @param {"admitted" | "parked" | "refused" | "abandoned" | "failed"} kind
   * @param {string} label
   * @param {number} total
   */
  const row = (kind, label, total) => {
    const values = counts[kind] ?? [];
    const peak = Math.max(0, ...values);
    const sum = values.reduce((a, b) => a + b, 0);
    const first = span / step - values.length;
    const bars = values.map((value, i) => (value ? `M${first + i} ${height}v${-Math.max((height * value) / peak, 1.5).toFixed(1)}h.8V${height}z` : ""));
    return h(`div.series.${kind}`, { "data-key": kind },
      h("span.label", {}, label),
      h("b", { title: "In all" }, number(total)),
      h("svg", {
        viewBox: `0 0 ${span / step} ${height}`, preserveAspectRatio: "none", role: "img",
        "aria-label": `${number(sum)} in the last ${duration(span)}`,
      }, h("path", { d: bars.join("") })),
      h("span.peak", {}, peak > 0 && `max ${number(peak)}`));
  };

  return h("div.chart", {},
    row("admitted", "Admitted", card.admitted),
    counts.parked_in_all > 0 && row("parked", "Parked", counts.parked_in_all),
    row("refused", card.observing ? "Would have refused" : "Refused", card.refused),
    card.abandoned > 0 && row("abandoned", "Hung up", card.abandoned),
    row("failed", "Failed", card.failed),
    h("div.axis", { "aria-hidden": "true" }, h("span", {}, `${duration(span)} ago`), h("span", {}, "now")),
    h("span.peak", { "aria-hidden": "true" }, `per ${step} s`));
}
