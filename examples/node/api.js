import { Agent, fetch } from "undici";

/**
 * A fetch for the origin with this `name`, on a keep-alive pool of its own.
 * @param {string} name
 * @param {number} connections Above the origin's own, so that the queue is the sidecar's.
 */
export function api(name, connections) {
  const base = `${process.env.WATERTIGHT_URL ?? "http://127.0.0.1:7480"}/${name}`;
  const dispatcher = new Agent({ connections });
  /** @type {(path: string, init?: import("undici").RequestInit) => ReturnType<typeof fetch>} */
  return (path, init) => fetch(base + path, { ...init, dispatcher });
}
