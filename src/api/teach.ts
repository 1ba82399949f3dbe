// Sends a file of logged feedback to a server's learner, in order.

import { pick } from "es-toolkit";
import { z } from "zod";
import { feedbackRequest } from "../serve/learners/feedback.js";
import { LEARNER_HEADER } from "../serve/learners/routes.js";
import { apiKey, SERVE_DEFAULTS } from "../serve/settings.js";
import { GainchainError, InputError, messageOf } from "../support/errors.js";
import { textLines } from "../support/files/text-files.js";
import { type Events, eventsOf, type Job, type JobOptions, meter, throwIfStopped } from "../support/job.js";
import { briefly, shown } from "../support/words.js";

const DEFAULT_URL = `http://${SERVE_DEFAULTS.host}:${SERVE_DEFAULTS.port}/v1`;
const FIELDS = Object.keys(feedbackRequest.shape);
/** These are about one row. Any other refusal would meet every row. */
const ROW_FAULTS = [
  ...["invalid_value", "invalid_json", "unusable_feedback"],
  ...["context_length_exceeded", "request_too_large", "not_finite"],
];

export interface TeachOptions extends JobOptions {
  learner: string;
  /** As the server prints it. */
  url?: string;
}

export interface Taught {
  learned: number;
  /** Rows that the learner has had before. */
  repeated: number;
  /** Rows that it has had, and that were taken back since. They stay out. */
  takenBack: number;
  refused: { line: number; reason: string }[];
}

const serverReply = z.union([
  z.object({ repeated: z.boolean() }),
  z.object({ error: z.object({ code: z.string(), message: z.string() }) }),
]);

function rowOf(text: string): Record<string, unknown> | string {
  try {
    const row = JSON.parse(text);
    return row?.messages ? row : "It has no messages.";
  } catch (error) {
    return `It isn't valid JSON: ${messageOf(error)}.`;
  }
}

async function send(url: string, learner: string, feedback: object, job: Job): Promise<z.output<typeof serverReply>> {
  const key = apiKey();
  const response = await fetch(`${url.replace(/(\/v1)?\/*$/, "")}/v1/feedback`, {
    method: "POST",
    headers: {
      "content-type": "application/json",
      [LEARNER_HEADER]: encodeURIComponent(learner),
      ...(key && { authorization: `Bearer ${key}` }),
    },
    body: JSON.stringify(feedback),
    redirect: "error",
    signal: job.signal,
  }).catch((error) => {
    throwIfStopped(job);
    const cause = messageOf(error.cause ?? error);
    throw new GainchainError(
      `No server answers at ${url} (${cause}). Start one with serve --learn, or give --url. No row is learned twice when you run this again.`,
    );
  });
  const { data } = serverReply.safeParse(await response.json().catch(() => undefined));
  if (!data)
    throw new GainchainError(`${url} answered with status ${response.status}, and not as gainchain's server does.`);
  return data;
}

/** A bad row is named and passed over. */
export function teach(file: string, options: TeachOptions): Events<Taught> {
  return eventsOf<Taught>(options, async (job) => {
    const { learner, url = DEFAULT_URL } = options;
    if (!z.url({ protocol: /^https?$/ }).safeParse(url).success)
      throw new InputError(`--url is ${shown(url)}, but must be an address such as ${DEFAULT_URL}.`);
    // Read to the end first, so that a file that is cut short or in another encoding teaches nothing.
    let total = 0;
    for await (const { text } of textLines(file)) {
      if (total++ === 0 && text.trimStart().startsWith("["))
        throw new InputError(`${file} is a JSON array. Write each row on a line of its own, as jq -c '.[]' does.`);
    }
    if (total === 0) throw new InputError(`${file} has no rows.`);

    const taught: Taught = { learned: 0, repeated: 0, takenBack: 0, refused: [] };
    const ignored = new Set<string>();
    function refuse(line: number, reason: string): void {
      taught.refused.push({ line, reason });
      job.emit({ type: "warning", message: `${file}, line ${line}: ${reason}` });
    }
    async function teachRow(text: string, line: number): Promise<void> {
      const row = rowOf(text);
      if (typeof row === "string") return refuse(line, row);
      for (const field of Object.keys(row)) if (!FIELDS.includes(field)) ignored.add(field);
      const reply = await send(url, learner, pick(row, FIELDS), job);
      if (!("error" in reply)) taught[reply.repeated ? "repeated" : "learned"]++;
      else if (reply.error.code === "feedback_taken_back") taught.takenBack++;
      else if (ROW_FAULTS.includes(reply.error.code)) refuse(line, reply.error.message);
      else throw new GainchainError(`The server refused line ${line}: ${reply.error.message}`);
    }

    const report = meter(job, `Teaching ${learner}`, "rows", total);
    let done = 0;
    for await (const { text, line } of textLines(file)) {
      await teachRow(text, line);
      report(++done);
    }
    if (ignored.size > 0) job.emit({ type: "info", message: `Fields that weren't used: ${briefly([...ignored])}` });
    return taught;
  });
}
