// What each phase chose, and whether the gate let it through.

import { sumBy, uniq } from "es-toolkit";
import { isTrained, type Measure, type Training } from "../core/plan.js";
import { unlearnedPeriods } from "../store/run/records.js";
import type { TrialResult } from "../store/run/training.js";
import { briefly, count, listed, settingsText } from "../support/words.js";
import { taskKindNamed } from "../tasks/kinds.js";
import type { PhaseResults, RunResults } from "./read.js";

interface CandidateGain {
  settings: Record<string, unknown>;
  outcome: TrialResult["outcome"];
  /** The validation loss or reward, half of which is the current period's. Null if the candidate wasn't scored. */
  score: number | null;
  by: Measure;
  /** The cost of training. Candidates that differ only in their blend share one training. */
  steps: number;
  tokens: number;
}

export interface Choice {
  /** The settings that `choose` picked. With several seeds, the first seed's. */
  chosen: Record<string, unknown> | null;
  /** False where the phase was refused, and `refusal` then says why. */
  accepted: boolean;
  refusal: string | null;
  /** With `patience`, the step that was handed on. */
  bestStep: number | null;
  candidates: CandidateGain[];
}

export function choiceOf({ planned, record, log, trialSteps }: PhaseResults): Choice {
  const { selection, validating }: Partial<Training> = isTrained(planned) ? planned.training : {};
  const { chosen = null, refusal = null } = record?.decision ?? {};
  const candidates = (selection?.trials ?? []).flatMap((trial, index) => {
    const result = log?.trials[index];
    if (!result || !selection) return [];
    const steps = trialSteps[index] ?? [];
    const cost = { steps: steps.length, tokens: sumBy(steps, ({ tokens }) => tokens) };
    return trial.candidates.map(({ chosen: settings }, candidate): CandidateGain => {
      const merit = result.merits[candidate] ?? null;
      const score = merit !== null && selection.by === "loss" ? -merit : merit;
      return { settings, outcome: result.outcome, score, by: selection.by, ...cost };
    });
  });
  const bestStep = validating?.patience && record && !refusal ? record.steps : null;
  return { chosen, accepted: refusal === null, refusal, bestStep, candidates };
}

export function unlearnedNotes({ plan, phases }: RunResults): string[] {
  const periods = unlearnedPeriods(phases);
  if (periods.length === 0) return [];
  return [
    `The ${taskKindNamed(plan.stream).noun}s of ${briefly(periods)} were not learned, since every phase on them was refused.`,
  ];
}

/** A probe that could veto has helped to pick the states that it measures. */
export function vetoNotes({ phases }: RunResults): string[] {
  const probes = uniq(phases.flatMap(({ record }) => record?.decision?.probes ?? []));
  if (probes.length === 0) return [];
  const named = `probe${probes.length > 1 ? "s" : ""} ${listed(probes)}`;
  return [`A gate read the ${named}, so those rows aren't purely held out, and may understate harm.`];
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
