// experiment.js proxy USERS REPORTS, or experiment.js base: see check-sidecar.sh.

import { once } from "node:events";
import { ProxyAgent, fetch } from "undici";
import { api } from "../../examples/node/api.js";

const [way, ...origins] = process.argv.slice(2);

function throughProxy() {
  const dispatcher = new ProxyAgent({ uri: String(process.env.WATERTIGHT_URL), connections: 128 });
  return origins.map((origin) => (/** @type {string} */ path) => fetch(origin + path, { dispatcher }));
}

const [users, reports] = way === "proxy" ? throughProxy() : [api("users", 128), api("reports", 128)];

const burst = Array.from({ length: 100 }, async () => (await reports("/hold")).text());
await once(process.stdin, "data");
console.log(await (await users("/")).text());
console.log((await Promise.all(burst)).filter((body) => body === "ok").length);
process.stdin.destroy();
