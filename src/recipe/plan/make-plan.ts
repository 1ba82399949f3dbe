import { compact } from "es-toolkit";
import type { Manifest } from "../../core/manifest.js";
import {
  type ChainPlan,
  type PlannedModel,
  type PlannedPhase,
  promptedDigest,
  type Training,
} from "../../core/plan.js";
import { DEFAULT_MAX_TOKENS } from "../../core/rows.js";
import type { ModelConfig } from "../../engines/checkpoint/model-config.js";
import { trainsResets } from "../../evaluate/controls/registry.js";
import { anchorSourcesOf, isOnline } from "../../learn/registry.js";
import { writeManifest } from "../../store/prepared.js";
import type { Job } from "../../support/job.js";
import { at } from "../../support/lists.js";
import { count } from "../../support/words.js";
import type { OpenTask, TaskRequest } from "../../tasks/kind.js";
import { openTask, taskKindOf } from "../../tasks/kinds.js";
import type { Draft } from "../read.js";
import { checkNeedsDocuments } from "./check-documents.js";
import { checkFp8 } from "./fp8.js";
import { checkEngineSuits, checkHandOver } from "./hand-over.js";
import { type InspectedModel, inspectModel } from "./inspect-model.js";
import { expandPhases, type MethodPhase, setupsOf, variantsOfPhase, withMethods } from "./phases.js";
import { checkGateComesFirst, checkHasValidation, selectingTraining } from "./selection.js";
import { rowTokensOf, sourceOf } from "./training.js";
import { planWarnings } from "./warnings.js";
import { withWriters, writerForTask } from "./writers.js";

/** Checks a recipe, writes its JSONL into `folder` and plans it. Hub models in `pinned` stay at their commits. */
export type Planner = (draft: Draft, folder: string, pinned: PlannedModel[], job: Job) => Promise<ChainPlan>;

export async function inspectModels(
  { recipe, problems }: Draft,
  pinned: PlannedModel[],
  job: Job,
): Promise<{ model: InspectedModel | undefined; baseline: InspectedModel | undefined }> {
  checkEngineSuits({ recipe, problems });
  const inspect = (key: string, source: string) =>
    problems.catching([key], () => inspectModel(source, recipe, pinned, job));
  const model = await inspect("model", recipe.model);
  return { model, baseline: recipe.baseline ? await inspect("baseline", recipe.baseline) : model };
}

/** The setups of each phase's candidates. A phase inherits the TTT layers of the one before. */
function chainSetups(variants: MethodPhase[][], model: ModelConfig, draft: Draft, data?: Manifest) {
  let inherited = model.ttt;
  return variants.map((candidates, position) => {
    const setups = candidates.map((phase) => {
      const rowTokens = data && rowTokensOf(phase, data, draft.recipe);
      return setupsOf(phase, { position, inherited, model, rowTokens }, draft);
    });
    inherited = at(setups, 0).chained.ttt;
    return setups;
  });
}

