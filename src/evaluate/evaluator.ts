// Turns stored answers into predictions, computing those that are missing, and keeps the account of their cost.
import type { CaseSet } from "../core/task.js";
import type { Arm, Prediction } from "../gain/prediction.js";
import type { EvaluationCost } from "../store/run/results.js";
import type { EvaluationContext } from "./context.js";
import type { Predictor } from "./controls/control.js";

export class Evaluator {
  /** So that a scorer of the user's own, which may be slow, judges each answer once. */
  private readonly judged = new Map<string, Prediction[]>();
  private costs: EvaluationCost[] = [];

  constructor(readonly context: EvaluationContext) {}

  /** One arm's predictions, on each of the sets for which they can be had. */
  async predict(
    arm: Arm,
    respondent: Predictor,
    sets: CaseSet[],
    purpose: EvaluationCost["purpose"] = arm,
  ): Promise<Prediction[]> {
    const predictions: Prediction[][] = [];
    for (const set of sets) {
      const answered = await respondent(set);
      if (!answered) continue;
      const { key, tokens, deviceSeconds, answers } = answered;
      const name = `${key} ${set.period} ${set.kind}`;
      const known = this.judged.get(name) ?? (await this.context.task.predictions(set, answers, arm));
      this.judged.set(name, known);
      predictions.push(known.map((prediction) => ({ ...prediction, arm })));
      this.note({ key, purpose, tokens, deviceSeconds });
    }
    return predictions.flat();
  }

  note(...costs: EvaluationCost[]): void {
    this.costs.push(
      ...costs.filter(
        ({ key, purpose }) => !this.costs.some((known) => known.key === key && known.purpose === purpose),
      ),
    );
  }

  /** Those noted since the last call. */
  takeCosts(): EvaluationCost[] {
    return this.costs.splice(0);
  }
}
