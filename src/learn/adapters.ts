// What the methods that train LoRA adapters have in common.

import { range, xor } from "es-toolkit";
import { z } from "zod";
import type { Schedule } from "../core/plan.js";
import { adaptablePaths, isNamed } from "../engines/checkpoint/model-shape.js";
import type { PhaseSetup } from "../engines/contract.js";
import { listed } from "../support/words.js";
import { checkLayers, layerList, type MethodContext } from "./method.js";
import { scheduleOf, trainingSettings } from "./schedule.js";

const PROJECTIONS = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"] as const;

export function adapterSettings(learningRate: number, batchSize: number) {
  return trainingSettings({ learningRate, batchSize, weightDecay: 0 }).extend({
    rank: z.int().positive().default(32).describe("Of each adapter."),
    alpha: z.number().positive().optional().describe("Adapters are scaled by alpha / rank. By default twice the rank."),
    layers: layerList.optional().describe("Layers that get adapters, counted from 0. By default all."),
    modules: z
      .array(z.union([z.enum(PROJECTIONS), z.string().min(1)]))
      .min(1)
      .default([...PROJECTIONS])
      .describe("Projections that get adapters. In any model, the default stands for all that can take one."),
    balanceClasses: z
      .boolean()
      .optional()
      .describe("Weights rows so that each class of a period counts the same, however rare. By default false."),
    replay: z
      .number()
      .min(0)
      .lt(1)
      .default(0)
      .describe("Share of the phase's rows that are added from earlier phases' periods."),
    replayBy: z
      .enum(["row", "period"])
      .optional()
      .describe(
        "What counts the same in replay: each earlier `period` (default), which repeats a small one's rows, or each earlier `row`, which lets a large one crowd out the rest.",
      ),
  });
}

export type AdapterSettings = z.output<ReturnType<typeof adapterSettings>>;

/** Llama-shaped models keep their projections' last names, which stored phases' identities have. */
function modulesOf(names: string[], layers: number[], { model, problem }: MethodContext): string[] {
  const paths = adaptablePaths(model, layers);
  const isDefault = xor<string>(names, PROJECTIONS).length === 0;
  const absent = isDefault ? [] : names.filter((name) => !paths.some((path) => isNamed(path, name)));
  if (absent.length > 0 && paths.length > 0) {
    const choice = `in these layers of a ${model.type} model adapters go on ${listed(paths)}`;
    problem("modules", `has ${listed(absent)}, but ${choice}. Choose among them, or leave it out for all.`);
  }
  const chosen = paths.filter((path) => isDefault || names.some((name) => isNamed(path, name)));
  return chosen.map((path) => (model.pass === "tuned" ? path.replace(/.*\./, "") : path)).sort();
}

export const onAdapters = {
  schedule: (settings: AdapterSettings, rows: number): Schedule =>
    scheduleOf(settings, { default: settings.learningRate }, rows),
  setup(
    { rank, alpha = 2 * rank, modules, ...settings }: Pick<AdapterSettings, "rank" | "alpha" | "modules" | "layers">,
    context: MethodContext,
  ): Omit<PhaseSetup, "seed"> {
    const layers = settings.layers ?? range(context.model.layers);
    checkLayers(layers, context);
    if (layers.length === 0) context.problem("layers", "is [], so nothing would train. List layers, or leave it out.");
    else if (
      layers.every((layer) => layer < context.model.layers) &&
      adaptablePaths(context.model, layers).length === 0
    )
      context.problem("layers", `is ${layers.join(", ")}, where nothing can take an adapter. List other layers.`);
    return {
      lora: { rank, alpha, layers, modules: modulesOf(modules, layers, context) },
      ttt: context.inherited,
      tensors: [],
    };
  },
};
