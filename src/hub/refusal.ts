// Turns the Hub's error responses into errors that say what to do.
import { GainchainError, InputError } from "../support/errors.js";
import { isTransientStatus, retryAfterSeconds, TransientError } from "../support/network/retry.js";
import { cell } from "../support/words.js";
import type { Token } from "./environment.js";

/** The answer to creating a repository that exists. */
export const CONFLICT = 409;

export interface RequestContext {
  hubUrl: string;
  /** The repository, or the file in it, as OWNER/NAME[/PATH]. */
  what: string;
  purpose: "get" | "upload";
  token: Token | undefined;
}

export class HubRefusal extends InputError {
  constructor(
    message: string,
    readonly status: number,
  ) {
    super(message);
  }
}

export function failedTo({ hubUrl, what, purpose }: RequestContext): string {
  return purpose === "get" ? `Couldn't get ${what} from ${hubUrl}` : `Couldn't upload ${what} to ${hubUrl}`;
}

export function tokenAdvice(token: Token | undefined): string {
  if (!token) return 'No token was sent: put one in HF_TOKEN, or run "hf auth login".';
  return token.hasExpired
    ? `The login in ${token.source} has expired: run "hf auth login", or put a token in HF_TOKEN.`
    : `The token that was sent is the one in ${token.source}.`;
}

export function gatedMessage({ hubUrl, what, token }: RequestContext): string {
  const name = what.split("/").slice(0, 2).join("/");
  return (
    `${name} is gated. Accept its licence on its page at ${hubUrl}, and use a token of that account that may read ` +
    `gated repositories. ${tokenAdvice(token)}`
  );
}

async function reasonIn(response: Response): Promise<string> {
  const body = (await response.json().catch(() => null)) as { error?: unknown } | null;
  return response.headers.get("x-error-message") ?? (typeof body?.error === "string" ? body.error : "");
}

export async function errorFor(response: Response, context: RequestContext): Promise<GainchainError> {
  const { status, headers } = response;
  const { token } = context;
  const code = headers.get("x-error-code");
  const reason = await reasonIn(response);
  const detail = cell(token ? reason.replaceAll(token.value, "[token]") : reason, 300).replace(/\.$/, "");
  const { origin } = new URL(response.url);
  const isHub = origin === new URL(context.hubUrl).origin;
  const answered = `${failedTo(context)}: ${isHub ? "it" : origin} answered ${status}${detail && ` (${detail})`}.`;
  // Large files are kept on other hosts, which never see the token, and whose addresses expire.
  if (isTransientStatus(status) || !(isHub || code))
    return new TransientError(answered, "answer", retryAfterSeconds(status, headers));
  if (code === "GatedRepo") return new HubRefusal(gatedMessage(context), status);
  if (code === "RevisionNotFound") return new HubRefusal(`${answered} Check the revision after the "@".`, status);
  if (code === "EntryNotFound" || status === CONFLICT) return new HubRefusal(answered, status);
  if (![401, 403, 404].includes(status)) return new GainchainError(answered);
  const need =
    context.purpose === "upload"
      ? "The token needs write access to the repository, or if that doesn't exist, the right to create it."
      : "Check the name. A private or gated repository needs a valid token with access to it.";
  return new HubRefusal(`${answered} ${need} ${tokenAdvice(token)}`, status);
}
