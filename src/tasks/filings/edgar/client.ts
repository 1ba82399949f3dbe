// Requests to EDGAR, within the SEC's rules of fair access.

import { setTimeout as sleep } from "node:timers/promises";
import { deburr } from "es-toolkit";
import { GainchainError, InputError } from "../../../support/errors.js";
import { type Job, throwIfStopped } from "../../../support/job.js";
import { deepestMessage, IdleTimeoutError, withHttpSession } from "../../../support/network/http.js";
import { proxyAdvice } from "../../../support/network/proxy.js";
import { isTransientStatus, retryAfterSeconds, TransientError, withRetries } from "../../../support/network/retry.js";
import { shown } from "../../../support/words.js";

/** Eight requests a second, where the SEC allows ten. */
const SPACING_MS = 125;
/** The SEC lifts a block once an address has been quiet for ten minutes. */
const BACK_OFF_SECONDS = [2, 30, 610];
const RETRIES = 4;

export const TICKERS_PATH = "/files/company_tickers.json";

export function userAgentOf(contact: string | undefined): string {
  const how = 'Give --contact "Your Name you@example.org", or set GAINCHAIN_EDGAR_CONTACT.';
  if (!contact?.trim()) throw new InputError(`The SEC asks every program to name its user. ${how}`);
  // A header holds only ASCII.
  const agent = deburr(contact)
    .replace(/[^!-~]+/g, " ")
    .trim();
  if (/\S@[^\s@]+\.\w/.test(agent)) return agent;
  throw new InputError(`The contact ${shown(contact)} has no email address, which the SEC requires. ${how}`);
}

export class EdgarClient {
  private readonly mirror = process.env.GAINCHAIN_EDGAR_URL?.replace(/\/+$/, "");
  private sentAt = -Infinity;

  constructor(
    private readonly userAgent: string,
    private readonly job: Job,
  ) {
    if (this.mirror && !(/^https?:/.test(this.mirror) && URL.canParse(this.mirror)))
      throw new InputError("GAINCHAIN_EDGAR_URL isn't an address. Write it as http://HOST:PORT, or unset it.");
  }

  /** Whether EDGAR answers a request for another file, at the first try. */
  async isAnswering(): Promise<boolean> {
    try {
      await this.get("www", TICKERS_PATH, (reply) => reply.arrayBuffer(), 0);
      return true;
    } catch {
      throwIfStopped(this.job);
      return false;
    }
  }

  /** Undefined on a 404. `read` runs again if the connection breaks during the body. */
  get<Result>(
    host: "www" | "data",
    path: string,
    read: (reply: Response) => Promise<Result>,
    retries = RETRIES,
  ): Promise<Result | undefined> {
    const url = (this.mirror || `https://${host}.sec.gov`) + path;
    let refusals = 0;
    const ask = async (send: typeof fetch): Promise<Result | undefined> => {
      await sleep(Math.max(0, this.sentAt + SPACING_MS - performance.now()));
      this.sentAt = performance.now();
      const reply = await send(url, { headers: { "user-agent": this.userAgent } });
      if (reply.ok) return read(reply);
      const { status, headers } = reply;
      const page = await reply.text();
      if (status === 404) return undefined;
      const answered = `EDGAR answered ${status} for ${url}.`;
      // This XML comes from the storage behind sec.gov, and is about one file. A block is an HTML page.
      const isBlock = (status === 403 || status === 429) && !page.includes("<Code>AccessDenied</Code>");
      if (!isBlock)
        throw isTransientStatus(status)
          ? new TransientError(answered, "answer", retryAfterSeconds(status, headers))
          : new GainchainError(answered);
      const why = /undeclared/i.test(page)
        ? `It didn't accept the contact ${shown(this.userAgent)}, or this address has sent too many requests.`
        : "This address may have sent too many requests, perhaps from other programs.";
      const wait = BACK_OFF_SECONDS[refusals++] ?? BACK_OFF_SECONDS.at(-1);
      throw new TransientError(`${answered} ${why}`, "answer", retryAfterSeconds(status, headers), wait);
    };
    return withRetries(this.job, retries, () =>
      withHttpSession(url, "download", this.job, (session) => ask(session.fetch)).catch((error) => {
        if (error instanceof IdleTimeoutError)
          throw new TransientError(`Can't get ${url}: ${error.message}`, "silence");
        // An error with `syscall` is the file system's, since fetch wraps every network error.
        if (error instanceof GainchainError || "syscall" in error) throw error;
        throw new TransientError(`Can't get ${url}: ${deepestMessage(error)}.${proxyAdvice(url)}`, "connection");
      }),
    );
  }
}
