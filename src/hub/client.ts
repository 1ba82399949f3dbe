// Requests to the Hub. @huggingface/hub never retries, hides an error response's headers and takes only tokens that
// start with "hf_", so it is handed a fetch that makes up for all three.
import { GainchainError, InputError } from "../support/errors.js";
import type { Job } from "../support/job.js";
import { deepestMessage, type HttpSession, IdleTimeoutError, withHttpSession } from "../support/network/http.js";
import { proxyAdvice } from "../support/network/proxy.js";
import { isTransientStatus, TransientError, withRetries } from "../support/network/retry.js";
import { findToken, hubUrl, isOn, offlineVariable } from "./environment.js";
import { errorFor, failedTo, type RequestContext, tokenAdvice } from "./refusal.js";

const RETRIES = 4;

export interface Connection extends HttpSession {
  hubUrl: string;
  context: RequestContext;
  /** Call when this attempt has got further than any before it. */
  resetRetries: () => void;
}

interface RequestOptions<Result> {
  purpose?: RequestContext["purpose"];
  isWorthRetrying?: (error: TransientError) => boolean;
  /** Runs after each attempt, with no time-out. If it throws, the attempt has failed. */
  check?: (result: Result) => Promise<void>;
}

export function isOffline(): boolean {
  return offlineVariable() !== undefined;
}

// Loaded on use: it is large, and a resumed run seldom needs it.
export const hubLibrary = (): Promise<typeof import("@huggingface/hub")> => import("@huggingface/hub");

function hubFetch(send: typeof fetch, context: RequestContext): typeof fetch {
  const { token } = context;
  return async (url, init) => {
    // The Hub's replies name other hosts too, and fetch drops the header when it is redirected to one.
    const isHub = new URL(String(url)).origin === new URL(context.hubUrl).origin;
    const headers = new Headers(init?.headers);
    // A PUT goes to a signed address, and Xet's requests bring a token of their own.
    const needsToken = isHub && init?.method !== "PUT" && !headers.has("authorization");
    // The Hub refuses an expired token even for a public repository.
    if (needsToken && token && !token.hasExpired) headers.set("authorization", `Bearer ${token.value}`);
    const response = await send(url, { ...init, headers: [...headers] });
    // Xet looks up whether it has a chunk, and the library takes any refusal for a no.
    if (response.ok || String(url).includes("/v1/chunks/")) return response;
    throw await errorFor(response, context);
  };
}

function classified(error: unknown, context: RequestContext): unknown {
  const failed = failedTo(context);
  if (error instanceof IdleTimeoutError) return new TransientError(`${failed}: ${error.message}`, "silence");
  // gainchain's errors and the file system's aren't network failures, which fetch always wraps.
  if (error instanceof GainchainError || (error instanceof Error && "syscall" in error)) return error;
  const cause = deepestMessage(error).replace(/\.$/, "");
  // LFS refuses a file within a reply that is otherwise good, so that error is the library's.
  const status = (error as { statusCode?: number } | undefined)?.statusCode;
  if (status && !isTransientStatus(status)) return new GainchainError(`${failed}: ${cause}.`);
  return new TransientError(`${failed}: ${cause}.${proxyAdvice(context.hubUrl)}`, "connection");
}

/** Runs a request, and retries it after transient errors. `what` names the repository or file in messages. */
export async function askHub<Result>(
  what: string,
  job: Job,
  request: (connection: Connection) => Promise<Result>,
  { purpose = "get", isWorthRetrying, check }: RequestOptions<Result> = {},
): Promise<Result> {
  const token = purpose === "get" && isOn("HF_HUB_DISABLE_IMPLICIT_TOKEN") ? undefined : await findToken();
  if (purpose === "upload" && (!token || token.hasExpired)) {
    throw new InputError(`Uploading needs a token with write access. ${tokenAdvice(token)}`);
  }
  const context = { hubUrl: hubUrl(), what, purpose, token };
  async function attempt(resetRetries: () => void): Promise<Result> {
    try {
      const result = await withHttpSession(context.hubUrl, "download", job, (session) =>
        request({ ...session, fetch: hubFetch(session.fetch, context), hubUrl: context.hubUrl, context, resetRetries }),
      );
      await check?.(result);
      return result;
    } catch (error) {
      throw classified(error, context);
    }
  }
  return withRetries(job, RETRIES, attempt, isWorthRetrying);
}
