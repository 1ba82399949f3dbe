// How long a phase's rows are, for settings that follow them.

import { type FileKind, fileName, type Manifest, scoringOf, summaryOf } from "../../core/manifest.js";
import { taskKindOf } from "../../tasks/kinds.js";
import type { Recipe } from "../schema.js";
import type { MethodPhase } from "./phases.js";
import { sourceOf } from "./training.js";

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
    // Training text doesn't show how long the prompts are.
    return taskKindOf(recipe).textPromptTokens?.(recipe) ?? meanOf("eval");
  }
  return Math.min(meanOf(sourceOf(phase)), promptTokens());
}
