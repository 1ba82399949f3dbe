import { clamp } from "es-toolkit";
import { z } from "zod";
import { downProjectionOf, type ModelConfig } from "../../engines/checkpoint/model-config.js";
import { layersWith, mlpOf } from "../../engines/checkpoint/model-shape.js";
import type { TttConfig } from "../../engines/contract.js";
import { shown } from "../../support/words.js";
import { imitate } from "../losses/likelihood.js";
import { checkLayers, checkLayersHave, everySixth, layerList, type Method, type MethodContext } from "../method.js";
import { corpus, scheduleOf, trainingSettings } from "../schedule.js";
import { carryOver, carrySettings, withLeads } from "./carry.js";

const LONGEST_CHUNK = 4096;
const FIRST_TIME = { rate: 3, projection: true, target: "hidden_states", updateCap: null } as const;

export const tttSettings = trainingSettings({ learningRate: 5e-6, batchSize: 8, weightDecay: 0.1 }).extend({
  method: z.literal("ttt").describe("In-Place TTT: continued pretraining through fast weights."),
  corpus,
  train: z
    .enum(["sparse", "all"])
    .default("sparse")
    .describe(
      "What learns: the TTT modules and their layers' down projections, or all weights. `all` with `layers: []` is plain continued pretraining.",
    ),
  moduleLearningRate: z.number().positive().optional().describe("Peak rate of K and P. By default 10 × learningRate."),
  moduleStepLimit: z
    .number()
    .positive()
    .nullable()
    .default(0.05)
    .describe(
      "Most that a step of K and P may change the loss, in nats a token. With null they keep their rate, and share `clip`.",
    ),
  layers: layerList
    .optional()
    .describe("Layers with fast weights. By default the checkpoint's, or every sixth with a gated MLP."),
  chunk: z
    .int()
    .positive()
    .optional()
    .describe("Tokens between updates. By default the checkpoint's, or else it follows the rows, up to 4,096."),
  chunksPerRow: z
    .int()
    .min(2)
    .nullable()
    .default(4)
    .describe(
      "A chunk that follows the rows is the largest power of two that gives the phase's mean row, and its period's mean prompt, this many. With null it is 4,096.",
    ),
  fastRate: z.number().positive().optional().describe("The updates' scale, ttt_lr. By default the checkpoint's, or 3."),
  projection: z.boolean().optional().describe("Whether there is a P. By default the checkpoint's, or true."),
  target: z
    .enum(["hidden_states", "input_embed"])
    .optional()
    .describe("What updates are made from. By default the checkpoint's, or hidden_states."),
  updateCap: z
    .number()
    .positive()
    .nullable()
    .optional()
    .describe("Largest Frobenius norm of one chunk's update; null for no limit. By default the checkpoint's, or null."),
  start: z
    .enum(["zero", "next-token"])
    .optional()
    .describe("New modules start at K = 0 (default), or as a memory of which token came next, from `input_embed`."),
  fastWeights: z
    .boolean()
    .optional()
    .describe("False is plain continued pretraining of the same down projections, to compare with."),
  ...carrySettings.shape,
  reconfigure: z
    .boolean()
    .default(false)
    .describe("Allows removing a layer, or changing the chunk, projection or target that earlier phases trained with."),
});

type Settings = z.output<typeof tttSettings>;

/** A power of two, so that a few rows more or fewer seldom change it. */
function chunkFor({ chunksPerRow }: Settings, { rowTokens }: MethodContext): number {
  if (chunksPerRow === null || rowTokens === undefined) return LONGEST_CHUNK;
  return clamp(2 ** Math.floor(Math.log2(rowTokens / chunksPerRow)), 2, LONGEST_CHUNK);
}

function checkKeepsWhatWasLearned(config: TttConfig, { inherited, rowTokens, problem }: MethodContext): void {
  if (!inherited) return;
  const remedy = "which alters what earlier phases learned. Leave it out, or set reconfigure: true.";
  const removed = inherited.layers.filter((layer) => !config.layers.includes(layer));
  if (removed.length > 0)
    problem("layers", `is ${shown(config.layers)} and so removes ${removed.join(", ")}, ${remedy}`);
  for (const key of ["chunk", "projection", "target"] as const) {
    // Until the rows are prepared, this value may stand for a chunk that will follow them.
    if (key === "chunk" && rowTokens === undefined && inherited.chunk === LONGEST_CHUNK) continue;
    if (config[key] !== inherited[key]) problem(key, `changes ${inherited[key]} to ${config[key]}, ${remedy}`);
  }
}

