// The headline, and the list of what is wrong.

import { h } from "./dom.js";
import { icon, isClear, lookOf, rankOf } from "./states.js";
import { clock, count, counted, linkTo, period, prose, titleOf } from "./text.js";

/**
 * @import { Health, Stats } from "./sidecar.js"
 * @import { Tone } from "./states.js"
 * @typedef {Omit<Health, "state">
 *   & { key: string, title: string, tone: Tone, rank: number, origin?: string, routes?: string[] }} Trouble
 */

const MOST_LISTED = 5;

/** @type {Record<string, string>} */
const SIDECAR_TROUBLES = {
  draining: "the sidecar is draining",
  reload_rejected: "a reload was rejected",
  own_refusals: "the sidecar is refusing calls",
  fleet_down: "the fleet’s store is out of reach",
};

/**
 * What the headline says of the origins and routes that it has no room to name.
 * @type {Record<string, string>}
 */
const OTHERS = { bad: "are in trouble", warn: "have calls held back", unknown: "cannot be judged" };

/**
 * The sidecar's troubles and those of the origins in `stats`, the worst first.
 * @param {Stats} stats
 * @returns {Trouble[]}
 */
function troublesOf({ sidecar, origins }) {
  /** @type {Trouble[]} */
  const troubles = sidecar.troubles.map((trouble) => ({
    ...trouble,
    key: `${trouble.kind} ${trouble.since}`,
    title: SIDECAR_TROUBLES[trouble.kind] ?? "the sidecar is in trouble",
    tone: "bad",
    rank: trouble.kind === "draining" ? -1 : rankOf("rate_limited") + 0.5,
  }));
  for (const [origin, stats] of Object.entries(origins)) {
    /** @type {(subject: string, key: string, health: Health, routes?: string[]) => void} */
    const add = (subject, key, health, routes) => {
      if (isClear(health.state)) return;
      const { is, tone } = lookOf(health.state);
      troubles.push({ ...health, key, title: `${subject} ${is}`, tone, rank: rankOf(health.state), origin, routes });
    };
    const title = titleOf(origin, stats);
    const alike = Object.keys(stats.routes).filter((route) => stats.routes[route].health.state === stats.health.state);
    add(title, origin, stats.health, alike);
    for (const [route, { health }] of Object.entries(stats.routes)) {
      if (!alike.includes(route)) add(`the ${route} route of ${title}`, `${origin} ${route}`, health);
    }
  }
  return troubles.sort((a, b) => a.rank - b.rank || a.title.localeCompare(b.title));
}

/**
 * The origins that are not clear, and that `stats` has no room for.
 * @param {Stats} stats
 */
const unlisted = ({ states, origins }) =>
  Object.keys(states).filter((origin) => !isClear(states[origin]) && !(origin in origins));

/**
 * A name keeps its letter case at the start of a sentence.
 * @param {string} title
 */
const sentence = (title) =>
  title.replace(/^(the|a) (?=sidecar|fleet|reload|\S+ route of)/, (word) => word[0].toUpperCase() + word.slice(1));

/**
 * Names the worst trouble, and the others of its tone. Undefined if there is none.
 * @param {Stats} stats
 * @returns {{ text: string, tone: Tone } | undefined}
 */
export function troubleHeadline(stats) {
  const troubles = troublesOf(stats);
  if (troubles.length === 0) return undefined;
  const { tone } = troubles[0];
  const [worst, ...alike] = new Set(troubles.filter((trouble) => trouble.tone === tone).map(({ title }) => title));
  const more = alike.length + unlisted(stats).filter((origin) => lookOf(stats.states[origin]).tone === tone).length;
  const others = stats.sidecar.troubles.length > 0 ? "things are wrong" : OTHERS[tone];
  const rest = more === 1 && alike.length === 1 ? alike[0] : `${count(more)} more ${others}`;
  return { text: sentence(more === 0 ? worst : `${worst}, and ${rest}`), tone };
}

/** @param {Stats} stats */
export function troubleList(stats) {
  const troubles = troublesOf(stats);
  const more = Math.max(0, troubles.length - MOST_LISTED) + unlisted(stats).length;
  return [
    ...troubles.slice(0, MOST_LISTED).map((trouble) => row(trouble, stats.sidecar.now)),
    more > 0 && h("li.rest", { key: "rest" }, `And ${count(more)} more, among the origins below.`),
  ];
}

/**
 * @param {Trouble} trouble
 * @param {number} now
 */
function row({ key, title, tone, reason, since, setting, origin, routes = [] }, now) {
  const alike = routes.length > 1 ? counted(routes.length, "route") : `Route: ${routes[0]}`;
  return h("li", { key, "data-tone": tone },
    icon(tone),
    h("strong", {}, origin ? h("a", { href: linkTo(origin) }, sentence(title)) : sentence(title)),
    h("p.why", {}, prose(reason)),
    h("p.about", {},
      h("span.since", {}, `Since ${clock(since)}, for ${period(now - since)}`),
      routes.length > 0 && h("span", {}, alike),
      setting && h("span.setting", {}, "Setting: ", h("code", {}, setting)),
    ),
  );
}
