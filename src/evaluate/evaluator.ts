// Gathers one phase's predictions from stored answers, computing those that are missing.
import { join } from "node:path";
import type { Context, State } from "../chain/context.js";
import { fileName, scoringOf } from "../core/manifest.js";
import type { PlannedPhase } from "../core/plan.js";
import type { ChatLine } from "../core/rows.js";
import { hasLearned, relationOf, stateBefore } from "../gain/chain.js";
import type { Arm, Prediction } from "../gain/prediction.js";
import type { EvaluationCost } from "../store/costs.js";
import { writeIfChanged } from "../support/durable.js";
import { jsonLinesText, jsonText } from "../support/json.js";
import { jsonLines } from "../support/text-files.js";
import { predictionsOf } from "./predictions.js";
import { answersOf, type Questions } from "./stored-answers.js";

export class Evaluator {
  private readonly truths = new Map<string, ChatLine[]>();
  /** So that a scorer of the user's own, which may be slow, judges each answer once. */
  private readonly predictions = new Map<string, Prediction[]>();
  private costs: EvaluationCost[] = [];

  constructor(private readonly context: Context) {}

  get heldOut(): Questions[] {
    return this.context.plan.evalSets.map((period) => ({ period, kind: "eval" }));
  }

  /** The rows that `phase` answers walk-forward. */
  unseenBy(phase: PlannedPhase): Questions[] {
    const { stream, evalSets, phases, timeline, data } = this.context.plan;
    return evalSets
      .filter((period) => stream === "filings" && stateBefore(period, phases, timeline) === phase)
      .flatMap((period) => (["eval", "forward"] as const).map((kind) => ({ period, kind })))
      .filter(({ period, kind }) => fileName(period, kind) in data.files);
  }

  /** The held-out rows that the verdict rests on where there are stages: those that the last phase has reached. */
  learnedBy(phase: PlannedPhase): Questions[] {
    const { stream, phases, timeline } = this.context.plan;
    const isLearned = ({ period }: Questions): boolean => hasLearned(relationOf(period, phase.period, timeline));
    return stream === "stages" && phase === phases.at(-1) ? this.heldOut.filter(isLearned) : [];
  }

  private async truthsOf({ period, kind }: Questions): Promise<ChatLine[]> {
    const path = join(this.context.folder.jsonl, fileName(period, kind));
    const rows = this.truths.get(path) ?? [];
    if (rows.length > 0) return rows;
    for await (const { value } of jsonLines<ChatLine>(path)) {
      // A filing's text is large, and no scorer of filings reads it.
      rows.push(value.filingDate ? { ...value, messages: [] } : value);
    }
    this.truths.set(path, rows);
    return rows;
  }

  /** One arm's predictions, on each of the sets for which they can be had. */
  async predict(
    arm: Arm,
    state: State,
    sets: Questions[],
    purpose: EvaluationCost["purpose"] = arm,
  ): Promise<Prediction[]> {
    const fastWeights = this.context.recipe.evaluate.fastWeights && arm !== "fast-weights-off";
    const predictions: Prediction[][] = [];
    for (const set of sets) {
      const answered = await answersOf(state, fastWeights, set, this.context);
      if (!answered) continue;
      const { key, tokens, deviceSeconds, answers } = answered;
      const scoring = scoringOf(this.context.plan.data, set.period);
      const known =
        this.predictions.get(`${key} ${set.period} ${set.kind}`) ??
        (await predictionsOf(await this.truthsOf(set), answers, scoring, set.period, arm));
      this.predictions.set(`${key} ${set.period} ${set.kind}`, known);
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

  /** Writes a phase's results, with the costs noted since those of the phase before. Says whether they are new. */
  async write(
    phase: PlannedPhase,
    rows: Record<"predictions" | "walkForward" | "online" | "within", Prediction[]>,
  ): Promise<boolean> {
    const files = this.context.folder.results(phase.name);
    await writeIfChanged(files.cost, jsonText(this.costs));
    this.costs = [];
    for (const kind of ["walkForward", "online", "within"] as const) {
      if (rows[kind].length > 0) await writeIfChanged(files[kind], jsonLinesText(rows[kind]));
    }
    // Last, since it is what says that the phase has been evaluated.
    return writeIfChanged(files.predictions, jsonLinesText(rows.predictions));
  }
}
