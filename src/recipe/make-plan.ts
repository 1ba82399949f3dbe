import type { PhaseSetup } from "../engines/contract.js";
import { UnsupportedModelError } from "../engines/model-config.js";
import { methodOf } from "../methods/methods.js";
import { scheduleOf } from "../methods/schedule.js";
import { digest } from "../support/hash.js";
import type { Job } from "../support/job.js";
import { at } from "../support/lists.js";
import { count } from "../support/words.js";
import { fileName, type Manifest, summaryOf } from "../tasks/manifest.js";
import { estimate } from "./estimate.js";
import { type InspectedModel, inspectModel } from "./inspect-model.js";
import { expandPhases, type Phase, setUpPhases } from "./phases.js";
import { type Plan, type PlannedModel, type PlannedPhase, type Training, tttOf } from "./plan.js";
import { prepareData } from "./prepare-data.js";
import type { Draft } from "./read.js";
import type { Recipe } from "./schema.js";

/** Checks a recipe, writes its JSONL into `folder` and plans it. Hub models in `pinned` stay at their commits. */
export type Planner = (draft: Draft, folder: string, pinned: PlannedModel[], job: Job) => Promise<Plan>;

export async function inspectModels(
  { recipe, entries, problems }: Draft,
  pinned: PlannedModel[],
  job: Job,
): Promise<{ model: InspectedModel | undefined; baseline: InspectedModel | undefined }> {
  const model = await problems.catching(["model"], () =>
    inspectModel(recipe.model, pinned, job).catch((error) => {
      for (const { index, settings } of error instanceof UnsupportedModelError ? entries : []) {
        if (settings.method !== "ttt") continue;
        const message = `is ttt, which needs a gated MLP (gate_proj, up_proj, down_proj), and none is known in a ${error.type} model.`;
        problems.add(["phases", index, "method"], `${message} Choose another model.`);
      }
      throw error;
    }),
  );
  const { baseline: other } = recipe;
  return {
    model,
    baseline: other ? await problems.catching(["baseline"], () => inspectModel(other, pinned, job)) : model,
  };
}

function trainingOf(
  { settings, period }: Phase,
  setup: PhaseSetup,
  parent: string,
  { recipe, model, data }: { recipe: Recipe; model: InspectedModel; data: Manifest },
): Training {
  const method = methodOf(settings);
  const source = method.source(settings);
  const file = fileName(period, source);
  const { rows, tokens, content } = summaryOf(data, file);
  const schedule = scheduleOf(settings, method.rates(settings), rows);
  const dtype = recipe.checkpoints.dtype === "auto" ? model.config.dtype : recipe.checkpoints.dtype;
  const identity = {
    parent,
    rows: content,
    maxTokens: source === "train" ? null : data.maxTokens,
    schedule,
    setup,
    dtype,
  };
  return {
    id: digest(identity),
    identity,
    settings,
    file,
    rows,
    tokens: Math.round((tokens * schedule.steps) / Math.ceil(rows / schedule.batchSize)),
    estimate: estimate(model.config, setup, dtype),
  };
}

function chunkWarnings(phases: PlannedPhase[], evalSets: string[], data: Manifest): string[] {
  const longestPrompt = Math.max(...evalSets.map((period) => summaryOf(data, fileName(period, "eval")).longestRow));
  return phases.flatMap((phase) => {
    const chunk = tttOf(phase)?.chunk;
    if (phase.method !== "ttt" || !chunk) return [];
    const { longestRow } = summaryOf(data, phase.training.file);
    const against = (longest: number): string => `(the longest has ${count(longest)} tokens, a chunk ${count(chunk)})`;
    const remedy = "Lower chunk or raise data.maxTokens.";
    // The token after the first chunk is the first to use an update, and needs a target of its own.
    if (longestRow <= chunk + 1) {
      return `${phase.name}: no row is longer than a chunk ${against(longestRow)}, so nothing trains the TTT modules K and P. ${remedy}`;
    }
    if (longestPrompt > chunk) return [];
    return `${phase.name}: no evaluated prompt is longer than a chunk ${against(longestPrompt)}, so fast weights can't affect its label probabilities. ${remedy}`;
  });
}

export const planChain: Planner = async (draft, folder, pinned, job) => {
  const { recipe, problems } = draft;
  const phases = expandPhases(draft);
  if (phases.length === 0 && !problems.any) {
    problems.add(["phases"], "is empty. Add a phase, such as { period: 2015, method: lora }.");
  }
  const { model, baseline } = await inspectModels(draft, pinned, job);
  const setups = model ? setUpPhases(phases, model.config, draft) : [];
  const stops = phases.map((phase) => ({ ...phase, source: methodOf(phase.settings).source(phase.settings) }));
  const others = baseline ? [baseline] : [];
  const { data, evalSets, timeline, warnings } = await prepareData(folder, draft, stops, { model, others }, job);
  if (!model || !baseline) throw problems.error();

  const context = { recipe, model, data };
  let parent = model.planned.digest;
  const planned = phases.map((phase, position): PlannedPhase => {
    const { chained, alone } = at(setups, position);
    const training = trainingOf(phase, chained, parent, context);
    parent = training.id;
    const reset = recipe.evaluate.controls.includes("reset")
      ? trainingOf(phase, alone, model.planned.digest, context)
      : null;
    return { name: phase.name, period: phase.period, method: phase.settings.method, training, reset };
  });
  return {
    model: model.planned,
    baseline: baseline.planned,
    data,
    phases: planned,
    evalSets,
    timeline,
    warnings: [...warnings, ...chunkWarnings(planned, evalSets, data)],
  };
};
