// A phase that chooses among candidates, blends or has a gate, as a plan holds it.

import { sumBy, uniq, without } from "es-toolkit";
import { type Manifest, marginFor, scoringOf } from "../../core/manifest.js";
import {
  isTrained,
  type Measure,
  type PlannedPhase,
  type Selection,
  type Training,
  trainsWeights,
} from "../../core/plan.js";
import type { PhaseSetup } from "../../engines/contract.js";
import { FEWEST_ROWS } from "../../gain/selection.js";
import { digest } from "../../support/files/hash.js";
import { at, grouped } from "../../support/lists.js";
import { briefly, counted } from "../../support/words.js";
import type { Draft } from "../read.js";
import { decidingKeys } from "../schema.js";
import type { PlanContext } from "./check-training.js";
import { type MethodPhase, variantsOfPhase } from "./phases.js";
import { trainingOf } from "./training.js";
import { measureOf, validationHash, validationRows } from "./validation.js";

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
  for (const key of decidingKeys(phase.settings)) problems.add([...phase.path, key], message);
}

function checkEnoughRows(phase: MethodPhase, by: Measure, { data, problems }: PlanContext): void {
  const rows = validationRows(data, phase.period);
  if (rows >= FEWEST_ROWS[by]) return;
  const message = `needs ${FEWEST_ROWS[by]} validation rows or more to decide by ${by}, but ${phase.period} has ${rows}. Raise data.validation, or add rows.`;
  // A gate pools the rows of earlier periods.
  for (const key of without(decidingKeys(phase.settings), "gate")) problems.add([...phase.path, key], message);
}

function gateRules(
  phase: MethodPhase,
  by: Measure,
  { data, recipe }: PlanContext,
): Pick<Selection, "margin" | "require" | "probes"> {
  const { settings, period, method } = phase;
  if (!settings.gate) return { margin: null };
  const gate = settings.gate === true ? {} : settings.gate;
  const probes = (gate.probes === false ? [] : recipe.probes).map(({ name }) => {
    const scoring = scoringOf(data, name);
    return { name, margin: gate.probeMargin ?? marginFor(scoring, scoring.scorer === "loss" ? "loss" : "reward") };
  });
  return {
    margin: gate.margin ?? marginFor(scoringOf(data, period), by),
    // An index holds its period's statements whatever a few questions show.
    require: gate.require ?? (method.onlyIndexes ? "no-harm" : "gain"),
    probes,
  };
}

/**
 * The gate's settings beyond its margin, unless they are those of release 7ab7e41. The probes' rows are left out, so
 * that adding or editing a probe replaces no finished phase.
 */
function gateIdentity({ settings: { gate } }: MethodPhase, { require }: Selection): unknown[] {
  if (!gate) return [];
  const { probes = true, probeMargin = null } = gate === true ? {} : gate;
  return require === "no-harm" && !probes ? [] : [require, probes, probeMargin];
}

/** A period's statements would be in the memory, and deployed, before the gate had judged them. */
export function checkGateComesFirst(phase: MethodPhase, phases: MethodPhase[], { problems }: Draft): void {
  const first = phases.find(({ period }) => period === phase.period);
  if (!phase.settings.gate || phase.method.onlyIndexes || !first?.method.onlyIndexes) return;
  const message = `comes too late, since ${first.settings.method} has already indexed the period. Put this phase first.`;
  problems.add([...phase.path, "gate"], message);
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
    ...gateRules(phase, by, context),
  };
  const judged = decidingKeys(phase.settings).length > 0 ? [...selection.earlier, phase.period] : [];
  const trials = selection.trials.map(({ training, candidates }) => [training.id, training.validating, candidates]);
  const hashes = judged.map((period) => validationHash(period, by, data, recipe));
  // A phase that only blends doesn't use validation rows, so they are no part of its identity.
  const decidedBy =
    judged.length > 0
      ? [trials, selection.margin, hashes, ...gateIdentity(phase, selection)]
      : [first.id, blendOf(phase)];
  const identity = { ...first.identity, selection: digest(decidedBy) };
  const tokens = sumBy(selection.trials, ({ training }) => training.tokens);
  return { ...first, id: digest(identity), identity, settings: phase.settings, tokens, selection };
}

/** Warns of validation sets that are large enough to be allowed, yet so small that much of a decision is luck. */
export function validationWarnings(phases: PlannedPhase[], data: Manifest): string[] {
  const scarce = phases.filter(isTrained).flatMap(({ period, training: { selection, validating } }) => {
    const decides = validating?.patience || (selection && (selection.margin !== null || selection.trials.length > 1));
    const rows = validationRows(data, period);
    const by = validating?.by ?? selection?.by;
    return by && decides && rows < 3 * FEWEST_ROWS[by] ? `${period} has ${counted(rows, "row")}` : [];
  });
  return scarce.length > 0
    ? [`There are few validation rows, so only large differences will show: ${briefly(uniq(scarce))}.`]
    : [];
}
