// How long a phase's rows are, for settings that follow them.

import { type FileKind, fileName, type Manifest, scoringOf, summaryOf } from "../../core/manifest.js";
import type { Recipe } from "../schema.js";
import type { MethodPhase } from "./phases.js";
import { sourceOf } from "./training.js";

const CHARACTERS_A_TOKEN = 4;

/**
 * The mean length of the rows that a phase trains on or of its period's prompts, whichever is shorter. It reads no
 * later period and not `evaluate.periods`, so that changing those leaves a finished phase's identity alone.
 */
export function rowTokensOf(phase: MethodPhase, data: Manifest, recipe: Recipe): number {
  function meanOf(kind: FileKind): number {
    const { tokens, rows } = summaryOf(data, fileName(phase.period, kind));
    return tokens > 0 ? tokens / rows : Infinity;
  }
  function promptTokens(): number {
    if (!scoringOf(data, phase.period).plainText) return meanOf("train");
    // Training text doesn't show what is asked: a stage has questions for that, and a filing is cut to its excerpt.
    return recipe.stages ? meanOf("eval") : (recipe.data.maxChars ?? Infinity) / CHARACTERS_A_TOKEN;
  }
  return Math.min(meanOf(sourceOf(phase)), promptTokens());
}
