// Before any traffic: commands that send some through this sidecar.

import { h } from "./dom.js";
import { prose } from "./text.js";

/** @import { Stats } from "./sidecar.js" */

/** @param {Stats} stats */
export function welcome(stats) {
  return [
    h("h2", {}, "Send a call through the sidecar"),
    ...ways(stats).map(([way, command]) => h("div.way", { key: way }, h("p", {}, way), h("pre", {}, h("code", {}, command)))),
    stats.sidecar.addresses.listen &&
      h("p.note", {}, prose("If the sidecar has a `token`, send it in a `Watertight-Token` header.")),
  ];
}

/**
 * @param {Stats} stats
 * @returns {[string, string][]}
 */
function ways({ sidecar: { addresses }, origins }) {
  const named = Object.values(origins).find(({ name }) => name)?.name;
  const configured = Object.keys(origins).filter((origin) => !origin.includes("*"));
  // Through a proxy, HTTPS is a tunnel, of which the page could show little.
  const plain = configured.find((origin) => origin.startsWith("http:")) ?? "http://example.com";
  const any = configured[0] ?? "https://example.com";
  const [own] = Object.entries(addresses.origins);

  /** @type {[string, string][]} */
  const ways = [];
  if (addresses.listen && named) ways.push([`To ${named}, by its base URL`, curl(`${urlOf(addresses.listen)}/${named}/`)]);
  if (own) ways.push([`To ${own[0]}, on its own port`, curl(`${urlOf(own[1])}/`)]);
  if (addresses.listen) {
    // An empty --noproxy overrides $no_proxy, which often holds localhost.
    ways.push(["To any origin, as a proxy", curl("--proxy", urlOf(addresses.listen), "--noproxy", "", `${plain}/`)]);
  }
  if (addresses.socket) {
    const hop = any.replace(/^https/, "http");
    ways.push(["On its Unix socket", curl("--unix-socket", addresses.socket, "--request-target", `${any}/`, hop)]);
  }
  return ways;
}

/**
 * A listener on every address is reached by the name that this page was.
 * @param {string} address
 */
const urlOf = (address) => `http://${address.replace(/^(0\.0\.0\.0|\[::\])(?=:)/, location.hostname)}`;

/** @param {string[]} words Each is quoted for a shell, if it needs to be. */
const curl = (...words) =>
  ["curl", ...words].map((word) => (/^[\w./:-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`)).join(" ");
