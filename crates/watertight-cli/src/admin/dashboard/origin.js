// What successive snapshots say about one origin: its recent history and its state.

import { count, duration } from "./text.js";

/**
 * @typedef {{ count: number, sum_seconds: number, buckets: [number, number][] }} Histogram
 * @typedef {{
 *   name: string | null,
 *   limits: Record<"connections" | "reserved" | "borrow" | "in_flight" | "queue", number>,
 *   peak: Record<"sockets" | "running", number>,
 *   counters: Record<"requests" | "responses" | "server_errors" | "cancelled", number>
 *     & Record<"failures" | "refusals", Record<string, number>>,
 *   throttled: boolean,
 *   breaker: "closed" | "open" | "half_open" | null,
 *   oldest_running_seconds: number | null,
 *   queue_wait: Histogram,
 *   latency: Histogram,
 * } & Record<Gauge, number>} OriginStats
 * @typedef {"connected" | "free" | "running" | "queued" | "size" | "borrowed" | "lent" | "unread"} Gauge
 * @typedef {Record<"at" | "answers" | "errors" | "waits" | "waited" | "timed" | "took", number>} Totals
 * @typedef {Record<"at" | "answers" | "errors" | "wait" | "latency", number>} Trend
 * @typedef {keyof typeof STATES} State
 */

/** How much history is kept, in seconds. */
export const HISTORY = 300;

/** The seconds over which current figures are averaged. */
export const RECENT = 5;

/** From the worst to the least interesting. */
export const STATES = {
  stalled: { label: "Stalled", rank: 0, alarm: true },
  open: { label: "Breaker open", rank: 1, alarm: true },
  failing: { label: "Failing", rank: 2, alarm: true },
  probing: { label: "Probing", rank: 3, alarm: false },
  queueing: { label: "Queueing", rank: 4, alarm: false },
  throttled: { label: "Throttled", rank: 5, alarm: false },
  healthy: { label: "Healthy", rank: 6, alarm: false },
  idle: { label: "Idle", rank: 7, alarm: false },
};

export class Origin {
  /** @type {Totals[]} At most one a second, and at most `HISTORY` old. */
  #history = [];
  /** @type {Totals} */
  #latest;
  /** Requests that have had no response head. An event stream, however long, is not one. */
  #unanswered;
  /** Since when requests have waited with no answer to any of them. */
  #silentSince;
  /** The kind of the latest error. */
  #lastError = "";
  /** @type {State} */
  state = "idle";
  reason = "";

  /**
   * @param {string} url
   * @param {OriginStats} stats
   * @param {number} now In seconds.
   */
  constructor(url, stats, now) {
    this.url = url;
    this.stats = stats;
    this.#latest = totals(stats, now);
    this.#history.push(this.#latest);
    this.#unanswered = Math.max(0, Math.min(stats.size, balance(stats)));
    this.#silentSince = now - (stats.oldest_running_seconds ?? 0);
    // One snapshot cannot tell a stall from a long download among quick answers.
    [this.state, this.reason] = this.#judge(0);
  }

