// The fetch behind every request. Node's own ignores proxies, and gives up on any reply after five minutes.
import type { Dispatcher } from "undici";
import { GainchainError, messageOf } from "../errors.js";
import { type Job, throwIfStopped } from "../job.js";
import { TIMEOUT_ADVICE, timeoutSeconds, type WaitKind } from "../limits.js";
import { proxySettings } from "./proxy.js";

const PIECE_BYTES = 2 ** 16;

export interface HttpSession {
  fetch: typeof fetch;
  /** Aborts at a stop or a time-out, and when the work has ended. */
  signal: AbortSignal;
  /** Resets the idle timer. Bytes sent or received do so by themselves; call this for other work, such as hashing. */
  progressed: () => void;
}

export class IdleTimeoutError extends GainchainError {}

/** The connection pool of the last successful session, so that many small files share their connections. */
let idlePool: { route: string; agent: Dispatcher } | undefined;

/** The socket takes each piece only once it has room, so small pieces reveal an upload's progress. */
async function* inPieces(body: AsyncIterable<Uint8Array>, progressed: () => void): AsyncGenerator<Uint8Array> {
  for await (const chunk of body) {
    for (let start = 0; start < chunk.length; start += PIECE_BYTES) {
      yield chunk.subarray(start, start + PIECE_BYTES);
      progressed();
    }
  }
}

/** Replaces undici's per-request time-outs with the session's one idle timer. */
function reportingProgress(progressed: () => void): Dispatcher.DispatcherComposeInterceptor {
  return (dispatch) => (request, handler) => {
    const body = request.body && inPieces(request.body as AsyncIterable<Uint8Array>, progressed);
    return dispatch(
      // undici takes any async iterable as a body, though its types leave that out.
      { ...request, body: body as typeof request.body, headersTimeout: 0, bodyTimeout: 0 },
      {
        onRequestStart: (...args) => handler.onRequestStart?.(...args),
        onResponseStart(...args) {
          progressed();
          handler.onResponseStart?.(...args);
        },
        onResponseData(...args) {
          progressed();
          handler.onResponseData?.(...args);
        },
        onResponseEnd: (...args) => handler.onResponseEnd?.(...args),
        onResponseError: (...args) => handler.onResponseError?.(...args),
      },
    );
  };
}

/**
 * Runs `work`, whose requests end at the job's stop, or once none of them has made progress for the kind's time-out.
 * So a request may wait in a server's queue for as long as the server is answering the others.
 */
export async function withHttpSession<Result>(
  server: string,
  kind: WaitKind,
  job: Job,
  work: (session: HttpSession) => Promise<Result>,
): Promise<Result> {
  const seconds = timeoutSeconds(kind);
  const proxies = proxySettings(server);
  const undici = await import("undici");
  const route = JSON.stringify(proxies);
  // Proxies often tunnel to port 443 alone, so plain HTTP is handed to them as it is.
  const agent =
    idlePool?.route === route ? idlePool.agent : new undici.EnvHttpProxyAgent({ ...proxies, proxyTunnel: false });
  if (idlePool?.agent === agent) idlePool = undefined;

  const ended = new AbortController();
  const signal = AbortSignal.any([job.signal, ended.signal]);
  const timeout = new IdleTimeoutError(
    `nothing was sent or received for ${seconds} second${seconds === 1 ? "" : "s"}. ${TIMEOUT_ADVICE}`,
  );
  const idleTimer = setTimeout(() => ended.abort(timeout), seconds * 1000);
  const progressed = (): void => void (signal.aborted || idleTimer.refresh());
  const dispatcher = agent.compose(reportingProgress(progressed));
  const send = (url: string | URL, init: RequestInit = {}): Promise<unknown> =>
    undici.fetch(url, {
      ...(init as Parameters<typeof undici.fetch>[1]),
      // In case of a redirect, fetch keeps a copy of all that it sends, and a file may not fit in memory.
      ...(init.body instanceof Blob && { redirect: "error" }),
      dispatcher,
      signal: AbortSignal.any([signal, ...(init.signal ? [init.signal] : [])]),
    });
  try {
    const result = await work({ fetch: send as typeof fetch, signal, progressed });
    void idlePool?.agent.destroy();
    idlePool = { route, agent };
    return result;
  } catch (error) {
    // A connection that is still being made would outlive its request, and keep the process alive.
    void agent.destroy();
    throwIfStopped(job);
    throw ended.signal.aborted ? timeout : error;
  } finally {
    clearTimeout(idleTimer);
    ended.abort();
  }
}

/** fetch says only "fetch failed", and keeps the reason further down. */
export function deepestMessage(error: unknown): string {
  const inner = error instanceof AggregateError ? error.errors[0] : error instanceof Error && error.cause;
  return inner ? deepestMessage(inner) : messageOf(error);
}
