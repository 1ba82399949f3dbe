// Remedies for forgetting that suit any method which trains weights.
import { z } from "zod";
import { paths } from "../../tasks/sources.js";

const kl = z.strictObject({
  weight: z.number().positive().default(1).describe("Of the penalty, beside the method's own loss."),
  towards: z.enum(["base", "incoming"]).default("base").describe("The model to stay close to."),
  anchors: z
    .union([z.int().positive(), paths], { error: "must be a number of prompts, or files of them" })
    .optional()
    .describe("Files of prompts, or how many the base model writes itself. By default, general ones that ship."),
  batchSize: z.int().positive().default(4).describe("Anchors per step."),
  maxNewTokens: z.int().positive().default(16).describe("Of the reply to each, on which the penalty is taken."),
});

export const remedySettings = {
  kl: kl.optional().describe("Penalises change in the model's replies to anchor prompts. `{}` takes the defaults."),
  blend: z
    .number()
    .gt(0)
    .max(1)
    .optional()
    .describe("Share of the change in weights that is handed on. By default all of it."),
};

export type KlSettings = z.output<typeof kl>;
