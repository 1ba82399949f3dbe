// Gathers one phase's predictions from stored answers, computing those that are missing.
import { join } from "node:path";
import { predictionOf, type Truth } from "../evaluate/answer.js";
import { stateBefore } from "../gain/chain.js";
import type { Arm, Prediction } from "../gain/prediction.js";
import type { PlannedPhase } from "../recipe/plan.js";
import type { EvaluationCost } from "../store/costs.js";
import { jsonLinesText, jsonText, writeIfChanged } from "../support/durable.js";
import { at } from "../support/lists.js";
import { jsonLines } from "../support/text-files.js";
import { fileName } from "../tasks/manifest.js";
import type { ChatLine } from "../tasks/rows.js";
import type { Checkpoint, Context } from "./context.js";
import { answersOf, type Questions } from "./stored-answers.js";

export class Evaluator {
  private readonly truths = new Map<string, Truth[]>();
  private costs: EvaluationCost[] = [];

  constructor(private readonly context: Context) {}

  get heldOut(): Questions[] {
    return this.context.plan.evalSets.map((period) => ({ period, kind: "eval" }));
  }

  /** The rows that `phase` answers walk-forward. */
  unseenBy(phase: PlannedPhase): Questions[] {
    const { evalSets, phases, timeline, data } = this.context.plan;
    return evalSets
      .filter((period) => stateBefore(period, phases, timeline) === phase)
      .flatMap((period) => (["eval", "forward"] as const).map((kind) => ({ period, kind })))
      .filter(({ period, kind }) => fileName(period, kind) in data.files);
  }

  private async truthsOf({ period, kind }: Questions): Promise<Truth[]> {
    const path = join(this.context.folder.jsonl, fileName(period, kind));
    const rows = this.truths.get(path) ?? [];
    if (rows.length > 0) return rows;
    for await (const { value } of jsonLines<ChatLine>(path)) {
      const { messages: _, ...truth } = value;
      rows.push(truth);
    }
    this.truths.set(path, rows);
    return rows;
  }

  /** One arm's predictions, on each of the sets for which they can be had. */
  async predict(
    arm: Arm,
    checkpoint: Checkpoint,
    sets: Questions[],
    purpose: EvaluationCost["purpose"] = arm,
  ): Promise<Prediction[]> {
    const fastWeights = this.context.recipe.evaluate.fastWeights && arm !== "fast-weights-off";
    const predictions: Prediction[][] = [];
    for (const set of sets) {
      const answered = await answersOf(checkpoint, fastWeights, set, this.context);
      if (!answered) continue;
      const { key, tokens, deviceSeconds, answers } = answered;
      const truths = await this.truthsOf(set);
      predictions.push(answers.map((answer, row) => predictionOf(at(truths, row), answer, set.period, arm)));
      this.note({ key, purpose, tokens, deviceSeconds });
    }
    return predictions.flat();
  }

  /** A result that serves two purposes is charged to the first. */
  note(...costs: EvaluationCost[]): void {
    this.costs.push(...costs.filter(({ key }) => !this.costs.some((known) => known.key === key)));
  }

  /** Writes a phase's results, with the costs noted since those of the phase before. Says whether they are new. */
  async write(
    phase: PlannedPhase,
    rows: Record<"predictions" | "walkForward" | "within", Prediction[]>,
  ): Promise<boolean> {
    const files = this.context.folder.results(phase.name);
    await writeIfChanged(files.cost, jsonText(this.costs));
    this.costs = [];
    if (rows.walkForward.length > 0) await writeIfChanged(files.walkForward, jsonLinesText(rows.walkForward));
    if (rows.within.length > 0) await writeIfChanged(files.within, jsonLinesText(rows.within));
    // Last, since it is what says that the phase has been evaluated.
    return writeIfChanged(files.predictions, jsonLinesText(rows.predictions));
  }
}
