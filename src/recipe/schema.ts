import { z } from "zod";
import { periodSchema } from "../core/periods.js";
import type { ChainPlan } from "../core/plan.js";
import type { ManifestFile } from "../core/up-fields.js";
import { engineSettings } from "../engines/settings.js";
import { evaluateSettings } from "../evaluate/settings.js";
import { REQUIREMENTS } from "../gain/gate.js";
import { METHOD_SETTINGS, type MethodSettings } from "../learn/registry.js";
import { reportSettings, trackerSettings } from "../report/settings.js";
import { slurmSettings } from "../slurm/settings.js";
import { promptSettings } from "../tasks/filings/prepare/prompt.js";
import { dataSettings } from "../tasks/filings/settings.js";
import { watchSettings } from "../tasks/intake/settings.js";
import { KIND_SETTINGS } from "../tasks/kinds.js";
import { probeSettings, stageName } from "../tasks/stages/settings.js";
import { sweepSettings } from "./sweep.js";

const name = z.string().regex(/^[A-Za-z0-9][\w.-]{0,99}$/, {
  error: 'must be letters, digits, "-", "_" and ".", beginning with a letter or digit, since it names a folder',
});

/** The nearest thing to `text` that can name a run or a phase. */
export function asName(text: string): string {
  return (
    text
      .replace(/[^\w.-]+/g, "-")
      .replace(/^[^A-Za-z0-9]+/, "")
      .slice(0, 80) || "unnamed"
  );
}

const gateSettings = z.strictObject({
  margin: z
    .number()
    .min(0)
    .optional()
    .describe(
      "How much worse it may be on validation rows. By default 0.05 nats a token on plain text, 0.2 on answers, and 0.1 in reward.",
    ),
  require: z
    .enum(REQUIREMENTS)
    .optional()
    .describe(
      "`gain`, the default, refuses a phase that learned nothing, and `no-harm` accepts it. `clear-gain` wants the 95% interval of its gain above zero, which takes many rows. A run stored before this setting keeps `no-harm`, and no veto by probes.",
    ),
  probes: z.boolean().optional().describe("Whether probes can veto. By default they can."),
  probeMargin: z.number().min(0).optional().describe("The same on a probe, with the same defaults."),
});

/** What any phase may decide on its validation rows. */
const selectionSettings = z.object({
  choose: z
    .record(z.string(), z.array(z.unknown()).min(1))
    .optional()
    .describe(
      "Values to try for the phase's settings, such as `learningRate: [1.0e-4, 5.0e-4]` or `kl.weight: [1, 4]`. The best is handed on.",
    ),
  gate: z
    .union([z.boolean(), gateSettings], { error: "must be true, false or a mapping such as { margin: 0.1 }" })
    .optional()
    .describe("Refuses the phase if it learned nothing, or did harm on validation rows or a probe."),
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
    .describe(
      "By default the loss on the right answers, or the reward for documents and for a method that learns from rewards.",
    ),
  validateOn: z
    .enum(["all", "period"])
    .optional()
    .describe("Whether `choose` and `gate` also look at earlier periods' validation rows. By default `all`."),
});

export type SelectionSettings = z.output<typeof selectionSettings>;

/** The settings that the phase has which need validation rows. */
export function decidingKeys(settings: SelectionSettings): string[] {
  return (["choose", "gate", "patience"] as const).filter((key) => settings[key]);
}

export const SELECTION_KEYS = selectionSettings.keyof().options;

function allOrList<Item extends z.ZodType>(item: Item) {
  // As a string first, so that a list's mistakes are reported item by item.
  const all = z
    .string()
    .pipe(z.literal("all", { error: "must be all, or a list" }))
    .meta({ const: "all" });
  return z.union([z.array(item).min(1), all]).optional();
}

