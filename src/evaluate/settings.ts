import { z } from "zod";
import { endpointSettings } from "../core/generate/endpoint-settings.js";
import { periodSchema } from "../core/periods.js";
import { retrievalSettings } from "../core/retrieval/prompt.js";
import { DEFAULT_NEW_TOKENS } from "../core/rows.js";
import { DEFAULT_REPLY_WORDS } from "../core/scoring.js";
import { listed } from "../support/words.js";
import { CONTROL_NAMES, CONTROLS } from "./controls/registry.js";

const optionalControls = CONTROLS.flatMap(({ name, meaning, runsByDefault }) =>
  runsByDefault ? [] : `\`${name}\` is ${meaning}.`,
);
const defaultControls = CONTROLS.flatMap(({ name, runsByDefault }) => (runsByDefault ? `\`${name}\`` : []));

export const evaluateSettings = z.strictObject({
  periods: z.array(periodSchema).min(1).optional().describe("By default the trained periods and the next with data."),
  matrix: z
    .enum(["banded", "full"])
    .default("banded")
    .describe(
      "Past the 12th period, `banded` scores a phase on its own period, the two beside it and the probes, and the last phase on all. `full` scores every phase on all.",
    ),
  controls: z
    .array(z.enum(CONTROL_NAMES))
    .default([])
    .describe(
      `More to compare with. ${optionalControls.join(" ")} ${listed(defaultControls)} run wherever they apply.`,
    ),
  retrieval: retrievalSettings.optional().describe("For the `retrieval` control."),
  walkForward: z
    .enum(["all", "heldOut"])
    .default("all")
    .describe("Which filings of an unseen period count. `all` adds its training filings, for far narrower intervals."),
  every: z
    .int()
    .positive()
    .optional()
    .describe("Steps between evaluations within a phase, on the held-out rows of its own period and the next."),
  samples: z.int().positive().default(1).describe("Answers per row. Their rewards are averaged."),
  temperature: z.number().min(0).optional().describe("By default 0 (greedy) for one sample and 0.6 for several."),
  topP: z.number().gt(0).max(1).default(0.95).describe("Share of probability sampled from."),
  maxNewTokens: z
    .int()
    .positive()
    .default(DEFAULT_NEW_TOKENS)
    .describe(
      "Most tokens in an answer. A stage always has room for its longest right one. Unless this is changed, the contains scorer's rows get 1.5 for each of `replyWords`.",
    ),
  replyWords: z
    .int()
    .positive()
    .optional()
    .describe(`The contains scorer reads only this many of a reply's first words. By default ${DEFAULT_REPLY_WORDS}.`),
  judge: endpointSettings
    .optional()
    .describe("A model that judges held-out and validation replies in place of the contains scorer's rule."),
  fastWeights: z.boolean().default(true).describe("False evaluates TTT checkpoints as stock transformers would."),
  positionTokens: z
    .int()
    .positive()
    .optional()
    .describe("Where rows are scored by loss, also reports the gain in each stretch of this many of their tokens."),
  lossDocuments: z
    .int()
    .min(0)
    .default(8)
    .describe("Held-out filings on which a TTT phase's loss is measured by position, fast weights on and off."),
});

export type EvaluateSettings = z.output<typeof evaluateSettings>;
