// Polls the stats and lays out the page.

import { drawCard, newCard } from "./card.js";
import { OriginMap } from "./map.js";
import { HISTORY, Origin, RECENT, STATES } from "./origin.js";
import { count, duration, find, rate, write } from "./text.js";

/**
 * @import { OriginStats } from "./origin.js"
 * @typedef {Record<"limit" | "sockets" | "spare" | "spare_busy", number>} Total
 * @typedef {{ total: Total, origins: Record<string, OriginStats> }} Stats
 */

/** Up to this many origins keep their places. More are shown worst first, this many at a time. */
const CARDS = 12;
const POLL_MS = 400;
const TIMEOUT_MS = 5000;

const filter = /** @type {HTMLInputElement} */ (find(document, "#filter"));
const map = new OriginMap(/** @type {HTMLCanvasElement} */ (find(document, "#map")), ({ url }) => {
  filter.value = filter.value === url ? "" : url;
  drawOrigins();
});

/** @type {Map<string, Origin>} */
let origins = new Map();
/** @type {Map<Origin, HTMLElement>} */
let cards = new Map();
let cardLimit = CARDS;
const opened = performance.now() / 1000;
let updated = NaN;

filter.addEventListener("input", () => {
  cardLimit = CARDS;
  drawOrigins();
});
find(document, "#more").addEventListener("click", () => {
  cardLimit += CARDS;
  drawOrigins();
});
poll();

async function poll() {
  const started = performance.now();
  const stats = await fetchStats();
  // A large snapshot is asked for less often, so that watching stays cheap for both sides.
  setTimeout(poll, stats ? Math.min(TIMEOUT_MS, Math.max(POLL_MS, 4 * (performance.now() - started))) : 1000);
  if (stats) {
    take(stats);
    find(document, "main").hidden = false;
    drawSummary(stats.total);
    drawOrigins();
  }
  drawLink(stats !== undefined);
}

/** @returns {Promise<Stats | undefined>} */
async function fetchStats() {
  try {
    const response = await fetch("stats", { signal: AbortSignal.timeout(TIMEOUT_MS) });
    return response.ok ? await response.json() : undefined;
  } catch {
    return undefined;
  }
}

/** @param {Stats} snapshot */
function take(snapshot) {
  updated = performance.now() / 1000;
  const known = origins;
  origins = new Map();
  for (const [url, stats] of Object.entries(snapshot.origins)) {
    const origin = known.get(url);
    // Counters start again when the sidecar restarts, or the origin's entry has expired.
    const continues = origin && origin.stats.counters.requests <= stats.counters.requests;
    if (continues) origin.update(stats, updated);
    origins.set(url, continues ? origin : new Origin(url, stats, updated));
  }
}

/** @param {boolean} live */
function drawLink(live) {
  document.body.classList.toggle("offline", !live);
  write(document, "#link", live ? "Live" : "Offline");
  find(document, "#offline").hidden = live;
  if (live) return;
  const since = new Date(performance.timeOrigin + updated * 1000).toLocaleTimeString();
  const stale = Number.isNaN(updated) ? "" : ` These figures are from ${since}.`;
  write(document, "#offline", `The sidecar is unreachable.${stale} Trying again every second.`);
  document.title = "Unreachable · Watertight";
}

/** @param {Total} total */
function drawSummary(total) {
  const all = [...origins.values()];
  const alarms = all.filter(({ state }) => STATES[state].alarm);
  const [headline, subline] = verdict(all, alarms);
  write(document, "#headline", headline).classList.toggle("alarm", alarms.length > 0);
  write(document, "#subline", subline);
  document.title = alarms.length > 0 ? `${headline} · Watertight` : "Watertight";

  /** @param {(origin: Origin) => number} figure */
  const sum = (figure) => all.reduce((sum, origin) => sum + figure(origin), 0);
  write(document, "#answers", rate(sum(({ recent }) => recent.answers)));
  write(document, "#running", count(sum(({ stats }) => stats.running)));
  write(document, "#queued", count(sum(({ stats }) => stats.queued)));
  write(document, "#spare", count(total.spare_busy));
  write(document, "#spare-limit", ` / ${count(total.spare)}`);
  write(document, "#sockets", count(total.sockets));
  write(document, "#socket-limit", ` / ${count(total.limit)}`);
}

/**
 * @param {Origin[]} all
 * @param {Origin[]} alarms
 */
function verdict(all, alarms) {
  if (all.length === 0) return ["No calls yet", "Each origin appears here with its first call through the sidecar."];
  const tally = Object.entries(STATES)
    .map(([state, { label }]) => ({ label, n: all.filter((origin) => origin.state === state).length }))
    .filter(({ n }) => n > 0)
    .map(({ label, n }) => `${count(n)} ${label.toLowerCase()}`)
    .join(" · ");
  if (alarms.length > 1) return [`${count(alarms.length)} origins are in trouble`, tally];
  if (alarms.length === 1) {
    const [{ title, state }] = alarms;
    return [state === "open" ? `${title} has its breaker open` : `${title} is ${state}`, tally];
  }
  return [all.some(({ waiting }) => waiting > 0) ? "Some calls are waiting" : "All clear", tally];
}

function drawOrigins() {
  const all = [...origins.values()];
  const wanted = filter.value.trim().toLowerCase();
  const crowded = all.length > CARDS || wanted !== "";
  const matches = origins.has(wanted)
    ? all.filter(({ url }) => url === wanted)
    : all.filter(({ title, url, state }) => `${title} ${url} ${STATES[state].label}`.toLowerCase().includes(wanted));
  matches.sort((a, b) => (crowded ? STATES[a.state].rank - STATES[b.state].rank : a.title.localeCompare(b.title)));
  const shown = matches.slice(0, cardLimit);

  find(document, "#fleet").hidden = !crowded;
  if (crowded) map.draw(all, new Set(matches));
  write(document, "#shown", shown.length ? `${shown.length} of ${count(matches.length)}, worst first` : "No match");
  find(document, "#more").hidden = shown.length === matches.length;

  const seconds = Math.min(HISTORY, Math.max(10, updated - opened));
  write(document, "#span", `Charts: the last ${duration(seconds)}. Rates and mean times: the last ${RECENT} s.`);
  cards = new Map(shown.map((origin) => [origin, cards.get(origin) ?? newCard()]));
  for (const [origin, card] of cards) drawCard(card, origin, { from: updated - seconds, to: updated });

  // Putting a card back in its place would restart its animations.
  const grid = find(document, "#cards");
  const order = [...cards.values()];
  const settled = order.length === grid.children.length && order.every((card, index) => card === grid.children[index]);
  if (!settled) grid.replaceChildren(...order);
}
