// main.js STORE-PORT PORT PORT PORT PORT plays every scenario side by side, under one Prometheus.
// It leaves the metrics of a sidecar with every feature in $TMPDIR/metrics.txt.

import { writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { hurried, startPrometheus } from "./prometheus.js";
import { checkGrafana, checkPage } from "./queries.js";
import { scenarios } from "./scenarios.js";

const [store, address, ...unused] = process.argv.slice(2).map((port) => `127.0.0.1:${port}`);

/** @type {import("./queries.js").Expect} */
function expect(holds, what) {
  console.log(`${holds ? "ok" : "FAILED"}: ${what}`);
  if (!holds) process.exitCode = 1;
}

const prepared = await Promise.all(
  Object.entries(scenarios(store, unused)).map(async ([scenario, { fires, prepare }]) => ({
    scenario,
    wanted: fires.map((alert) => `Watertight${alert}`).sort(),
    ...(await prepare()),
  })),
);
const prometheus = await startPrometheus(address, prepared);
const deadline = performance.now() + 60_000;

/**
 * Polls until `probe` holds or the time is up. What is missing then is reported at the end.
 * @param {() => Promise<boolean>} probe
 */
async function until(probe) {
  while (performance.now() < deadline && !(await probe())) await sleep(500);
}

/** Gives the alerts that each scenario has raised so far. */
async function raised() {
  const all = await prometheus.now('count_over_time(ALERTS{alertstate="firing"}[1h])');
  return (/** @type {string} */ scenario) =>
    [...new Set(all.filter((alert) => alert.scenario === scenario).map((alert) => alert.alertname))].sort();
}

await until(async () => (await prometheus.now("up")).length === prepared.length);
const plays = prepared.map(({ scenario, play }) =>
  play((query) =>
    until(async () => (await prometheus.now(hurried(query))).some((labels) => labels.scenario === scenario)),
  ),
);

// Silence counts only once the most patient rule has had the time to fill its window and to fire.
const patience = Math.max(...(await prometheus.rules()).map((rule) => rule.duration)) + 5;
await Promise.all([...plays, sleep(patience * 1000)]);
await until(async () => {
  const alertsOf = await raised();
  return prepared.every(({ scenario, wanted }) => wanted.every((alert) => alertsOf(scenario).includes(alert)));
});

const alertsOf = await raised();
for (const { scenario, wanted } of prepared) {
  const [got, right] = [alertsOf(scenario), wanted].map((alerts) => alerts.join(", ") || "no alert");
  expect(got === right, `${scenario}: ${got}${got === right ? "" : `; wanted ${right}`}`);
}

const rules = await prometheus.rules();
const untried = rules.filter(({ name }) => !prepared.some(({ wanted }) => wanted.includes(name)));
expect(untried.length === 0, `each of ${rules.length} alerts has an incident ${untried.map(({ name }) => name)}`);
const texts = rules.flatMap(({ alerts }) => alerts.flatMap(({ annotations }) => Object.values(annotations)));
const errors = [...rules.flatMap((rule) => rule.lastError ?? []), ...texts.filter((text) => text.includes("<error"))];
expect(errors.length === 0, `the rules and their texts evaluate ${errors}`);

await checkPage(prometheus, expect);
await checkGrafana(prometheus, expect);

const richest = prepared.find(({ scenario }) => scenario === "healthy, with every feature");
writeFileSync(join(tmpdir(), "metrics.txt"), await (await fetch(`${richest?.admin}/metrics`)).text());
process.exit();
