// Runs the `prometheus` on the PATH with the shipped rules, 60 times as fast as they are written.

import { spawn } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { waitFor } from "../sidecar/process.js";

/** @typedef {{ metric: Record<string, string>, values: [number, string][] }} Series */
/** @typedef {{ name: string, duration: number, lastError?: string, alerts: { annotations: object }[] }} Rule */
/** @typedef {Awaited<ReturnType<typeof startPrometheus>>} Prometheus */

/**
 * Rules or a query with a second for each minute: `5m` becomes `5s`, and `5 * 60` becomes `5`.
 * @param {string} text
 */
export function hurried(text) {
  return text.replace(/\b(\d+)m\b/g, "$1s").replace(/\b(\d+) \* 60\b/g, "$1");
}

/**
 * @param {string} address Where it listens.
 * @param {{ scenario: string, admin: string }[]} targets Each one's series get its `scenario` as a label.
 */
export async function startPrometheus(address, targets) {
  const [config, rules, data] = ["prometheus.yml", "alerts.yml", "data"].map((name) => join(tmpdir(), name));
  const static_configs = targets.map(({ scenario, admin }) => ({ targets: [new URL(admin).host], labels: { scenario } }));
  writeFileSync(rules, hurried(readFileSync("deploy/alerts.yml", "utf8")));
  writeFileSync(
    config,
    JSON.stringify({
      global: { scrape_interval: "500ms", evaluation_interval: "500ms" },
      rule_files: [rules],
      scrape_configs: [{ job_name: "watertight", static_configs }],
    }),
  );
  const args = [`--config.file=${config}`, `--storage.tsdb.path=${data}`, `--web.listen-address=${address}`];
  const child = spawn("prometheus", [...args, "--log.level=error"], { stdio: ["ignore", "ignore", "inherit"] });
  process.on("exit", () => child.kill("SIGKILL"));
  const started = Math.floor(Date.now() / 1000);
  await waitFor("Prometheus", () => fetch(`http://${address}/-/ready`).then(({ ok }) => ok, () => false));

  /**
   * @param {string} path
   * @param {Record<string, string>} [parameters]
   */
  async function ask(path, parameters) {
    const response = await fetch(`http://${address}/api/v1/${path}?${new URLSearchParams(parameters)}`);
    const { data, error } = /** @type {{ data: any, error?: string }} */ (await response.json());
    if (error) throw new Error(`${parameters?.query ?? path}: ${error}`);
    return data;
  }

  return {
    /**
     * The labels of each series that `query` gives at this moment.
     * @param {string} query
     * @returns {Promise<Series["metric"][]>}
     */
    async now(query) {
      return (await ask("query", { query })).result.map((/** @type {Series} */ series) => series.metric);
    },

    /**
     * The series for which `query` has had a number since Prometheus started.
     * @param {string} query
     * @returns {Promise<Series[]>}
     */
    async ever(query) {
      const span = { start: String(started), end: String(Date.now() / 1000), step: "2" };
      /** @type {Series[]} */
      const found = (await ask("query_range", { query, ...span })).result;
      return found.filter(({ values }) => values.some(([, value]) => Number.isFinite(Number(value))));
    },

    /** @returns {Promise<Rule[]>} */
    async rules() {
      return (await ask("rules")).groups.flatMap((/** @type {{ rules: Rule[] }} */ group) => group.rules);
    },
  };
}
