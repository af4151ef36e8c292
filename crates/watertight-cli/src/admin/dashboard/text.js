// Figures as text, and text into the page. Nothing here or elsewhere parses a string as HTML.

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} value */
export const count = (value) => whole.format(value);

/** @param {number} value */
export const rate = (value) => short.format(value < 10 ? Number(value.toFixed(1)) : Math.round(value));

/** @param {number} seconds NaN if nothing was measured. */
export function duration(seconds) {
  if (Number.isNaN(seconds)) return "–";
  if (seconds < 0.9995) return `${rate(seconds * 1000)} ms`;
  return seconds < 120 ? `${rate(seconds)} s` : `${count(seconds / 60)} min`;
}

/**
 * @param {ParentNode} root
 * @param {string} selector
 */
export const find = (root, selector) => /** @type {HTMLElement} */ (root.querySelector(selector));

/**
 * Leaves unchanged text alone, so that it can be selected and is not announced again.
 * @param {ParentNode} root
 * @param {string} selector
 * @param {string} text
 */
export function write(root, selector, text) {
  const element = find(root, selector);
  if (element.textContent !== text) element.textContent = text;
  return element;
}