export const planChain: Planner = async (draft, folder, pinned, job) => {
  const { recipe, problems } = draft;
  const sources = openTask(draft, job);
  const expanded = await withWriters(await expandPhases(draft, sources), draft, pinned, job);
  const phases = await withMethods(expanded, draft, job);
  if (phases.length === 0 && !problems.any) {
    const example = taskKindOf(recipe).examplePlace(recipe);
    problems.add(["phases"], `is empty. Add a phase, such as { ${example}, method: lora }.`);
  }
  const { model, baseline } = await inspectModels(draft, pinned, job);
  const variants = phases.map(variantsOfPhase);
  if (model) {
    // The setups are made before the data too, so that their problems are reported with the recipe's others.
    const provisional = chainSetups(variants, model.config, draft);
    checkHandOver(variants, provisional, model, draft);
    const chainedSetups = provisional.flat().map(({ chained }) => chained);
    await checkFp8(draft, model.config, chainedSetups, job);
  }
  const stops = variants.flat().map((phase) => ({
    ...phase,
    source: sourceOf(phase),
    online: isOnline(phase.settings),
    dated: phase.method.isDated?.(phase.settings),
  }));
  const anchors = variants.flat().flatMap(({ settings, path }) => {
    const sources = anchorSourcesOf(settings);
    return sources ? { sources, path: [...path, "kl", "anchors"] } : [];
  });
  checkNeedsDocuments(draft, phases);
  for (const phase of phases) {
    checkHasValidation(phase, draft);
    checkGateComesFirst(phase, phases, draft);
  }
  if (baseline && !problems.any) await draft.beforeData?.(baseline.planned);
  const { warnings, ...prepared } = await prepareData(
    folder,
    draft,
    { sources, stops, anchors, write: writerForTask(phases, draft) },
    [model, baseline],
    job,
  );
  if (!model || !baseline) throw problems.error();

  const setups = chainSetups(variants, model.config, draft, prepared.data);
  let parent = promptedDigest(model.planned);
  const planned = phases.map((phase, position): PlannedPhase => {
    const earlier = variants.slice(0, position).flat();
    const before = setups.slice(0, position).flatMap((candidates) => candidates.map(({ chained }) => chained));
    const context = { recipe, problems, model: model.config, data: prepared.data, earlier };
    const trainingFrom = (start: string, where: "chained" | "alone"): Training =>
      selectingTraining(
        phase,
        at(setups, position).map((setup) => setup[where]),
        start,
        { ...context, carried: { bytes: model.adapter?.bytes ?? 0, setups: where === "chained" ? before : [] } },
        where === "alone",
      );
    const training = trainingFrom(parent, "chained");
    parent = training.id;
    const reset = trainsResets(recipe.evaluate) ? trainingFrom(promptedDigest(model.planned), "alone") : null;
    return { name: phase.name, period: phase.period, method: phase.settings.method, training, reset };
  });
  if (problems.any) throw problems.error();
  const plan = { model: model.planned, baseline: baseline.planned, ...prepared, phases: planned };
  return { ...plan, warnings: [...warnings, ...planWarnings(plan, recipe, model.config)] };
};

/**
 * Finishes checking a recipe against its data, throws all its problems together, and otherwise writes its JSONL.
 * `models` will read the rows: the base first, and each undefined if it can't be used.
 */
export async function prepareData(
  folder: string,
  draft: Draft,
  { sources, ...request }: { sources: OpenTask } & Pick<TaskRequest, "stops" | "anchors" | "write">,
  models: (InspectedModel | undefined)[],
  job: Job,
): Promise<Pick<ChainPlan, "stream" | "data" | "evalSets" | "timeline" | "warnings">> {
  const { recipe, problems } = draft;
  const [model] = models;
  if (recipe.engine.kind === "onnx")
    problems.add(["engine", "kind"], "is onnx, which only predicts and scores from an export. Use torch or tfjs.");
  const maxTokens = recipe.data.maxTokens ?? Math.min(DEFAULT_MAX_TOKENS, model?.config.context ?? Infinity);
  for (const { config, planned } of compact(models)) {
    if (maxTokens <= config.context) continue;
    const limit = `the context of ${planned.source} is ${count(config.context)} tokens`;
    problems.add(["data", "maxTokens"], `is ${maxTokens}, but ${limit}. Lower it to ${config.context} or less.`);
  }
  const reader = model && { tokenizer: model.tokenizer, digest: promptedDigest(model.planned) };
  const checked = await sources.check({ ...draft, ...request, model: reader, maxTokens });
  if (problems.any) throw problems.error();
  const parts = [];
  for (const { write } of checked) parts.push(await write(folder));
  return {
    stream: taskKindOf(recipe).name,
    data: await writeManifest(folder, parts, maxTokens, job),
    evalSets: checked.flatMap(({ evalSets }) => evalSets),
    timeline: checked.flatMap(({ timeline }) => timeline),
    warnings: checked.flatMap(({ warnings }) => warnings),
  };
}
