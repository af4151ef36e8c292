// Every origin at once, each a small compartment, for when there are too many for a card each.
// The filter reaches the same origins without a pointer.

import { lookOf } from "./states.js";
import { linkTo } from "./text.js";

/** The height, in pixels, that the map tries to stay within. */
const HEIGHT = 150;

/** The worse the state, the fuller its square. */
const LEVELS = { bad: 1, warn: 0.7, unknown: 0.5, good: 0.3, quiet: 0 };

export class OriginMap {
  /** @type {[origin: string, state: string][]} */
  #origins = [];
  #pitch = 1;
  #columns = 1;
  #canvas;

  /** @param {HTMLCanvasElement} canvas */
  constructor(canvas) {
    this.#canvas = canvas;
    canvas.addEventListener("mousemove", (event) => {
      const found = this.#under(event);
      canvas.title = found ? `${found[0]} ${lookOf(found[1]).is}` : "";
    });
    canvas.addEventListener("click", (event) => {
      const found = this.#under(event);
      if (found) location.hash = linkTo(found[0]);
    });
  }

  /** @param {Record<string, string>} states By origin. */
  draw(states) {
    const canvas = this.#canvas;
    const origins = Object.entries(states);
    const width = canvas.clientWidth;
    const pitch = Math.max(3, Math.min(26, Math.floor(Math.sqrt((width * HEIGHT) / origins.length))));
    const columns = Math.max(1, Math.floor(width / pitch));
    const side = pitch - Math.ceil(pitch / 7);
    [this.#origins, this.#pitch, this.#columns] = [origins, pitch, columns];

    canvas.width = width * devicePixelRatio;
    canvas.height = Math.ceil(origins.length / columns) * pitch * devicePixelRatio;
    const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    pen.scale(devicePixelRatio, devicePixelRatio);
    const [empty, bad, warn, unknown, good] = ["line", "bad", "warn-fill", "unknown", "water"].map((name) => {
      canvas.style.color = `var(--${name})`;
      return getComputedStyle(canvas).color;
    });
    const colours = { bad, warn, unknown, good, quiet: empty };

    origins.forEach(([, state], index) => {
      const [x, y] = [(index % columns) * pitch, Math.floor(index / columns) * pitch];
      const { tone } = lookOf(state);
      const level = Math.round(side * LEVELS[tone]);
      pen.fillStyle = empty;
      pen.fillRect(x, y, side, side - level);
      pen.fillStyle = colours[tone];
      pen.fillRect(x, y + side - level, side, level);
    });
  }

  /**
   * @param {MouseEvent} event
   * @returns {[origin: string, state: string] | undefined}
   */
  #under({ offsetX, offsetY }) {
    const [column, row] = [offsetX, offsetY].map((offset) => Math.floor(offset / this.#pitch));
    return column < this.#columns ? this.#origins[row * this.#columns + column] : undefined;
  }
}