function checkCarrying(
  { carry, earlier, fold, start }: Settings,
  hasFastWeights: boolean,
  { problem }: MethodContext,
): void {
  if (fold && carry !== "period")
    problem("fold", "needs carry: period, since only then are there fast weights for all filings.");
  if (earlier && carry !== "company") problem("earlier", "needs carry: company. Add that, or remove it.");
  for (const [key, value] of Object.entries({ carry, start }))
    if (value && !hasFastWeights) problem(key, "is set, but the phase has no fast weights. Remove it.");
}

function sparseTensors({ layers, projection }: TttConfig, model: ModelConfig): string[] {
  const modules = ["ttt_conv", ...(projection ? ["ttt_proj"] : [])];
  return layers.flatMap((layer) => [
    downProjectionOf(model, layer),
    ...modules.map((module) => `${mlpOf(model, layer)}.${module}.weight`),
  ]);
}

export const ttt = {
  needs: "text",
  imitates: true,
  step: imitate,
  arrange: withLeads,
  finish: carryOver,
  isDated: ({ carry }) => carry !== undefined,
  readsEarlier: ({ carry }) => carry === "company",
  rule: ({ carry, earlier = 1, fold = false }) => carry && { carry, earlier, fold },
  primitives: ({ carry, start }) => [
    ...(carry ? ["carrying" as const] : []),
    ...(start === "next-token" ? ["recallStart" as const] : []),
  ],
  source: ({ corpus }) => (corpus === "period" ? "corpus" : "cumulative"),
  schedule(settings, rows) {
    const { learningRate, moduleLearningRate = 10 * learningRate, moduleStepLimit } = settings;
    return {
      ...scheduleOf(settings, { default: learningRate, ttt: moduleLearningRate }, rows),
      ...(moduleStepLimit !== null && settings.fastWeights !== false && { tttStepLimit: moduleStepLimit }),
    };
  },
  setup(settings, context) {
    const isPlain = settings.fastWeights === false;
    const needs = isPlain ? "output" : "gated";
    const suitable = layersWith(context.model, needs);
    const recalls = settings.start === "next-token";
    const before = context.inherited ?? {
      ...FIRST_TIME,
      layers: everySixth(suitable),
      chunk: chunkFor(settings, context),
      ...(recalls && { target: "input_embed" as const }),
    };
    const config: TttConfig = {
      layers: settings.layers ?? before.layers,
      chunk: settings.chunk ?? before.chunk,
      rate: settings.fastRate ?? before.rate,
      projection: settings.projection ?? before.projection,
      target: settings.target ?? before.target,
      updateCap: settings.updateCap === undefined ? before.updateCap : settings.updateCap,
    };
    checkLayers(settings.layers ?? [], context);
    if (suitable.length === 0 && settings.layers?.length !== 0) {
      const remedy = "Use lora or ridge, or plain continued pretraining with layers: [] and train: all.";
      context.problem(
        "method",
        `is ttt, which needs a gated MLP, and this ${context.model.type} model has none. ${remedy}`,
      );
      return { lora: null, ttt: null, tensors: [] };
    }
    checkLayersHave(needs, settings.layers ?? [], context);
    if (!settings.reconfigure) checkKeepsWhatWasLearned(isPlain ? { ...config, layers: [] } : config, context);
    checkCarrying(settings, !isPlain && config.layers.length > 0, context);
    if (config.layers.length === 0 && settings.train === "sparse") {
      context.problem("layers", "is [], so nothing would train. For plain continued pretraining, add train: all.");
    }
    return {
      lora: null,
      ttt: config.layers.length > 0 && !isPlain ? config : null,
      tensors:
        settings.train === "all"
          ? "all"
          : sparseTensors(config, context.model).filter((name) => !isPlain || !name.includes(".ttt_")),
      ...(recalls && { tttStart: "next-token" as const }),
    };
  },
} satisfies Method<Settings>;