const placement = {
  period: periodSchema.optional().describe("The period that the phase learns from."),
  periods: allOrList(periodSchema).describe(
    "In place of `period`: one such phase for each. `all` is every complete period that the data has.",
  ),
  stage: stageName.optional().describe("In place of `period`, where the recipe has `stages`."),
  stages: allOrList(stageName).describe("One such phase for each. `all` is every stage that can be trained on."),
  name: name.optional().describe("Names its folder. By default PERIOD-METHOD; with `periods`, PERIOD-NAME."),
  ...selectionSettings.shape,
};

type Placed<Settings> =
  Settings extends z.ZodObject<infer Shape> ? z.ZodObject<Shape & typeof placement, z.core.$strict> : never;
type PlacedMethod = Placed<(typeof METHOD_SETTINGS)[number]>;

export const phaseSchema = z.discriminatedUnion(
  "method",
  METHOD_SETTINGS.map((settings: z.ZodObject) => settings.extend(placement)) as unknown as [
    PlacedMethod,
    ...PlacedMethod[],
  ],
);

const checkpointSettings = z.strictObject({
  handOver: z
    .enum(["merged", "adapter"])
    .optional()
    .describe(
      "merged, the default, adds each phase's change to the weights, and also saves a whole checkpoint. adapter continues one adapter, and saves none.",
    ),
  dtype: z
    .enum(["auto", "float32", "bfloat16", "float16"])
    .default("auto")
    .describe(
      "Of whole checkpoints. auto is the base model's, or float32 on the tfjs engine. The torch engine hands its changes over in float32 regardless.",
    ),
  keep: z
    .union([z.literal("all"), z.int().positive()], { error: "must be all, or a whole number from 1" })
    .default("all")
    .describe(
      "How many of the latest phases keep their checkpoint. Earlier ones are deleted once evaluated, for good.",
    ),
});

export const recipeSchema = z.strictObject({
  $schema: z.string().optional().describe("For editors."),
  name: name.optional().describe("Names the run's folder. By default the recipe file's name."),
  model: z.string().min(1).describe("A checkpoint's folder, or a Hub id as OWNER/NAME or OWNER/NAME@REVISION."),
  baseline: z.string().min(1).optional().describe("The stateless model, if it isn't `model`."),
  quantization: z
    .enum(["nf4"])
    .optional()
    .describe("QLoRA: holds the model and every control in 4 bits. It implies `checkpoints.handOver: adapter`."),
  seed: z.int().min(0).default(42).describe("Decides the split and the samples, and by default the training too."),
  trainingSeed: z.int().min(0).optional().describe("Decides the order of rows and starting values. By default `seed`."),
  ...sweepSettings.shape,
  engine: engineSettings.prefault({}),
  data: dataSettings.prefault({}),
  ...KIND_SETTINGS,
  probes: z
    .array(probeSettings)
    .default([])
    .describe(
      "Sets that are scored after every phase and never trained on. The word `general` names the one that ships with gainchain, which is the default for documents. `[]` is none.",
    ),
  prompt: promptSettings.prefault({}),
  phases: z
    .array(phaseSchema)
    .default([])
    .describe("In order. Each starts from the checkpoint and memory of the one before."),
  evaluate: evaluateSettings.prefault({}),
  checkpoints: checkpointSettings.prefault({}),
  watch: watchSettings.optional(),
  report: reportSettings.prefault({}),
  trackers: trackerSettings,
  slurm: slurmSettings.prefault({}),
});

/** A recipe as it is written. */
export type RecipeInput = z.input<typeof recipeSchema>;

/** The recipe of one run, with its defaults filled in and its paths absolute. */
export type Recipe = Omit<z.output<typeof recipeSchema>, "seeds" | "sweep"> & { name: string };

export type PhaseSettings = z.output<typeof phaseSchema>;

export function recipeJsonSchema(): object {
  return { title: "gainchain recipe", ...z.toJSONSchema(recipeSchema, { io: "input", target: "draft-7" }) };
}

/** A plan as the library gives it, with each method's own settings. */
export interface Plan extends ChainPlan<MethodSettings> {
  data: ManifestFile;
}
