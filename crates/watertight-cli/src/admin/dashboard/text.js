// Figures, times and names as text.

import { h } from "./dom.js";

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const timeOfDay = new Intl.DateTimeFormat("en", { timeStyle: "medium", hourCycle: "h23" });
const day = new Intl.DateTimeFormat("en", { month: "short", day: "numeric" });

/** @param {number} value NaN if nothing was measured. */
export const count = (value) => (Number.isNaN(value) ? "–" : whole.format(value));

/** @param {number} value */
export const compact = (value) => short.format(Number(value.toFixed(value < 0.1 ? 2 : value < 10 ? 1 : 0)));

/** @param {number} value NaN if nothing was measured. */
export const perSecond = (value) => (Number.isNaN(value) ? "–" : `${compact(value)}/s`);

/**
 * @param {number} value
 * @param {string} noun
 */
export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

/**
 * How long a call took.
 * @param {number} seconds NaN if nothing was measured.
 */
export function duration(seconds) {
  if (Number.isNaN(seconds)) return "–";
  if (seconds < 0.9995) return `${compact(seconds * 1000)} ms`;
  return seconds < 10 ? `${compact(seconds)} s` : period(seconds);
}

/**
 * How long something has lasted or will last.
 * @param {number} seconds
 */
export function period(seconds) {
  if (seconds < 120) return `${count(Math.max(1, seconds))} s`;
  if (seconds < 7200) return `${count(seconds / 60)} min`;
  return seconds < 172_800 ? `${count(seconds / 3600)} h` : `${count(seconds / 86_400)} days`;
}

/**
 * In the browser's time zone, with the day unless that is today.
 * @param {number} at Unix seconds.
 */
export function clock(at) {
  const date = new Date(at * 1000);
  const today = date.toDateString() === new Date().toDateString();
  return today ? timeOfDay.format(date) : `${day.format(date)}, ${timeOfDay.format(date)}`;
}

/**
 * @param {string} origin
 * @param {{ name: string | null }} [stats]
 */
export const titleOf = (origin, stats) => stats?.name ?? origin.replace(/^https?:\/\//, "");

/**
 * The address of an origin's details.
 * @param {string} origin
 */
export const linkTo = (origin) => `#${new URLSearchParams({ origin })}`;

/**
 * A sentence of the sidecar's, which puts keys and values between backticks.
 * @param {string} sentence
 */
export const prose = (sentence) => sentence.split(/`([^`\n]+)`/).map((part, index) => (index % 2 ? h("code", {}, part) : part));

/** @param {(string | false | null)[]} parts */
export const joined = (parts) => parts.filter(Boolean).join(" · ");
