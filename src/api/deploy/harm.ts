// Keeps a state that did harm from leaving its run unnoticed.

import { existsSync } from "node:fs";
import { partition } from "es-toolkit";
import { marginFor, scoringOf } from "../../core/manifest.js";
import type { ChainPlan } from "../../core/plan.js";
import { type HarmTest, harmIn } from "../../gain/gate.js";
import { byPeriod } from "../../gain/pairs.js";
import { hasNewText, type Prediction } from "../../gain/prediction.js";
import { paired } from "../../gain/selection.js";
import { gainWithUnit } from "../../gain/stats/format.js";
import { hasLoss } from "../../gain/stats/loss.js";
import { isAccepted, requireRunRecord } from "../../store/run/records.js";
import { readPredictions } from "../../store/run/results.js";
import { InputError } from "../../support/errors.js";
import { grouped } from "../../support/lists.js";
import { briefly, counted } from "../../support/words.js";
import type { Source } from "./source.js";

export interface HarmOptions {
  /** Takes a run's state even if its evaluation shows that it did harm, or it hasn't been evaluated. */
  allowHarm?: boolean;
}

const REMEDY = "Choose another phase with --phase, or add --allow-harm to take it all the same.";

/** Each probe alone, and the periods pooled by their measure, so that a net gain may cost one period something. */
function testsOf(state: Prediction[], rival: Prediction[], { timeline, data }: ChainPlan): HarmTest[] {
  const sets = [...byPeriod(paired(state, rival))].map(([name, pairs]) => ({
    name,
    pairs,
    margin: marginFor(scoringOf(data, name), hasLoss(pairs) ? "loss" : "reward"),
  }));
  const [periods, probes] = partition(sets, ({ name }) => timeline.includes(name));
  const pools = [...grouped(periods, ({ margin }) => margin)].map(([margin, alike]) => ({
    margin,
    pairs: alike.flatMap(({ pairs }) => pairs),
  }));
  return [...probes, ...pools];
}

/** Applies the gate's default rule to the run's held-out rows, against the stateless model and the state before. */
export async function checkHarmless({ origin }: Source, { allowHarm }: HarmOptions): Promise<void> {
  if (allowHarm || !origin) return;
  const { run, chain } = origin;
  const { plan } = await requireRunRecord(run);
  const position = chain.findLastIndex(isAccepted);
  const name = chain[position]?.planned.name;
  if (!plan || !name) return;
  if (!existsSync(run.results(name).predictions))
    throw new InputError(`${name} isn't evaluated yet, so it may have done harm. Let the run go on. ${REMEDY}`);

  async function answersOf(evaluated: string | undefined, arm: string): Promise<Prediction[]> {
    const predictions = evaluated ? await readPredictions(run.results(evaluated).predictions) : [];
    return predictions.filter((row) => row.arm === arm && hasNewText(row));
  }
  const state = await answersOf(name, "stateful");
  const rivals = {
    "the stateless model": await answersOf(name, "stateless"),
    "the state before it": await answersOf(chain[position - 1]?.planned.name, "stateful"),
  };
  for (const [rival, answers] of Object.entries(rivals)) {
    const tests = testsOf(state, answers, plan);
    const harm = harmIn(tests, 2 * tests.length);
    if (!harm) continue;
    const where = `${counted(harm.rows, "held-out row")} of ${briefly(harm.periods)}`;
    throw new InputError(
      `${name} did harm: on the ${where} it is worse than ${rival}, a gain of ${gainWithUnit(harm)}. ${REMEDY}`,
    );
  }
}
