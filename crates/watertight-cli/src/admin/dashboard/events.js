// What has happened, the latest first.

import { h } from "./dom.js";
import { icon, lookOf } from "./states.js";
import { clock, linkTo, prose, titleOf } from "./text.js";

/**
 * @import { OriginStats, PastEvent } from "./sidecar.js"
 * @import { Tone } from "./states.js"
 */

/** @type {Record<string, [string, Tone]>} */
const KINDS = {
  start: ["Started", "quiet"],
  breaker: ["Breaker", "warn"],
  reload: ["Reloaded", "good"],
  reload_rejected: ["Reload rejected", "bad"],
  drain: ["Draining", "bad"],
  own_refusals: ["Refusing calls", "bad"],
  fleet: ["Fleet", "quiet"],
};

/**
 * @param {PastEvent[]} events Oldest first.
 * @param {Record<string, OriginStats>} origins For their names.
 */
export function eventList(events, origins) {
  return events.toReversed().map(({ at, kind, origin, route, state, text }) => {
    const [label, tone] = state ? [lookOf(state).label, lookOf(state).tone] : (KINDS[kind] ?? [kind, "quiet"]);
    const who = origin ? h("a", { href: linkTo(origin) }, titleOf(origin, origins[origin])) : "Sidecar";
    return h("li", { key: `${at} ${kind} ${origin} ${route}`, "data-tone": tone },
      h("time", {}, clock(at)),
      h("span.who", {}, who, route && ` / ${route}`),
      h("span.what", {}, icon(tone), label),
      h("p", {}, prose(text)),
    );
  });
}
