// Requests to the Hub. @huggingface/hub never retries, hides a refusal's headers and takes only tokens that start
// with "hf_", so it is handed a fetch that sees to all three.
import { GainchainError, InputError } from "../support/errors.js";
import type { Job } from "../support/job.js";
import { deepestMessage, type HttpSession, IdleTimeoutError, withHttpSession } from "../support/network/http.js";
import { proxyAdvice } from "../support/network/proxy.js";
import { isTransientStatus, TransientError, withRetries } from "../support/network/retry.js";
import { findToken, hubUrl, isOn, offlineVariable } from "./environment.js";
import { type Asking, errorFor, failedTo, tokenAdvice } from "./refusal.js";

const RETRIES = 4;

export interface Connection extends HttpSession {
  hubUrl: string;
  asking: Asking;
  /** Says that this try got further than any before it. */
  gained: () => void;
}

interface Manner<Result> {
  purpose?: Asking["purpose"];
  isWorthRetrying?: (error: TransientError) => boolean;
  /** Runs after each try, with no time-out. If it throws, the try has failed. */
  check?: (result: Result) => Promise<void>;
}

export function isOffline(): boolean {
  return offlineVariable() !== undefined;
}

// Loaded on use: it is large, and a resumed run seldom needs it.
export const library = (): Promise<typeof import("@huggingface/hub")> => import("@huggingface/hub");

function hubFetch(send: typeof fetch, asking: Asking): typeof fetch {
  const { token } = asking;
  return async (url, init) => {
    // The Hub's replies name other hosts too, and fetch drops the header when it is redirected to one.
    const isHub = new URL(String(url)).origin === new URL(asking.hubUrl).origin;
    const headers = new Headers(init?.headers);
    // A PUT goes to a signed address, and Xet's requests bring a token of their own.
    const needsToken = isHub && init?.method !== "PUT" && !headers.has("authorization");
    // The Hub refuses an expired token even for a public repository.
    if (needsToken && token && !token.hasExpired) headers.set("authorization", `Bearer ${token.value}`);
    const response = await send(url, { ...init, headers: [...headers] });
    // Xet looks up whether it has a chunk, and the library takes any refusal for a no.
    if (response.ok || String(url).includes("/v1/chunks/")) return response;
    throw await errorFor(response, asking);
  };
}

function sorted(error: unknown, asking: Asking): unknown {
  const failed = failedTo(asking);
  if (error instanceof IdleTimeoutError) return new TransientError(`${failed}: ${error.message}`, "silence");
  // Our own errors and the file system's are not the network's fault, which fetch always wraps.
  if (error instanceof GainchainError || (error instanceof Error && "syscall" in error)) return error;
  const cause = deepestMessage(error).replace(/\.$/, "");
  // LFS refuses a file within a reply that is otherwise good, so that error is the library's.
  const status = (error as { statusCode?: number } | undefined)?.statusCode;
  if (status && !isTransientStatus(status)) return new GainchainError(`${failed}: ${cause}.`);
  return new TransientError(`${failed}: ${cause}.${proxyAdvice(asking.hubUrl)}`, "connection");
}

/** Runs a request, again after faults that may pass. `what` names the repository or file in messages. */
export async function askHub<Result>(
  what: string,
  job: Job,
  request: (connection: Connection) => Promise<Result>,
  { purpose = "get", isWorthRetrying, check }: Manner<Result> = {},
): Promise<Result> {
  const token = purpose === "get" && isOn("HF_HUB_DISABLE_IMPLICIT_TOKEN") ? undefined : await findToken();
  if (purpose === "upload" && (!token || token.hasExpired)) {
    throw new InputError(`Uploading needs a token with write access. ${tokenAdvice(token)}`);
  }
  const asking = { hubUrl: hubUrl(), what, purpose, token };
  async function attempt(gained: () => void): Promise<Result> {
    try {
      const result = await withHttpSession(asking.hubUrl, "download", job, (line) =>
        request({ ...line, fetch: hubFetch(line.fetch, asking), hubUrl: asking.hubUrl, asking, gained }),
      );
      await check?.(result);
      return result;
    } catch (error) {
      throw sorted(error, asking);
    }
  }
  return withRetries(job, RETRIES, attempt, isWorthRetrying);
}
