// The browser's part of check-dashboard.sh. It leaves the sidecar's metrics in FOLDER/metrics.txt.
//
//   CHROMIUM=PATH node dashboard.js WATERTIGHT PORT ADMIN-PORT FOLDER

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium } from "playwright-core";

const [watertight, port, adminPort, folder] = process.argv.slice(2);
const admin = `http://127.0.0.1:${adminPort}`;
const MARKUP = `<img id="injected" src="x"><b>"&amp;'</b>`;

/** Answers wait for this. */
let gate = Promise.resolve();
const [users, reports, search] = await Promise.all([startOrigin(), startOrigin(), startOrigin()]);
let sidecar = await startSidecar(`
  [origins."${users}"]
  name = "users"
  connections = 16
  [origins."${reports}"]
  name = "reports"
  connections = 8
  [origins."${search}"]
  name = "search"
  breaker = { failures = 3, cool_down = "10m" }
`);
process.on("exit", () => sidecar.kill("SIGKILL"));

const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM,
  args: ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"],
});
const page = await browser.newPage({ reducedMotion: "reduce" });
/** @type {string[]} */
const complaints = [];
page.on("pageerror", (error) => complaints.push(error.message));
page.on("console", (message) => message.text().includes("ERR_CONNECTION") || complaints.push(message.text()));
page.on("request", (request) => request.url().startsWith(admin) || complaints.push(`asked for ${request.url()}`));
await page.goto(admin);

await step("configured origins show before any call", async () => {
  await see("#headline", "All clear");
  assert.equal(await page.locator("article").count(), 3);
  assert.equal(await waterLevel("reports"), 0);
});

await step("a long stream is no stall", async () => {
  const stream = await call("users/stream");
  await see(`${card("users")} .counts .running dd`, "1");
  await sleep(2500);
  assert.equal(await page.textContent(`${card("users")} .state`), "Healthy");
  await stream.body?.cancel();
});

await step("a stalled origin fills and turns red, alone, and then recovers", async () => {
  let release = () => {};
  gate = new Promise((resolve) => (release = resolve));
  const held = Array.from({ length: 20 }, () => call("reports/held"));
  await see("#headline", "reports is stalled");
  await see(`${card("reports")} .counts .queued dd`, "12");
  await see(`${card("reports")} .level`, "8 of 8 slots");
  assert.equal(await waterLevel("reports"), 1);
  assert.deepEqual(await page.locator("article.alarm h2").allTextContents(), ["reports"]);
  assert.equal((await call("users/")).status, 200);

  release();
  await Promise.all(held);
  await see("#headline", "All clear");
  await page.waitForSelector(`${card("reports")} .wait:not(.flat)`);
});

await step("an open breaker shows", async () => {
  await see(`${card("search")} .breaker`, "Breaker closed");
  for (const status of [500, 500, 500, 503]) assert.equal((await call("search/broken")).status, status);
  await see(`${card("search")} .breaker`, "Breaker open");
  await page.waitForSelector(`${card("search")} .errors:not(.flat)`);
  await writeFile(`${folder}/metrics.txt`, await (await fetch(`${admin}/metrics`)).text());
});

await step("it follows the system's light or dark", async () => {
  const ground = () => page.locator("html").evaluate((html) => globalThis.getComputedStyle(html).backgroundColor);
  const light = await ground();
  await page.emulateMedia({ colorScheme: "dark" });
  assert.notEqual(await ground(), light);
});

// The sidecar accepts no such name or origin, so the page is handed them directly.
await step("markup in a name, an origin or an error shows as text", async () => {
  const stats = await (await fetch(`${admin}/stats`)).json();
  const odd = { ...stats.origins[users], name: MARKUP };
  await page.route("**/stats", (route) => {
    odd.counters.failures[MARKUP] = (odd.counters.failures[MARKUP] ?? 0) + 1;
    return route.fulfill({ json: { ...stats, origins: { [`http://${MARKUP}`]: odd } } });
  });
  await see("#headline", `${MARKUP} is failing`);
  await see("h2", MARKUP);
  await see(".origin", `http://${MARKUP}`);
  await see(".reason", `Latest error: ${MARKUP}`);
  assert.equal(await page.locator("#injected").count(), 0);
  await page.unrouteAll();
});

await step("it says when the sidecar is unreachable", async () => {
  assert.equal(await page.isVisible("#offline"), false);
  sidecar.kill("SIGKILL");
  await once(sidecar, "exit");
  await page.waitForSelector("#offline:has-text('The sidecar is unreachable')");
});

await step("it comes back, and puts the stalled one of 1,000 origins first", async () => {
  const crowd = Array.from({ length: 999 }, (_, n) => `[origins."http://0-${n}.test"]`);
  sidecar = await startSidecar(`${crowd.join("\n")}\n[origins."${reports}"]\nname = "reports"`);
  await see("#shown", "12 of 1,000, worst first");
  assert.equal(await page.isVisible("#offline"), false);

  gate = new Promise(() => {});
  call("reports/held").catch(() => {});
  await see("article.alarm:first-child h2", "reports");
  await page.fill("#filter", "0-777.");
  assert.deepEqual(await page.locator("article h2").allTextContents(), ["0-777.test"]);
  await page.click("#map", { position: { x: 2, y: 2 } });
  assert.deepEqual(await page.locator("article h2").allTextContents(), ["0-0.test"]);
});

assert.deepEqual(complaints, []);
await browser.close();
process.exit();

/**
 * @param {string} claim
 * @param {() => Promise<void>} check
 */
async function step(claim, check) {
  await check();
  console.log(`ok: ${claim}`);
}

/** @param {string} name */
function card(name) {
  return `article:has(h2[title="${name}"])`;
}

/**
 * Waits until an element has exactly this text.
 * @param {string} selector
 * @param {string} text
 */
async function see(selector, text) {
  const deadline = Date.now() + 30_000;
  while ((await page.textContent(selector)) !== text && Date.now() < deadline) await sleep(50);
  assert.equal(await page.textContent(selector), text);
}

/**
 * How much of a compartment is drawn full, to the nearest tenth.
 * @param {string} name
 */
function waterLevel(name) {
  return page.locator(`${card(name)} .layer.running`).evaluate((water) => {
    return Math.round((10 * water.clientHeight) / Number(water.parentElement?.clientHeight)) / 10;
  });
}

/** @param {string} path */
function call(path) {
  return fetch(`http://127.0.0.1:${port}/${path}`);
}

async function startOrigin() {
  const server = createServer(async ({ url }, response) => {
    if (url === "/held") await gate;
    if (url === "/broken") response.writeHead(500, MARKUP);
    if (url === "/stream") response.write(MARKUP);
    else response.end(MARKUP);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return `http://127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (server.address()).port}`;
}

/** @param {string} config */
async function startSidecar(config) {
  const file = `${folder}/watertight.toml`;
  await writeFile(file, config);
  const args = ["serve", "--config", file, "--listen", `127.0.0.1:${port}`, "--admin", `127.0.0.1:${adminPort}`];
  const child = spawn(watertight, args, { stdio: ["ignore", "ignore", "pipe"] });
  let log = "";
  child.stderr.on("data", (text) => (log += text));
  while (!(await fetch(`${admin}/health`).catch(() => false))) {
    assert.equal(child.exitCode, null, `the sidecar ended: ${log}`);
    await sleep(50);
  }
  return child;
}
