// configs.js BINARY FOLDER FILE... runs `watertight check` on each configuration in the files.
// FOLDER has the certificates of lib.sh, which stand in for the files that a configuration names.

import { spawnSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { extname, join } from "node:path";

const [binary, folder, ...files] = process.argv.slice(2);

/**
 * Where each kind of file holds TOML: in a fenced block, in a ConfigMap's entry, or all through.
 * @type {Record<string, RegExp>}
 */
const BLOCKS = {
  ".md": /^ *```toml\r?\n(?<toml>[^]*?)^ *```/gm,
  ".yaml": /^( +)\S+\.toml: \|\r?\n(?<toml>(?:\1 .*\r?\n|\r?\n)+)/gm,
  ".toml": /(?<toml>[^]+)/g,
};

/** What only a Cargo.toml has. */
const CARGO = /^\[(dependencies|patch)\b|\b(features|git|package|path|version) = /m;

/** @type {Record<string, string>} */
const STAND_INS = { ca_file: "ca.pem", cert_file: "server.pem", key_file: "server.key", token_file: "token" };
writeFileSync(join(folder, "token"), "secret\n");

/**
 * What `watertight check` has against `toml`, if anything.
 * @param {string} toml
 */
function objection(toml) {
  const file = join(folder, "watertight.toml");
  writeFileSync(
    file,
    toml.replace(/\b(\w+_file) = "[^"]*"/g, (pair, key) => (key in STAND_INS ? `${key} = "${STAND_INS[key]}"` : pair)),
  );
  // A variable without a default gets a URL if its name ends so, or else what serves as a number, a name or a secret.
  const names = [...toml.matchAll(/\$\{(\w+)\}/g)].map(([, name]) => name);
  const env = Object.fromEntries(names.map((name) => [name, name.endsWith("_URL") ? "http://localhost:4001" : "1"]));
  const { status, stderr, error } = spawnSync(binary, ["check", file], { env, encoding: "utf8" });
  return status === 0 ? undefined : String(error ?? stderr).replace(`watertight: ${file}: `, "");
}

let passed = 0;
for (const file of files) {
  const text = readFileSync(file, "utf8");
  for (const { groups, index } of text.matchAll(BLOCKS[extname(file)])) {
    const toml = String(groups?.toml);
    if (CARGO.test(toml)) continue;
    const problem = objection(toml);
    if (problem === undefined) passed++;
    else {
      console.error(`FAILED: the configuration at ${file}:${text.slice(0, index).split("\n").length}: ${problem}`);
      process.exitCode = 1;
    }
  }
}
if (passed === 0) throw new Error("found no valid configuration");
console.log(`ok: ${passed} configurations pass \`watertight check\``);
