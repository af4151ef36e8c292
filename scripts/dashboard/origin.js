// A loopback origin whose behaviour a scenario can change.

import { once } from "node:events";
import { createServer } from "node:http";

/**
 * @import { IncomingMessage, Server, ServerResponse } from "node:http"
 * @typedef {(response: ServerResponse, request: IncomingMessage) => void} Behaviour
 */

/** @type {(status: number, headers?: Record<string, string>) => Behaviour} */
export const answers = (status, headers) => (response) => response.writeHead(status, headers).end("an answer");

/** @type {(ms: number) => Behaviour} */
export const takes = (ms) => (response) => setTimeout(() => response.end("an answer"), ms);

/** @type {Behaviour} */
export const hangs = () => {};

/** @type {Behaviour} */
export const stopsInMidBody = (response) => response.write("the start of ");

/** @type {(path: string, there: Behaviour, elsewhere?: Behaviour) => Behaviour} */
export const at = (path, there, elsewhere = answers(200)) => (response, request) =>
  (request.url === path ? there : elsewhere)(response, request);

export class Origin {
  url = "";
  requests = 0;
  /** @type {Set<ServerResponse>} */
  open = new Set();

  /** @param {Behaviour} behaviour */
  constructor(behaviour) {
    this.behaviour = behaviour;
  }

  /**
   * @param {Behaviour} [behaviour]
   * @param {Server} [server]
   */
  static async start(behaviour = answers(200), server = createServer()) {
    const origin = new Origin(behaviour);
    // A connection that the origin closes just as a request is sent would be a fault that no scenario asked for.
    server.keepAliveTimeout = 0;
    server.on("request", (request, response) => {
      origin.requests++;
      origin.open.add(response.on("close", () => origin.open.delete(response)));
      origin.behaviour(response, request);
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
    origin.url = `${"setSecureContext" in server ? "https" : "http"}://127.0.0.1:${port}`;
    return origin;
  }

  /** Finishes every answer that is held, and answers at once from now on. */
  recover() {
    this.behaviour = answers(200);
    for (const response of this.open) response.end("an answer");
  }
}
