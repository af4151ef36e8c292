// Loopback origins, and callers that reach them through a sidecar.

import { once } from "node:events";
import { Agent, createServer, get } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";

/** @typedef {(response: import("node:http").ServerResponse, path: string, count: number) => unknown} Answer */

/**
 * Starts an origin, and returns its URL.
 * @param {Answer} answer It is told how many requests there have been, this one included.
 */
export async function startOrigin(answer) {
  let count = 0;
  const server = createServer((request, response) => answer(response, String(request.url), ++count));
  await once(server.listen(0, "127.0.0.1"), "listening");
  return `http://127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (server.address()).port}`;
}

/** @type {(code: number) => Answer} */
export const status = (code) => (response) => response.writeHead(code).end();

/** @type {(ms: number) => Answer} */
export const after = (ms) => (response) => setTimeout(() => response.end("ok"), ms);

/** @type {Answer} */
export const never = () => {};

const agent = new Agent({ keepAlive: true });

/**
 * Calls `target` through the sidecar at `sidecar`, and gives the status, or 0 if no whole answer came.
 * @param {string} sidecar
 * @param {string} target
 * @param {number} [patienceMs]
 * @returns {Promise<number>}
 */
function call(sidecar, target, patienceMs) {
  const signal = patienceMs ? AbortSignal.timeout(patienceMs) : undefined;
  return new Promise((resolve) => {
    get(sidecar, { path: target, agent, signal }, (response) => {
      response.resume().on("close", () => resolve(response.complete ? Number(response.statusCode) : 0));
    }).on("error", () => resolve(0));
  });
}

/**
 * Starts callers that each call again 100 ms after an answer, until the program ends.
 * @param {string} sidecar
 * @param {string} target
 * @param {{ callers?: number, pauseMs?: number, patienceMs?: number }} [how]
 */
export function keepCalling(sidecar, target, { callers = 1, pauseMs = 100, patienceMs } = {}) {
  Array.from({ length: callers }, async () => {
    for (;;) await call(sidecar, target, patienceMs).then(() => sleep(pauseMs));
  });
}

/**
 * Makes five calls at once to an origin that has one slot and no queue.
 * @param {string} sidecar
 * @param {string} target
 */
export async function overflow(sidecar, target) {
  const statuses = await Promise.all(Array.from({ length: 5 }, () => call(sidecar, target)));
  if (!statuses.includes(503)) throw new Error(`no call was refused: ${statuses}`);
}