  /**
   * @param {OriginStats} stats
   * @param {number} now
   */
  update(stats, now) {
    const before = errorsByKind(this.stats);
    const risen = Object.entries(errorsByKind(stats)).find(([kind, n]) => n > (before[kind] ?? 0));
    this.#lastError = risen?.[0] ?? this.#lastError;

    this.#unanswered = Math.max(0, Math.min(stats.size, this.#unanswered + balance(stats) - balance(this.stats)));
    const waiting = stats.throttled ? this.#unanswered > stats.queued : this.#unanswered + stats.queued > 0;
    if (!waiting || stats.counters.responses > this.#latest.answers) this.#silentSince = now;

    this.stats = stats;
    this.#latest = totals(stats, now);
    if (now - this.#history[this.#history.length - 1].at >= 1) this.#history.push(this.#latest);
    while (now - this.#history[0].at > HISTORY) this.#history.shift();
    [this.state, this.reason] = this.#judge(now - this.#silentSince);
  }

  get title() {
    return this.stats.name ?? this.url.replace(/^https?:\/\//, "");
  }

  /** Whether requests have shared connections, so that slots are streams and not sockets. */
  get multiplexed() {
    return this.stats.peak.running > this.stats.peak.sockets;
  }

  get slots() {
    const { connections, borrow, in_flight } = this.stats.limits;
    return this.multiplexed ? in_flight : Math.min(in_flight, connections + borrow);
  }

  /** Requests that run on another origin's slots. The stats count them as queued. */
  get onLoan() {
    const { connected, free, running, borrowed, queued } = this.stats;
    return Math.max(0, Math.min(connected - free - running, borrowed, queued));
  }

  /** Slots with a request on them. */
  get used() {
    return this.stats.running + this.onLoan;
  }

  /** Queued requests that are not on a loan. */
  get waiting() {
    return this.stats.queued - this.onLoan;
  }

  /** Rates and means over the last `RECENT` seconds. */
  get recent() {
    const start = this.#history.findLast(({ at }) => this.#latest.at - at >= RECENT);
    return between(start ?? this.#history[0], this.#latest);
  }

  /** Rates and means through the history, each over two steps to smooth it. */
  get trends() {
    return this.#history.slice(1).map((end, index) => between(this.#history[Math.max(0, index - 1)], end));
  }

  /**
   * @param {number} silence Seconds for which requests have waited with no answer.
   * @returns {[State, string]}
   */
  #judge(silence) {
    const { breaker, queued, size, throttled, unread, running, latency } = this.stats;
    const { answers, errors } = this.recent;
    const { waiting, onLoan } = this;
    if (breaker === "open") return ["open", "Refusing calls while it cools down"];
    if (breaker === "half_open") return ["probing", "One call will test the origin"];
    if (queued > 0 && unread > 0 && unread === running) return ["queueing", "Unread responses hold the slots"];
    if (silence >= Math.max(1, 2 * median(latency))) return ["stalled", `No answer for ${duration(silence)}`];
    if (errors > answers / 10) return ["failing", `Latest error: ${this.#lastError}`];
    if (waiting > 0 && throttled) return ["throttled", `${count(waiting)} held back by a rate`];
    if (waiting > 0) return ["queueing", `${count(waiting)} waiting for a slot`];
    if (onLoan > 0) return ["healthy", `${count(onLoan)} queued, and served by loans`];
    if (size > 0 || answers > 0) return ["healthy", "No call is waiting for a slot"];
    return ["idle", "No calls just now"];
  }
}

/**
 * Arrivals less answers and other endings. A response that fails or is dropped after its head is
 * taken off twice, so only the change in this is of use.
 * @param {OriginStats} stats
 */
function balance({ counters }) {
  const { requests, responses, cancelled, failures, refusals } = counters;
  return requests - responses - cancelled - sum(failures) - sum(refusals);
}

/**
 * @param {OriginStats} stats
 * @returns {Record<string, number>}
 */
function errorsByKind({ counters }) {
  return { ...counters.failures, "status 5xx": counters.server_errors, ...counters.refusals };
}

/**
 * @param {OriginStats} stats
 * @param {number} at
 * @returns {Totals}
 */
function totals(stats, at) {
  return {
    at,
    answers: stats.counters.responses,
    errors: sum(errorsByKind(stats)),
    waits: stats.queue_wait.count,
    waited: stats.queue_wait.sum_seconds,
    timed: stats.latency.count,
    took: stats.latency.sum_seconds,
  };
}

/**
 * A mean of nothing is NaN.
 * @param {Totals} start
 * @param {Totals} end
 * @returns {Trend}
 */
function between(start, end) {
  const seconds = end.at - start.at || 1;
  return {
    at: end.at,
    answers: (end.answers - start.answers) / seconds,
    errors: (end.errors - start.errors) / seconds,
    wait: (end.waited - start.waited) / (end.waits - start.waits),
    latency: (end.took - start.took) / (end.timed - start.timed),
  };
}

/**
 * The upper bound of the bucket that holds the median; 0 if nothing was counted.
 * @param {Histogram} histogram
 */
function median({ count, buckets }) {
  if (count === 0) return 0;
  let seen = 0;
  const bucket = buckets.find(([, n]) => (seen += n) >= count / 2);
  return (bucket ?? buckets[buckets.length - 1])[0];
}

/** @param {Record<string, number>} counts */
const sum = (counts) => Object.values(counts).reduce((a, b) => a + b, 0);
