import { fileName, type Manifest, scoringOf, summaryOf } from "../../core/manifest.js";
import {
  type ChainPlan,
  isTrained,
  type PlannedModel,
  type PlannedPhase,
  promptedDigest,
  type Training,
  trainsFastWeights,
  tttOf,
} from "../../core/plan.js";
import type { ModelConfig } from "../../engines/checkpoint/model-config.js";
import { controlsNeeding, trainsResets } from "../../evaluate/controls/registry.js";
import { anchorSourcesOf, isOnline } from "../../learn/registry.js";
import type { Job } from "../../support/job.js";
import { at } from "../../support/lists.js";
import { count } from "../../support/words.js";
import { taskKindOf } from "../../tasks/kinds.js";
import type { Draft } from "../read.js";
import type { Recipe } from "../schema.js";
import { checkFp8 } from "./fp8.js";
import { checkEngineSuits, checkHandOver } from "./hand-over.js";
import { type InspectedModel, inspectModel } from "./inspect-model.js";
import { keptStateWarnings } from "./kept-state-notes.js";
import { expandPhases, type MethodPhase, setupsOf, variantsOfPhase, withMethods } from "./phases.js";
import { prepareData } from "./prepare-data.js";
import { rowTokensOf } from "./row-tokens.js";
import { checkHasValidation, selectingTraining, validationWarnings } from "./selection.js";
import { sourceOf } from "./training.js";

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

/** Of each phase's candidates. A phase inherits the TTT layers of the one before. */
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

function chunkWarnings(phases: PlannedPhase[], evalSets: string[], data: Manifest): string[] {
  const longestPrompt = Math.max(...evalSets.map((period) => summaryOf(data, fileName(period, "eval")).longestRow));
  return phases.flatMap((phase) => {
    const chunk = tttOf(phase)?.chunk;
    if (!isTrained(phase) || !trainsFastWeights(phase.training.identity.setup) || !chunk) return [];
    const { longestRow } = summaryOf(data, phase.training.file);
    const against = (longest: number): string => `(the longest has ${count(longest)} tokens, a chunk ${count(chunk)})`;
    const remedy = "Lower chunk or raise data.maxTokens.";
    // The token after the first chunk is the first to use an update, and needs a target of its own.
    if (longestRow <= chunk + 1) {
      return `${phase.name}: no row is longer than a chunk ${against(longestRow)}, so nothing trains the TTT modules K and P. ${remedy}`;
    }
    if (longestPrompt > chunk) return [];
    return `${phase.name}: no evaluated prompt is longer than a chunk ${against(longestPrompt)}, so fast weights can't affect its scores. ${remedy}`;
  });
}

function controlWarnings({ evaluate }: Recipe, phases: PlannedPhase[], data: Manifest): string[] {
  if (phases.some(({ period }) => scoringOf(data, period).labels)) return [];
  return controlsNeeding("classes", evaluate).map(
    (name) => `The ${name} control needs classes to learn, and no phase has any, so it is left out.`,
  );
}

export const planChain: Planner = async (draft, folder, pinned, job) => {
  const { recipe, problems } = draft;
  const phases = await withMethods(expandPhases(draft), draft, job);
  if (phases.length === 0 && !problems.any) {
    const example = taskKindOf(recipe).examplePlace(recipe);
    problems.add(["phases"], `is empty. Add a phase, such as { ${example}, method: lora }.`);
  }
  const { model, baseline } = await inspectModels(draft, pinned, job);
  const variants = phases.map(variantsOfPhase);
  if (model) {
    // Made before the data too, so that their problems are reported with the recipe's others.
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
  for (const phase of phases) checkHasValidation(phase, draft);
  if (baseline && !problems.any) await draft.beforeData?.(baseline.planned);
  const others = baseline ? [baseline] : [];
  const { warnings, ...prepared } = await prepareData(folder, draft, { stops, anchors }, { model, others }, job);
  if (!model || !baseline) throw problems.error();

  const setups = chainSetups(variants, model.config, draft, prepared.data);
  let parent = promptedDigest(model.planned);
  const planned = phases.map((phase, position): PlannedPhase => {
    const earlier = variants.slice(0, position).flat();
    const before = setups.slice(0, position).flatMap((own) => own.map(({ chained }) => chained));
    const around = { recipe, problems, model: model.config, data: prepared.data, earlier };
    const from = (start: string, where: "chained" | "alone"): Training =>
      selectingTraining(
        phase,
        at(setups, position).map((own) => own[where]),
        start,
        { ...around, carried: { bytes: model.adapter?.bytes ?? 0, setups: where === "chained" ? before : [] } },
        where === "alone",
      );
    const training = from(parent, "chained");
    parent = training.id;
    const reset = trainsResets(recipe.evaluate) ? from(promptedDigest(model.planned), "alone") : null;
    return { name: phase.name, period: phase.period, method: phase.settings.method, training, reset };
  });
  if (problems.any) throw problems.error();
  return {
    model: model.planned,
    baseline: baseline.planned,
    ...prepared,
    phases: planned,
    warnings: [
      ...warnings,
      ...validationWarnings(planned, prepared.data),
      ...controlWarnings(recipe, planned, prepared.data),
      ...keptStateWarnings(planned, model.config),
      ...chunkWarnings(planned, prepared.evalSets, prepared.data),
    ],
  };
};
