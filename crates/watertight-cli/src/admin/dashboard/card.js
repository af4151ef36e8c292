// One origin, drawn as a compartment.

import { STATES } from "./origin.js";
import { count, duration, find, rate, write } from "./text.js";

/** @import { Origin, Trend } from "./origin.js" */

const DOTS_PER_ROW = 32;
const DOT_ROWS = 4;
const BREAKER = { none: "No breaker", closed: "Breaker closed", open: "Breaker open", half_open: "Breaker half open" };

/** @param {number} value */
const perSecond = (value) => `${rate(value)}/s`;

/** Each chart's scale reaches at least `floor`, so that noise does not look like a mountain. */
const CHARTS = /** @type {const} */ ([
  { key: "answers", format: perSecond, floor: 1 },
  { key: "wait", format: duration, floor: 0.01 },
  { key: "latency", format: duration, floor: 0.01 },
  { key: "errors", format: perSecond, floor: 1 },
]);

export function newCard() {
  const template = /** @type {HTMLTemplateElement} */ (find(document, "#card"));
  const card = find(document.importNode(template.content, true), "article");
  for (const chart of card.querySelectorAll(".trends svg")) {
    chart.setAttribute("viewBox", "0 0 100 100");
    chart.setAttribute("preserveAspectRatio", "none");
  }
  return card;
}

/**
 * @param {HTMLElement} card
 * @param {Origin} origin
 * @param {{ from: number, to: number }} span The times at the charts' edges.
 */
export function drawCard(card, origin, span) {
  const { stats, state, recent, trends } = origin;
  card.dataset.state = state;
  card.classList.toggle("alarm", STATES[state].alarm);
  write(card, "h2", origin.title).title = origin.title;
  write(card, ".origin", origin.url).title = origin.url;
  write(card, ".state", STATES[state].label);
  write(card, ".reason", origin.reason);

  drawTank(card, origin);
  const { running, free: idle, borrowed, queued } = stats;
  for (const [name, value] of Object.entries({ running, idle, borrowed, queued })) {
    write(card, `.counts .${name} dd`, count(value)).classList.toggle("zero", value === 0);
  }
  for (const { key, format, floor } of CHARTS) {
    const row = find(card, `.trends .${key}`);
    const peak = Math.max(0, ...trends.map((trend) => trend[key] || 0));
    row.title = `Highest: ${format(peak)}`;
    row.classList.toggle("flat", peak === 0);
    write(row, "span", format(recent[key]));
    drawChart(row, trends, key, Math.max(1.2 * peak, floor), span);
  }

  const { connections, reserved, borrow } = stats.limits;
  const limits = [reserved ? `${count(reserved)} reserved` : `Up to ${count(connections)} of the spare`];
  if (borrow) limits.push(`may borrow ${count(borrow)}`);
  if (stats.lent) limits.push(`${count(stats.lent)} lent`);
  write(card, ".limits", limits.join(", "));
  write(card, ".breaker", BREAKER[stats.breaker ?? "none"]).dataset.state = stats.breaker ?? "none";
}

/**
 * Layers rise from the floor, each behind the one before. The queue is a dot per request, on top.
 * @param {HTMLElement} card
 * @param {Origin} origin
 */
function drawTank(card, { stats, slots, used, waiting, multiplexed }) {
  const levels = {
    ".layer.running": multiplexed ? used : Math.min(stats.running, stats.limits.connections),
    ".layer.borrowed": used,
    ".layer.idle": multiplexed ? used : used + stats.free,
    ".layer.lent": stats.lent,
    ".own-limit": stats.limits.connections,
  };
  for (const [selector, level] of Object.entries(levels)) {
    const layer = find(card, selector);
    layer.style.setProperty("--level", String(Math.min(1, level / slots)));
    layer.classList.toggle("empty", level === 0);
  }
  find(card, ".own-limit").hidden = multiplexed || stats.limits.connections >= slots;
  write(card, ".level b", count(used));
  write(card, ".level span", ` of ${count(slots)} slots`);

  const dots = Array.from({ length: Math.min(waiting, DOTS_PER_ROW * DOT_ROWS) }, (_, index) => {
    const [row, column] = [Math.floor(index / DOTS_PER_ROW), index % DOTS_PER_ROW];
    return `M${4 + column * 8} ${28 - row * 8}h0`;
  });
  find(card, ".queue path").setAttribute("d", dots.join(""));
}

/**
 * The line breaks wherever nothing was measured.
 * @param {HTMLElement} row
 * @param {Trend[]} trends
 * @param {keyof Trend} key
 * @param {number} top
 * @param {{ from: number, to: number }} span
 */
function drawChart(row, trends, key, top, { from, to }) {
  /** @type {string[][][]} */
  const runs = [[]];
  for (const trend of trends) {
    const point = [(trend.at - from) / (to - from), 1 - trend[key] / top];
    if (Number.isNaN(trend[key])) runs.push([]);
    else runs[runs.length - 1].push(point.map((part) => (100 * part).toFixed(1)));
  }
  const drawn = runs.filter((run) => run.length > 0);
  const [area, line] = row.querySelectorAll("path");
  area.setAttribute("d", drawn.map((run) => `M${run.join(" ")}V100H${run[0][0]}z`).join(""));
  line.setAttribute("d", drawn.map((run) => `M${run.join(" ")}h0`).join(""));
}
