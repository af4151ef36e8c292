// What stands beside the headline: how many origins are in each state, and the totals.

import { h } from "./dom.js";
import { lookOf, rankOf } from "./states.js";
import { count, counted, joined, period, titleOf } from "./text.js";

/** @import { PastEvent, Stats } from "./sidecar.js" */

/** @type {Record<string, string>} */
const FLEET_STATES = { alone: "No store", joining: "Joining", down: "Down" };

/**
 * Each state that some origin is in, with their number, the worst first.
 * @param {Stats} stats
 */
export function tally({ states }) {
  /** @type {Map<string, number>} */
  const counts = new Map();
  for (const state of Object.values(states)) counts.set(state, (counts.get(state) ?? 0) + 1);
  return [...counts].sort(([a], [b]) => rankOf(a) - rankOf(b));
}

/**
 * @param {Stats} stats
 * @param {PastEvent[]} events The latest outage among them is recalled.
 */
export function subline(stats, events) {
  const states = tally(stats).map(([state, origins]) => `${count(origins)} ${lookOf(state).label.toLowerCase()}`);
  return joined([...states, lastOutage(stats, events)]);
}

/**
 * @param {Stats} stats
 * @param {PastEvent[]} events
 */
function lastOutage({ origins, sidecar }, events) {
  const last = events.findLast(({ state }) => state && lookOf(state).tone === "bad");
  if (!last?.origin || !last.state) return null;
  const later = events.filter(({ at }) => at > last.at);
  const end = later.find(({ kind, origin, route }) => kind === "start" || (origin === last.origin && route === last.route));
  const ago = period(end ? sidecar.now - end.at : 0);
  return `${titleOf(last.origin, origins[last.origin])} ${lookOf(last.state).was} until ${ago} ago`;
}

/** @param {Stats} stats */
export function totals({ total, fleet, sidecar, origins, states }) {
  const listed = Object.values(origins);
  const everyOrigin = Object.keys(states).length;
  /** @type {(label: string, value: string, limit?: number) => ReturnType<typeof h>} */
  const figure = (label, value, limit) =>
    h("div", { key: label }, h("dt", {}, label), h("dd", {}, value, limit !== undefined && h("small", {}, ` / ${count(limit)}`)));
  /** @param {"running" | "queued"} gauge */
  const sum = (gauge) => count(listed.reduce((sum, stats) => sum + stats[gauge], 0));
  return [
    // A sum over some of the origins would mislead.
    ...(listed.length === everyOrigin
      ? [figure("Running", sum("running")), figure("Queued", sum("queued"))]
      : [figure("Origins", count(everyOrigin))]),
    figure("Callers", count(sidecar.callers)),
    figure("Sockets", count(total.sockets), total.limit),
    total.spare > 0 && figure("Spare in use", count(total.spare_busy), total.spare),
    fleet && figure("Fleet", FLEET_STATES[fleet.state] ?? counted(fleet.members, "member")),
  ];
}
