// pile.js COUNT BYTES: piles COUNT callers onto `reports`, each with a body of BYTES and none of
// which ever hangs up. Meanwhile it calls `users`, on kept and on new connections. Prints counts.

import { Agent, get } from "node:http";
import { connect } from "node:net";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

const [count, bytes] = process.argv.slice(2).map(Number);
const sidecar = new URL(String(process.env.WATERTIGHT_URL));
const counts = { healthy: 0, healthyErrors: 0, shed: 0, cutOff: 0 };
let piling = true;

/** @param {Agent | false} agent */
async function callHealthy(agent) {
  while (piling) {
    const body = await new Promise((resolve) => {
      get(new URL("/users/", sidecar), { agent }, (answer) => resolve(text(answer))).on("error", resolve);
    });
    if (body === "ok") counts.healthy += 1;
    else if (counts.healthyErrors++ === 0) console.error(body);
  }
}

const request = Buffer.from(
  `POST /reports/hold HTTP/1.1\r\nhost: sidecar\r\ncontent-length: ${bytes}\r\n\r\n${"x".repeat(bytes)}`,
);

/** Resolves once connected. */
function pileOn() {
  const socket = connect({ port: Number(sidecar.port), host: sidecar.hostname, allowHalfOpen: true });
  let answer = "";
  socket.write(request);
  socket.on("data", (data) => (answer += data)).on("error", () => {});
  socket.on("end", () => socket.resetAndDestroy());
  socket.on("close", () => {
    const whole = /^HTTP\/1.1 503 .*connection: close.*"no_capacity".*}\n$/s.test(answer);
    counts[whole ? "shed" : "cutOff"] += 1;
  });
  return new Promise((resolve) => socket.once("connect", resolve).once("close", resolve));
}

const kept = new Agent({ keepAlive: true });
const healthy = [kept, kept, undefined, undefined].map((agent) => callHealthy(agent ?? false));
for (let piled = 0; piled < count; piled += 500) {
  await Promise.all(Array.from({ length: 500 }, pileOn));
}
// No more than this can still be open, under the check's open-file limit.
while (count - counts.shed - counts.cutOff > 1024) await sleep(50);
const before = counts.healthy;
while (counts.healthy + counts.healthyErrors < before + 500) await sleep(50);
piling = false;
await Promise.all(healthy);
console.log(JSON.stringify(counts));
process.exit();
