// What any phase may decide on its validation rows.
import { z } from "zod";

export const selectionSettings = z.object({
  choose: z
    .record(z.string(), z.array(z.unknown()).min(1))
    .optional()
    .describe(
      "Values to try for the phase's settings, such as `learningRate: [1.0e-4, 5.0e-4]`. The best is handed on.",
    ),
  gate: z
    .union([z.boolean(), z.strictObject({ margin: z.number().min(0).describe("In nats a token, or in reward.") })], {
      error: "must be true, false or { margin: 0.1 }",
    })
    .optional()
    .describe("Refuses the phase if it is worse than its incoming state. `{ margin: M }` says by how much."),
  patience: z
    .int()
    .positive()
    .optional()
    .describe("Stops after this many validations without a new best, and hands on the best step."),
  validateEvery: z
    .int()
    .positive()
    .optional()
    .describe("Steps between validations. By default a quarter of the phase, or with `patience` a tenth."),
  validateBy: z
    .enum(["loss", "reward"])
    .optional()
    .describe("By default the loss on the right answers, or the reward for a method that learns from rewards."),
  validateOn: z
    .enum(["all", "period"])
    .optional()
    .describe("Whether `choose` and `gate` also look at earlier periods' validation rows. By default `all`."),
});

export type SelectionSettings = z.output<typeof selectionSettings>;

export const SELECTION_KEYS = selectionSettings.keyof().options;
