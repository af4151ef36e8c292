// Every origin at once, each a small compartment, for when there are too many for a card each.

import { STATES } from "./origin.js";

/** @import { Origin } from "./origin.js" */

/** The height, in pixels, that the map tries to stay within. */
const HEIGHT = 170;

export class OriginMap {
  /** @type {Origin[]} */
  #origins = [];
  #pitch = 1;
  #columns = 1;
  #canvas;

  /**
   * @param {HTMLCanvasElement} canvas
   * @param {(origin: Origin) => void} onPick
   */
  constructor(canvas, onPick) {
    this.#canvas = canvas;
    canvas.addEventListener("mousemove", (event) => {
      const origin = this.#under(event);
      canvas.title = origin ? `${origin.title}: ${origin.reason}` : "";
    });
    canvas.addEventListener("click", (event) => {
      const origin = this.#under(event);
      if (origin) onPick(origin);
    });
  }

  /**
   * @param {Origin[]} origins
   * @param {Set<Origin>} matches Those that pass the filter. The rest are dimmed.
   */
  draw(origins, matches) {
    const canvas = this.#canvas;
    const width = canvas.clientWidth;
    const pitch = Math.max(5, Math.min(30, Math.floor(Math.sqrt((width * HEIGHT) / origins.length))));
    const columns = Math.max(1, Math.floor(width / pitch));
    const side = pitch - Math.ceil(pitch / 7);
    [this.#origins, this.#pitch, this.#columns] = [origins, pitch, columns];

    canvas.width = width * devicePixelRatio;
    canvas.height = Math.ceil(origins.length / columns) * pitch * devicePixelRatio;
    const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    pen.scale(devicePixelRatio, devicePixelRatio);
    const [line, still, water, warn, bad] = ["line", "still", "water", "warn", "bad"].map((name) => {
      canvas.style.color = `var(--${name})`;
      return getComputedStyle(canvas).color;
    });

    origins.forEach((origin, index) => {
      const [x, y] = [(index % columns) * pitch, Math.floor(index / columns) * pitch];
      const { state, used, slots } = origin;
      const calm = state === "healthy" || state === "idle";
      pen.globalAlpha = matches.has(origin) ? 1 : 0.2;
      pen.fillStyle = STATES[state].alarm ? bad : !calm ? warn : state === "idle" ? line : still;
      pen.fillRect(x, y, side, side);
      if (calm) {
        const level = Math.ceil(side * Math.min(1, used / slots));
        pen.fillStyle = water;
        pen.fillRect(x, y + side - level, side, level);
      }
    });
  }

  /**
   * @param {MouseEvent} event
   * @returns {Origin | undefined}
   */
  #under({ offsetX, offsetY }) {
    const [column, row] = [offsetX, offsetY].map((offset) => Math.floor(offset / this.#pitch));
    return column < this.#columns ? this.#origins[row * this.#columns + column] : undefined;
  }
}
