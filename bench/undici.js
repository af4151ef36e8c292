// undici as a peer: the `fetch` and `ports` scenarios of the `load` binary, with the same options.

import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { parseArgs } from "node:util";
import { Pool } from "undici";

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    requests: { type: "string" },
    callers: { type: "string", default: "32" },
    patience: { type: "string" },
    "ca-file": { type: "string" },
    http2: { type: "boolean", default: false },
    rounds: { type: "boolean" },
  },
});
const [scenario, url] = positionals;
const { origin, pathname: path } = new URL(url);
const [requests, callers] = [Number(values.requests), Number(values.callers)];

// Under HTTP/2, `pipelining` is the number of streams on a connection.
const pool = new Pool(origin, {
  ...(values.http2 ? { allowH2: true, connections: 1, pipelining: callers } : { connections: Math.min(callers, 64) }),
  connect: values["ca-file"] ? { ca: readFileSync(values["ca-file"]) } : {},
});

const lines = createInterface({ input: process.stdin })[Symbol.asyncIterator]();
if (scenario === "ports") {
  console.log(JSON.stringify({ answered: await round(impatientGet) }));
  await lines.next();
} else {
  while (!(await lines.next()).done) await timedRound();
}
await pool.destroy();

async function timedRound() {
  const [started, before] = [performance.now(), process.cpuUsage()];
  const received = await round(get);
  const [seconds, cpu] = [(performance.now() - started) / 1000, process.cpuUsage(before)];
  const [cpu_us, body_bytes] = [(cpu.user + cpu.system) / requests, received / requests];
  console.log(JSON.stringify({ cpu_us, per_second: requests / seconds, body_bytes }));
}

/**
 * Shares the requests among the callers, and adds up what `call` returns.
 * @param {() => Promise<number>} call
 */
async function round(call) {
  let sum = 0;
  const tasks = Array.from({ length: callers }, async (_, caller) => {
    for (let n = caller; n < requests; n += callers) {
      const result = await call();
      sum += result;
    }
  });
  await Promise.all(tasks);
  return sum;
}

/**
 * @param {AbortSignal} [signal]
 * @returns {Promise<number>} The length of the body.
 */
async function get(signal) {
  const { statusCode, body } = await pool.request({ method: "GET", path, signal });
  if (statusCode !== 200) throw new Error(`${url} answered ${statusCode}`);
  return (await body.arrayBuffer()).byteLength;
}

/** @returns {Promise<number>} 1 if the request was answered, 0 if it was given up. */
async function impatientGet() {
  const signal = AbortSignal.timeout(Number(values.patience));
  try {
    await get(signal);
    return 1;
  } catch (error) {
    if (signal.aborted) return 0;
    throw error;
  }
}
