// Talks to the proxy. The types mirror page.go and the history package.

/**
 * @typedef {"closed" | "open" | "recovering" | "exhausted" | "paused"} State
 * @typedef {{warning: boolean, title: string, text: string, detail?: string}} Notice
 * @typedef {{admitted?: number[], refused?: number[], failed?: number[], parked?: number[],
 *   abandoned?: number[], parked_in_all: number}} Chart
 * @typedef {{id: number, first: string, at: string, count: number, decision?: string, observed?: boolean,
 *   released?: boolean, from?: State, state?: State, text?: string, node?: string, trace?: string}} Entry
 * @typedef {{name: string, pod?: string, observing?: boolean, state: State, after_resume?: State, admitted: number,
 *   refused: number, failed: number, started: number, starting: number, waiting: number, collapsed: number,
 *   last_failure: string, detail?: string, log_tail?: string, log_of?: string, hint?: string,
 *   parked: number, abandoned: number, running: number, held_since?: string,
 *   at_fault: "template" | "node" | "namespace" | "server" | "", fault?: string, at_create?: boolean, barred_nodes?: string[],
 *   next_probe?: string, budget: number, budget_left: number, limited: boolean, limit?: string, chart?: Chart,
 *   changes?: Entry[], decisions?: Entry[], failures?: Entry[], nodes?: {name: string, failed: number}[]}} Card
 * @typedef {{kind: string, name: string, workloads: string[]}} Group
 * @typedef {{now: string, step_seconds: number, observing: boolean, trusted: boolean,
 *   takes_token: boolean, trace_ui?: string, notices?: Notice[], scope?: string, groups?: Group[],
 *   workload?: string, total: number, held: number, matching: number, cards?: Card[]}} View
 */

const viewMillis = 5000;
// Giving up on an order does not take it back, so its answer is worth a long wait.
const orderMillis = 60_000;
const maxReason = 400;

// In memory alone, so that it goes with the page.
let token = "";

/** The proxy has answered with an error, in these words. */
export class AnswerError extends Error {}

/** It has turned the request down, and done nothing. */
export class RefusalError extends AnswerError {}

/** It would not take the token, which is now forgotten. */
export class TokenError extends RefusalError {}

/** @param {string} value */
export function setToken(value) {
  token = value;
}

/**
 * @param {string} query The page's own, which may have a filter or name a workload.
 * @returns {Promise<View>}
 */
export async function fetchView(query) {
  return (await send("GET", `page/view${query}`, viewMillis)).json();
}

/**
 * @param {string} workload
 * @param {string} action
 * @param {string} [pod] Its proxy's, on the page of many.
 * @returns {Promise<{state: State}>}
 */
export async function act(workload, action, pod) {
  const query = pod ? `?${new URLSearchParams({ pod })}` : "";
  return (await send("POST", `api/v1/workloads/${encodeURIComponent(workload)}/${action}${query}`, orderMillis)).json();
}

/**
 * @param {string} method
 * @param {string} path Relative, so that the page works under a prefix.
 * @param {number} millis
 */
async function send(method, path, millis) {
  const sent = token;
  const response = await fetch(path, {
    method,
    headers: sent ? { Authorization: `Bearer ${sent}` } : {},
    signal: AbortSignal.timeout(millis),
  });
  if (response.ok) return response;
  const text = (await response.text()).trim().replace(/\.$/, "") || `status ${response.status}`;
  const reason = text.length > maxReason ? `${text.slice(0, maxReason)}…` : text;
  if (sent && (response.status === 401 || reason.includes("admin.token_file"))) {
    if (token === sent) token = "";
    throw new TokenError(reason);
  }
  throw response.status < 500 ? new RefusalError(reason) : new AnswerError(reason);
}
