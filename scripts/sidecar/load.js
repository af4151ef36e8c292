// Keeps 64 numbered POSTs going until the sidecar refuses connections. Prints counts.

import { api } from "../../examples/node/api.js";

const users = api("users", 64);
const counts = { answered: 0, lost: 0 };
let sent = 0;

async function post() {
  for (;;) {
    const body = String(sent++);
    try {
      const answer = await users("/", { method: "POST", body });
      counts[(await answer.text()) === body ? "answered" : "lost"] += 1;
    } catch (error) {
      if (/** @type {{ cause?: { code?: string } }} */ (error).cause?.code === "ECONNREFUSED") return;
      counts.lost += 1;
      console.error(error);
    }
  }
}

await Promise.all(Array.from({ length: 64 }, post));
console.log(JSON.stringify(counts));
