// What each phase chose, and whether the gate let it through.

import { sumBy } from "es-toolkit";
import { isTrained, type Measure } from "../core/plan.js";
import type { TrialResult } from "../store/run/training.js";
import { count, settingsText } from "../support/words.js";
import type { PhaseResults } from "./read.js";

export interface CandidateGain {
  settings: Record<string, unknown>;
  outcome: TrialResult["outcome"];
  /** Its loss or reward on validation rows, of which the phase's own period is half. Null if it wasn't scored. */
  score: number | null;
  by: Measure;
  /** What its training cost. Candidates that differ only in their blend share one. */
  steps: number;
  tokens: number;
}

export interface Choice {
  /** The settings that `choose` picked. Of several seeds, the first's. */
  chosen: Record<string, unknown> | null;
  /** False where the phase was refused, and `refusal` then says why. */
  accepted: boolean;
  refusal: string | null;
  /** With `patience`, the step that was handed on. */
  bestStep: number | null;
  candidates: CandidateGain[];
}

export function choiceOf({ planned, record, log, trialSteps }: PhaseResults): Choice {
  const { selection, validating } = isTrained(planned)
    ? planned.training
    : { selection: undefined, validating: undefined };
  const { chosen = null, refusal = null } = record?.decision ?? {};
  const candidates = (selection?.trials ?? []).flatMap((trial, place) => {
    const [result, steps = []] = [log?.trials[place], trialSteps[place]];
    return trial.candidates.flatMap(({ chosen: settings }, own): CandidateGain[] => {
      if (!result || !selection) return [];
      const merit = result.merits[own] ?? null;
      const score = merit !== null && selection.by === "loss" ? -merit : merit;
      const cost = { steps: steps.length, tokens: sumBy(steps, ({ tokens }) => tokens) };
      return [{ settings, outcome: result.outcome, score, by: selection.by, ...cost }];
    });
  });
  const bestStep = validating?.patience && record && !refusal ? record.steps : null;
  return { chosen, accepted: refusal === null, refusal, bestStep, candidates };
}

/** Empty if no phase chose anything. */
export function candidateRows(phases: (Choice & { name: string })[]): string[][] {
  const rows = phases.flatMap(({ name, chosen, accepted, candidates }) =>
    candidates.map(({ settings, outcome, score, by, steps, tokens }) => {
      const isChosen = chosen !== null && settingsText(settings) === settingsText(chosen);
      const fate = isChosen ? `chosen${accepted ? "" : ", then refused"}` : outcome === "finished" ? "" : outcome;
      const scored = score === null ? "" : `${by} ${score.toFixed(3)}`;
      return [name, settingsText(settings), scored, count(steps), count(tokens), fate];
    }),
  );
  return rows.length > 0 ? [["phase", "candidate", "on validation rows", "steps", "tokens", ""], ...rows] : [];
}
