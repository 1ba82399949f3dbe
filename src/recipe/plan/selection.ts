// A phase that chooses among candidates, blends or has a gate, as a plan holds it.

import { sumBy, uniq } from "es-toolkit";
import { type Manifest, scoringOf } from "../../core/manifest.js";
import {
  isTrained,
  type Measure,
  type PlannedPhase,
  type Selection,
  type Training,
  trainsWeights,
} from "../../core/plan.js";
import type { PhaseSetup } from "../../engines/contract.js";
import { digest } from "../../support/files/hash.js";
import { at, grouped } from "../../support/lists.js";
import { counted, listed } from "../../support/words.js";
import type { Draft } from "../read.js";
import type { PlanContext } from "./check-training.js";
import { type MethodPhase, variantsOfPhase } from "./phases.js";
import { trainingOf } from "./training.js";
import { measureOf, validationHash, validationRows } from "./validation.js";

/** A spread takes three losses to estimate, and fewer than eight rewards of 0 or 1 can hardly differ beyond chance. */
const FEWEST_ROWS: Record<Measure, number> = { loss: 3, reward: 8 };
/** A gate's default margins: in nats on plain text, whose loss moves little; in nats on answers; and in reward. */
const MARGINS = { text: 0.05, loss: 0.2, reward: 0.1 };

function decidingKeys({ settings }: MethodPhase): string[] {
  return (["choose", "gate", "patience"] as const).filter((key) => settings[key]);
}

function blendOf({ settings }: Pick<MethodPhase, "settings">): number {
  return ("blend" in settings && settings.blend) || 1;
}

function selects(phase: MethodPhase): boolean {
  return Boolean(phase.settings.choose || phase.settings.gate) || blendOf(phase) < 1;
}

export function checkHasValidation(phase: MethodPhase, { recipe, problems }: Draft): void {
  if (recipe.data.validation || problems.has(["data", "validation"])) return;
  const message =
    "needs validation rows, since held-out rows may decide nothing. Set data.validation, such as to 0.15.";
  for (const key of decidingKeys(phase)) problems.add([...phase.path, key], message);
}

function checkEnoughRows(phase: MethodPhase, by: Measure, { data, problems }: PlanContext): void {
  const rows = validationRows(data, phase.period);
  if (rows >= FEWEST_ROWS[by]) return;
  const message = `needs ${FEWEST_ROWS[by]} validation rows or more to decide by ${by}, but ${phase.period} has ${rows}. Raise data.validation, or add rows.`;
  for (const key of decidingKeys(phase)) problems.add([...phase.path, key], message);
}

function marginOf({ settings: { gate }, period }: MethodPhase, by: Measure, data: Manifest): number | null {
  if (typeof gate === "object") return gate.margin;
  return gate ? MARGINS[scoringOf(data, period).plainText && by === "loss" ? "text" : by] : null;
}

/** `setups` has one for each candidate. A phase that runs `alone`, as a reset control does, has no earlier periods. */
export function selectingTraining(
  phase: MethodPhase,
  setups: PhaseSetup[],
  parent: string,
  context: PlanContext,
  alone: boolean,
): Training {
  const { data, recipe, problems } = context;
  const by = measureOf(phase, data);
  checkEnoughRows(phase, by, context);
  const follows = !alone && context.earlier.some(selects) && { followsSelection: true as const };
  const planned = variantsOfPhase(phase).map((variant, index) => {
    if (!trainsWeights(at(setups, index)) && blendOf(variant) < 1)
      problems.add([...phase.path, "blend"], "is set, but the phase trains no weights. Remove it.");
    const training = { ...trainingOf(variant, at(setups, index), parent, context), ...follows };
    return { training, chosen: at(phase.candidates, index).chosen, blend: blendOf(variant) };
  });
  const first = at(planned, 0).training;
  if (!selects(phase)) return first;

  const ignoresEarlier = alone || phase.settings.validateOn === "period";
  const periods = uniq(ignoresEarlier ? [] : context.earlier.map(({ period }) => period));
  const selection: Selection = {
    trials: [...grouped(planned, ({ training }) => training.id).values()].map((sameTraining) => ({
      training: at(sameTraining, 0).training,
      candidates: sameTraining.map(({ chosen, blend }) => ({ chosen, blend })),
    })),
    by,
    earlier: periods.filter((period) => period !== phase.period && validationRows(data, period) > 0),
    margin: marginOf(phase, by, data),
  };
  const judged = decidingKeys(phase).length > 0 ? [...selection.earlier, phase.period] : [];
  const trials = selection.trials.map(({ training, candidates }) => [training.id, training.validating, candidates]);
  const hashes = judged.map((period) => validationHash(period, by, data, recipe));
  // A phase that only blends doesn't use validation rows, so they are no part of its identity.
  const decidedBy = judged.length > 0 ? [trials, selection.margin, hashes] : [first.id, blendOf(phase)];
  const identity = { ...first.identity, selection: digest(decidedBy) };
  const tokens = sumBy(selection.trials, ({ training }) => training.tokens);
  return { ...first, id: digest(identity), identity, settings: phase.settings, tokens, selection };
}

/** Warns of validation sets that are large enough to be allowed, yet so small that much of a decision is luck. */
export function validationWarnings(phases: PlannedPhase[], data: Manifest): string[] {
  const scarce = phases.filter(isTrained).flatMap(({ period, training: { selection, validating } }) => {
    const decides = validating?.patience || (selection && (selection.margin !== null || selection.trials.length > 1));
    const rows = validationRows(data, period);
    return validating && decides && rows < 3 * FEWEST_ROWS[validating.by]
      ? `${period} has ${counted(rows, "row")}`
      : [];
  });
  return scarce.length > 0
    ? [`There are few validation rows, so only large differences will show: ${listed(uniq(scarce))}.`]
    : [];
}
