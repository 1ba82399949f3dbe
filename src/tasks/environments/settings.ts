import { omit } from "es-toolkit";
import { z } from "zod";
import { DEFAULT_BUDGET } from "../../core/episodes/environment.js";
import { endpointSettings } from "../../core/generate/endpoint-settings.js";

const count = z.int().min(1).max(100_000);
const eachSide = z.union([count, z.strictObject({ train: count, heldOut: count })], {
  error: "must be a whole number from 1, or { train: N, heldOut: N }",
});

export const mailSettings = z.strictObject({
  kind: z.literal("mail").describe("Chains of dependent tasks in gainchain's own mail app, in a browser."),
  lengths: z.array(z.int().min(1).max(10)).min(1).default([1, 3, 5, 10]).describe("The numbers of tasks in a chain."),
  chains: eachSide.default(30).describe("For each length and side, or `{ train: N, heldOut: N }`."),
});

export const webarenaSettings = z.strictObject({
  kind: z.literal("webarena-infinity").describe("An app of WebArena-Infinity, with its own tasks and verifiers."),
  checkout: z.string().min(1).describe("The folder of your checkout, which is only read."),
  app: z
    .string()
    .regex(/^\w[\w.-]*$/, "must be the name of a folder in apps/")
    .describe("A folder in its `apps/`."),
  suite: z
    .string()
    .regex(/^\w[\w.-]*$/)
    .default("real-tasks")
    .describe("The app's file of tasks, less `.json`."),
  difficulty: z.string().optional().describe("Only the tasks that are, for example, `easy`."),
  tasks: z.array(z.string()).min(1).optional().describe("Only those with these ids."),
  heldOut: z.number().gt(0).max(1).default(0.3).describe("The share of its tasks that is held out."),
  python: z
    .string()
    .min(1)
    .optional()
    .describe("One that has `requests`. By default the checkout's `.venv`, or python3."),
});

export const openenvSettings = z.strictObject({
  kind: z.literal("openenv").describe("A running OpenEnv server."),
  url: z
    .url({ protocol: /^(http|ws)s?$/, error: "must be an address such as http://127.0.0.1:8000" })
    .describe("Its address."),
  cases: eachSide.default(30).describe("Seeds to reset it with, for each side, or `{ train: N, heldOut: N }`."),
  instruction: z.string().optional().describe("Tells the model what the environment is for."),
  reset: z.record(z.string(), z.unknown()).default({}).describe("Sent with each reset, beside the seed."),
  revision: z
    .string()
    .optional()
    .describe("Any text. Change it when the server's code changes, and its episodes are played again."),
});

const builtInSettings = z.discriminatedUnion("kind", [mailSettings, webarenaSettings, openenvSettings]);

export type BuiltInSettings = z.output<typeof builtInSettings>;

const budget = (what: string, usual: number) =>
  `${what} By default the environment's own, or ${usual.toLocaleString("en")}.`;

const episodeSettings = z.strictObject({
  turns: z.int().positive().optional().describe(budget("Most replies in an episode.", DEFAULT_BUDGET.turns)),
  tokens: z
    .int()
    .positive()
    .optional()
    .describe(budget("Most tokens that the model writes in one.", DEFAULT_BUDGET.tokens)),
  seconds: z
    .number()
    .positive()
    .optional()
    .describe(budget("Its own steps, and its share of each batch.", DEFAULT_BUDGET.seconds)),
  replyTokens: z
    .int()
    .positive()
    .optional()
    .describe(
      "Of one reply. By default `evaluate.maxNewTokens` if that is changed, and else 32 for mail, 64 for webarena-infinity and 256.",
    ),
  historyTokens: z
    .int()
    .min(16)
    .optional()
    .describe("Of a prompt and its reply, memory aside. By default `data.maxTokens`."),
  success: z.number().optional().describe("The reward from which an episode has passed. By default 1."),
  parallel: z
    .int()
    .min(1)
    .max(256)
    .optional()
    .describe("Episodes that are open at once. By default 8, and 1 for openenv."),
  retries: z
    .int()
    .min(0)
    .optional()
    .describe("Of an episode whose environment fails. Then the run stops. By default 2."),
});

export const environmentKeys = {
  environment: z
    .union([
      z.string().regex(/\.[cm]?[jt]s$/, "must be the path of a .js or .mjs file, or such as { kind: mail }"),
      builtInSettings,
    ])
    .optional()
    .describe("In place of rows: a module's path, or one that ships with gainchain, such as `{ kind: mail }`."),
  episodes: episodeSettings.optional(),
  actor: endpointSettings.optional(),
};

/** An environment that ships with gainchain. A new one is a module that makes it from its settings, and an entry in `KINDS`. */
interface Kind {
  /** Within dist/tasks/environments/. */
  file: string;
  replyTokens: number;
  parallel: number;
  /** Raised when its episodes change, so that stored ones are played again. */
  version: number;
}

export const USER_KIND = { replyTokens: 256, parallel: 8 };

export const KINDS: Record<BuiltInSettings["kind"], Kind> = {
  mail: { file: "mail/environment.js", replyTokens: 32, parallel: 8, version: 1 },
  "webarena-infinity": { file: "webarena.js", replyTokens: 64, parallel: 8, version: 2 },
  // Its servers take one session at a time, unless their environment says that it can take more.
  openenv: { file: "openenv.js", replyTokens: 256, parallel: 1, version: 2 },
};

/** The settings that decide an episode: not where the environment lies, nor those that only pick its cases. */
export function identityOf(settings: BuiltInSettings): object {
  const elsewhere = ["checkout", "python", "url", "chains", "cases", "lengths", "tasks", "difficulty", "heldOut"];
  return { ...omit<Record<string, unknown>, string>(settings, elsewhere), version: KINDS[settings.kind].version };
}
