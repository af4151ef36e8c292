// All that the stats say about one origin: how its calls ended, its routes and its busiest tenants.

import { byClass } from "./card.js";
import { h } from "./dom.js";
import { breakerText, fleetText, followedText } from "./limits.js";
import { badge, isClear } from "./states.js";
import { clock, count, duration, joined, prose } from "./text.js";

/**
 * @import { Content } from "./dom.js"
 * @import { Histogram, Level, OptionalLimits, OriginStats } from "./sidecar.js"
 */

/** @type {Record<string, string>} */
const CLASSES = {
  "1xx": "upgrades",
  "2xx": "success",
  "3xx": "redirects",
  "4xx": "client errors",
  429: "too many requests",
  "5xx": "server errors",
};

/** @param {OriginStats} stats */
export function details(stats) {
  const { routes, tenants } = stats;
  return [
    h("div.thirds", { key: "totals" }, answers(stats), errors(stats), times(stats)),
    Object.keys(routes).length > 0 && routeTable(stats),
    (tenants.active > 0 || tenants.limits.in_flight !== null) && tenantTable(stats),
  ];
}

/**
 * @param {string} name
 * @param {string} title
 * @param {Content[]} content
 */
const panel = (name, title, ...content) => h(`section.panel.${name}`, { key: name }, h("h3", {}, title), ...content);

/** @param {Histogram} histogram */
const mean = ({ count, sum_seconds }) => duration(sum_seconds / count);

/** @param {[Content, string][]} rows */
const figures = (rows) => h("dl.figures", {}, rows.map(([label, value]) => h("div", {}, h("dt", {}, label), h("dd", {}, value))));

/** @param {OriginStats} stats */
function answers({ counters }) {
  const classes = Object.entries(counters.answers).sort(byClass);
  const most = Math.max(1, ...Object.values(counters.answers));
  const rows = classes.map(([kind, number]) =>
    h("div", { "data-class": kind },
      h("dt", {}, h("b", {}, kind), ` ${CLASSES[kind] ?? ""}`),
      h("dd", {}, h("i.bar", { "--level": number && Math.max(0.02, number / most) }), h("span", {}, count(number))),
    ),
  );
  return panel("answers", "Answers so far", h("dl.figures", {}, rows));
}

/** @param {OriginStats} stats */
function errors({ counters: { failures, refusals, cancelled } }) {
  /** @type {(verb: string, kinds: Record<string, number>) => [Content, string][]} */
  const byKind = (verb, kinds) =>
    Object.entries(kinds).flatMap(([kind, number]) => (number > 0 ? [[[verb, h("code", {}, kind)], count(number)]] : []));
  const rows = [...byKind("Failed: ", failures), ...byKind("Refused by us: ", refusals)];
  if (cancelled > 0) rows.push(["Given up by the caller", count(cancelled)]);
  return panel("unanswered", "Calls without a whole answer", rows.length > 0 ? figures(rows) : h("p.note", {}, "None."));
}

/** @param {OriginStats} stats */
function times({ counters, queue_wait, latency, duration }) {
  return panel("times", "Requests so far", figures([
    ["Requests", count(counters.requests)],
    ["Retries among them", count(counters.retries)],
    ["Mean wait for a slot", mean(queue_wait)],
    ["Mean time to the head", mean(latency)],
    ["Mean time to the body’s end", mean(duration)],
  ]));
}

/** @param {OriginStats} stats */
function routeTable({ routes }) {
  const rows = Object.entries(routes).map(([name, route]) => {
    const { state, reason, since, setting } = route.health;
    const why = h("p", {}, prose(reason), ` Since ${clock(since)}.`, setting && [" Setting: ", h("code", {}, setting)]);
    const totals = [count(route.counters.requests), mean(route.duration)];
    return { name, cells: [[badge(state), !isClear(state) && why], ...load(route, route.limits), ...totals, limitsText(route)] };
  });
  return panel("routes", "Routes", table(["Route", "Health", "Running", "Queued", "Requests", "Mean time", "Limits"], rows));
}

/** @param {OriginStats} stats */
function tenantTable({ tenants: { active, busiest, limits } }) {
  const rows = busiest.map((tenant) => ({ name: tenant.name, cells: [...load(tenant, limits), limitsText(tenant)] }));
  const title = active > busiest.length ? `The busiest of ${count(active)} tenants` : "Tenants";
  const none = h("p.note", {}, "No tenant has a call running or waiting.");
  return panel("tenants", title, rows.length > 0 ? table(["Tenant", "Running", "Queued", "Limits"], rows) : none);
}

/**
 * @param {Level} level
 * @param {OptionalLimits} limits
 */
function load({ running, queued }, limits) {
  /** @type {(value: number, limit: number | null) => string} */
  const outOf = (value, limit) => (limit === null ? count(value) : `${count(value)} of ${count(limit)}`);
  return [outOf(running, limits.in_flight_now), outOf(queued, limits.queue)];
}

/** @param {Level} level */
function limitsText(level) {
  const { throttled, breaker, followed, fleet } = level;
  const text = joined([
    breaker && breakerText(level),
    throttled && "Held back by a rate or quota",
    followed && `API’s limit: ${followedText(followed)}`,
    fleet && `Fleet share: ${fleetText(fleet)}`,
  ]);
  return text || "–";
}

/**
 * On a narrow screen each row is a block, in which `data-label` stands in for the column's heading.
 * @param {string[]} headings
 * @param {{ name: string, cells: Content[] }[]} rows
 */
function table(headings, rows) {
  return h("table", {},
    h("thead", {}, h("tr", {}, headings.map((heading) => h("th", { scope: "col" }, heading)))),
    h("tbody", {},
      rows.map(({ name, cells }) =>
        h("tr", { key: name },
          h("th", { scope: "row" }, name),
          cells.map((cell, index) => h("td", { "data-label": headings[index + 1] }, cell)),
        ),
      ),
    ),
  );
}
