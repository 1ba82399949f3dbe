import { z } from "zod";
import { engineSettings } from "../engines/settings.js";

export const SERVE_DEFAULTS = { host: "127.0.0.1", port: 8000, learners: "learners" };
export const KEY_VARIABLE = "GAINCHAIN_API_KEY";

/** Undefined if the variable is unset or blank. */
export function apiKey(): string | undefined {
  return process.env[KEY_VARIABLE]?.trim() || undefined;
}

const most = (value: number, description: string) => z.int().positive().default(value).describe(description);

const limits = z.strictObject({
  bodyBytes: most(4_000_000, "Of one request."),
  schemaBytes: most(200_000, "Of a request's schema and tools together."),
  context: z.int().min(16).optional().describe("Tokens of a prompt and its reply. By default the model's context."),
  replyTokens: most(4096, "Of a reply that has neither a limit of its own nor a schema."),
  schemaReplyTokens: z
    .int()
    .positive()
    .optional()
    .describe("The same with a schema. By default all the context that is left."),
  stringTokens: most(512, "Of one string in a reply that keeps to a schema."),
  queue: most(256, "Requests that are being answered or waiting."),
  learners: most(1000, "Learners in the folder."),
  learnersInMemory: most(16, "Learners that stay in memory when they aren't busy."),
  statesInMemory: z
    .int()
    .min(1)
    .max(2)
    .optional()
    .describe("States on the device during a move. By default 2 if their weights take 60% of it at most, and else 1."),
  idleSeconds: z.number().positive().max(1e6).default(600).describe("After which an idle learner leaves memory."),
  keptReplies: most(1000, "A learner's latest replies, which can get feedback. As many responses can be continued."),
});

/** What `--set` changes. */
export const serverSettings = z.strictObject({
  learn: z.record(z.string(), z.unknown()).default({}).describe("The method's own settings, as in a phase."),
  temperature: z.number().min(0).max(2).default(1).describe("Of a request that gives none."),
  scorer: z.enum(["exact", "f1", "number"]).default("exact").describe("Compares a reply with its right answer."),
  followSeconds: z.number().positive().max(1e6).default(2).describe("Between two looks at a run that is followed."),
  limits: limits.prefault({}),
  engine: engineSettings.omit({ kind: true, processes: true, nodes: true, sharding: true }).prefault({}),
});

export type ServerSettings = z.output<typeof serverSettings>;
