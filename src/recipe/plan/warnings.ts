// Warnings about a valid plan that may not do what its user expects.

import { fileName, type Manifest, scoringOf, summaryOf } from "../../core/manifest.js";
import {
  type ChainPlan,
  isTrained,
  type PlannedPhase,
  trainsFastWeights,
  trainsWeights,
  tttOf,
} from "../../core/plan.js";
import type { ModelConfig } from "../../engines/checkpoint/model-config.js";
import { controlsNeeding } from "../../evaluate/controls/registry.js";
import { count } from "../../support/words.js";
import type { Recipe } from "../schema.js";
import { validationWarnings } from "./selection.js";

/** What later phases do to a cartridge, or to carried fast weights. */
function keptStateWarnings(phases: PlannedPhase[], model: ModelConfig): string[] {
  const warnings: string[] = [];
  let cartridge = model.prefix > 0 ? "the base model" : undefined;
  let carried: string | undefined;
  for (const { name, training } of phases.filter(isTrained)) {
    const { setup } = training.identity;
    const carries = Boolean(Reflect.get(training.settings, "carry") && !Reflect.get(training.settings, "fold"));
    if (setup.prefix) cartridge = name;
    else if (cartridge && trainsWeights(setup)) {
      warnings.push(
        `${name} changes the weights that the cartridge of ${cartridge} was trained on. The prefix stays in place, ` +
          "frozen: this phase trains behind it, and hands it on. A later cartridge phase would make a new one.",
      );
    }
    if (setup.ttt && !trainsFastWeights(setup)) continue;
    if (carried && !carries)
      warnings.push(
        `${name} has no carry, so it drops the fast weights that ${carried} carries, which its training would outdate.`,
      );
    carried = carries ? name : undefined;
  }
  return warnings;
}

function chunkWarnings(phases: PlannedPhase[], evalSets: string[], data: Manifest): string[] {
  const longestPrompt = Math.max(...evalSets.map((period) => summaryOf(data, fileName(period, "eval")).longestRow));
  return phases.flatMap((phase) => {
    const chunk = tttOf(phase)?.chunk;
    if (!isTrained(phase) || !trainsFastWeights(phase.training.identity.setup) || !chunk) return [];
    const { longestRow } = summaryOf(data, phase.training.file);
    const against = (longest: number): string => `(the longest has ${count(longest)} tokens, a chunk ${count(chunk)})`;
    const remedy = "Lower chunk or raise data.maxTokens.";
    // The token after the first chunk is the first to use an update, and the loss needs one more token as its target.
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

export function planWarnings(
  { phases, data, evalSets }: Omit<ChainPlan, "warnings">,
  recipe: Recipe,
  model: ModelConfig,
): string[] {
  return [
    ...validationWarnings(phases, data),
    ...controlWarnings(recipe, phases, data),
    ...keptStateWarnings(phases, model),
    ...chunkWarnings(phases, evalSets, data),
  ];
}
