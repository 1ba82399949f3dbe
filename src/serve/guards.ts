// Who may ask, and how much.

import { createHash, timingSafeEqual } from "node:crypto";
import { BlockList, isIP } from "node:net";
import type { MiddlewareHandler } from "hono";
import { bodyLimit } from "hono/body-limit";
import { bytes, count } from "../support/words.js";
import { RequestError } from "./errors.js";
import { KEY_VARIABLE } from "./settings.js";

const LOOPBACK = new BlockList();
LOOPBACK.addSubnet("127.0.0.0", 8);
LOOPBACK.addAddress("::1", "ipv6");

export function isLoopback(host: string): boolean {
  const address = host.replace(/^\[(.*)\]$/, "$1");
  return isIP(address) ? LOOPBACK.check(address, isIP(address) === 6 ? "ipv6" : "ipv4") : address === "localhost";
}

/** Hashes, since they are of one length and so can be compared in constant time. */
function isSame(sent: string, key: string): boolean {
  const hash = (text: string): Buffer => createHash("sha256").update(text).digest();
  return timingSafeEqual(hash(sent), hash(key));
}

/** `keyless` are the paths that need no key. */
export function checkCaller(key: string | undefined, keyless: string[] = []): MiddlewareHandler {
  return async ({ req }, next) => {
    const url = new URL(req.url);
    const origin = req.header("origin");
    const site = req.header("sec-fetch-site");
    if ((origin !== undefined && origin !== url.origin) || site === "cross-site" || site === "same-site")
      throw new RequestError(403, "forbidden_origin", "Requests from a web page of another origin are refused.");
    // A page can have its own name resolve to this machine, and would then be of the same origin.
    if (!key && !isLoopback(url.hostname)) {
      const message = `Without ${KEY_VARIABLE}, this server answers only at localhost or a loopback address.`;
      throw new RequestError(403, "forbidden_host", message);
    }
    const [, sent = ""] = req.header("authorization")?.match(/^Bearer +(.*)$/i) ?? [];
    if (key && !keyless.includes(req.path) && !isSame(sent, key))
      throw new RequestError(
        401,
        "invalid_api_key",
        `The API key is missing or wrong. It is the server's ${KEY_VARIABLE}.`,
      );
    await next();
  };
}

export function limitBody(maxSize: number): MiddlewareHandler {
  return bodyLimit({
    maxSize,
    onError() {
      throw new RequestError(
        413,
        "request_too_large",
        `A request may have ${bytes(maxSize)} at most (limits.bodyBytes).`,
      );
    },
  });
}

/** Counts the requests that are being answered or waiting. */
export class Queue {
  private readonly held = new Set<Promise<unknown>>();

  constructor(private readonly most: number) {}

  get size(): number {
    return this.held.size;
  }

  async hold<Result>(work: () => Promise<Result>): Promise<Result> {
    if (this.held.size >= this.most) {
      const message = `The server is full, with ${count(this.most)} in its queue (limits.queue). Try again soon.`;
      throw new RequestError(429, "queue_full", message);
    }
    const result = work();
    this.held.add(result);
    return result.finally(() => this.held.delete(result));
  }

  async drained(): Promise<void> {
    await Promise.allSettled(this.held);
  }
}
