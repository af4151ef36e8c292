// An origin's slots as a compartment that fills, with its queue on top and its gauges below.

import { h } from "./dom.js";
import { count, counted } from "./text.js";

/** @import { OriginStats } from "./sidecar.js" */

const DOTS_PER_ROW = 32;
const DOT_ROWS = 4;
const WAVE = "M0 4q10-6 20 0t20 0 20 0 20 0 20 0 20 0 20 0 20 0V8H0z";

/**
 * Layers rise from the floor, each behind the one before.
 * @param {OriginStats} stats
 */
export function tank({ connected, free, running, queued, borrowed, lent, limits, peak }) {
  // Where requests have shared connections, slots are streams and not sockets.
  const multiplexed = peak.running > peak.sockets;
  const slots = multiplexed ? limits.in_flight : Math.min(limits.in_flight, limits.connections + limits.borrow);
  // The stats count a request that runs on another origin's slot as queued.
  const onLoan = Math.max(0, Math.min(connected - free - running, borrowed, queued));
  const used = running + onLoan;
  const own = multiplexed ? used : Math.min(running, limits.connections);

  /** @param {number} level */
  const height = (level) => ({ "--level": Math.min(1, level / Math.max(1, slots)) });
  const dots = Array.from({ length: Math.min(queued - onLoan, DOTS_PER_ROW * DOT_ROWS) }, (_, index) => {
    const [row, column] = [Math.floor(index / DOTS_PER_ROW), index % DOTS_PER_ROW];
    return `M${4 + column * 8} ${28 - row * 8}h0`;
  });
  const gauges = { Running: running, Idle: free, Borrowed: borrowed, Queued: queued };

  return h("div.compartment", {},
    h("svg.queue", { viewBox: "0 0 256 32", "aria-hidden": "true" }, h("path", { d: dots.join("") })),
    h("div.tank", {},
      h("div.layer.idle", height(multiplexed ? used : used + free)),
      h("div.layer.lent", height(lent)),
      h("div.layer.borrowed", height(used)),
      h("div.layer.running", height(own),
        own > 0 && h("svg", { viewBox: "0 0 160 8", preserveAspectRatio: "none", "aria-hidden": "true" }, h("path", { d: WAVE })),
      ),
      !multiplexed && limits.connections < slots && h("div.own-limit", height(limits.connections)),
      h("div.marks"),
      h("p.level", {}, h("b", {}, count(used)), ` of ${counted(slots, "slot")}`),
    ),
    h("dl.counts", {},
      Object.entries(gauges).map(([label, value]) =>
        h(`div.${label.toLowerCase()}`, {}, h("dt", {}, label), h(value ? "dd" : "dd.zero", {}, count(value))),
      ),
    ),
  );
}
