// @huggingface/hub reads none of the Hub's environment variables and never retries, so both are done here.
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import pRetry from "p-retry";
import { codeOf, GainchainError, InputError, messageOf } from "../support/errors.js";
import { type Job, throwIfStopped } from "../support/job.js";
import { userCacheFolder } from "../support/places.js";

const RETRIES = 4;

export interface Connection {
  hubUrl: string;
  fetch: typeof fetch;
  accessToken?: string;
}

export class HubUnreachableError extends GainchainError {}

function hubHome(): string {
  return process.env.HF_HOME || join(userCacheFolder(), "huggingface");
}

export function hubCacheFolder(): string {
  return process.env.HF_HUB_CACHE || process.env.HUGGINGFACE_HUB_CACHE || join(hubHome(), "hub");
}

export function isOffline(): boolean {
  return /^(1|true|yes|on)$/i.test(process.env.HF_HUB_OFFLINE ?? "");
}

async function connect(job: Job): Promise<Connection> {
  const token = (process.env.HF_TOKEN || (await readFile(join(hubHome(), "token"), "utf8").catch(() => ""))).trim();
  if (token && !token.startsWith("hf_")) throw new InputError('HF_TOKEN must start with "hf_". Correct or unset it.');
  return {
    hubUrl: (process.env.HF_ENDPOINT || "https://huggingface.co").replace(/\/+$/, ""),
    fetch: (url, init) => fetch(url, { ...init, signal: job.signal }),
    ...(token && { accessToken: token }),
  };
}

/** Runs a request, again after faults that may pass. `what` names the repository or file in messages. */
export async function askHub<Result>(
  what: string,
  job: Job,
  request: (connection: Connection) => Promise<Result>,
  retries = RETRIES,
): Promise<Result> {
  const connection = await connect(job);
  const attempt = (): Promise<Result> =>
    request(connection).catch((error) => {
      // Our own errors and the file system's are not the network's fault.
      if (error instanceof GainchainError || ["ENOSPC", "EDQUOT", "EACCES", "EROFS"].includes(codeOf(error) ?? "")) {
        throw error;
      }
      if ([401, 403, 404].includes(error?.statusCode)) {
        throw new InputError(
          `${connection.hubUrl} answered ${error.statusCode} for ${what}. ` +
            "Check the name; a private or gated repository needs HF_TOKEN, with write access to upload.",
        );
      }
      const cause = messageOf(error?.cause ?? error);
      throw new HubUnreachableError(`Couldn't get ${what} from ${connection.hubUrl}: ${cause}.`);
    });
  return pRetry(attempt, {
    retries,
    minTimeout: 500,
    signal: job.signal,
    shouldRetry: ({ error }) => {
      if (!(error instanceof HubUnreachableError) || job.signal.aborted) return false;
      job.emit({ type: "warning", message: `${error.message} Trying again.` });
      return true;
    },
  }).finally(() => throwIfStopped(job));
}
