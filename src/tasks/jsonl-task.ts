// A task while it runs. Every kind has by then become the same JSONL.

import { join } from "node:path";
import { compact, memoize } from "es-toolkit";
import type { EnvironmentClient } from "../core/episodes/environment.js";
import { type FileSummary, fileName, scoringOf, trainingScoringOf } from "../core/manifest.js";
import type { ChainPlan } from "../core/plan.js";
import {
  type ChatLine,
  openingRow,
  type Reader,
  rowsOf,
  type TextLine,
  type TokenRow,
  wholeOf,
  withEarlier,
} from "../core/rows.js";
import type { Scoring } from "../core/scoring.js";
import type { Answer, Case, CaseSet, Episode, PreparedTask } from "../core/task.js";
import type { Protocol } from "../gain/chain.js";
import type { Arm, Prediction } from "../gain/prediction.js";
import { jsonLines } from "../support/files/text-files.js";
import type { Job } from "../support/job.js";
import { at } from "../support/lists.js";
import { environmentOf } from "./environments/process.js";
import { continuation, question } from "./episodes.js";
import { taskKindNamed } from "./kinds.js";
import { predictionsOf } from "./scoring/predictions.js";
import { judgeOf } from "./scoring/scorer.js";

export class JsonlTask implements PreparedTask {
  readonly protocol: Protocol;
  private readonly truths = new Map<string, Case[]>();

  constructor(
    private readonly plan: Pick<ChainPlan, "stream" | "data">,
    private readonly folder: string,
    private readonly job: Job,
  ) {
    this.protocol = taskKindNamed(plan.stream).protocol;
  }

  summary({ period, kind }: CaseSet): FileSummary | undefined {
    return this.plan.data.files[fileName(period, kind)];
  }

  scoring({ period, kind, byLoss }: CaseSet): Scoring {
    const scoring = (kind === "train" || kind === "validation" ? trainingScoringOf : scoringOf)(this.plan.data, period);
    // An environment has no right answers to take a loss on.
    return byLoss && !scoring.environment ? { ...scoring, scorer: "loss", labels: null } : scoring;
  }

  async *cases({ period, kind }: CaseSet): AsyncGenerator<Case> {
    const path = join(this.folder, fileName(period, kind));
    for await (const { value, line } of jsonLines<ChatLine | TextLine>(path)) {
      yield { ...value, id: value.id ?? `line ${line}`, period };
    }
  }

  async rows(own: Case, reader: Reader): Promise<TokenRow[]> {
    return withEarlier(own, await rowsOf(own, reader, this.plan.data.maxTokens), reader);
  }

  async scoredRows(own: Case, reader: Reader): Promise<TokenRow[]> {
    if ("messages" in own || !scoringOf(this.plan.data, own.period).firstRowOnly) return this.rows(own, reader);
    const tokens = await openingRow(own.content_split, this.plan.data.maxTokens, reader.tokenizer);
    return withEarlier(own, [{ name: own.id, tokens, firstTarget: 1 }], reader);
  }

  openText({ tokens }: TokenRow, length: number, seed: number, { tokenizer }: Reader): Episode {
    return continuation(tokens, length, seed, tokenizer);
  }

  open(own: Case): Episode {
    if (!("messages" in own)) throw new Error(`${own.id} is plain text, which asks nothing.`);
    const { schema } = scoringOf(this.plan.data, own.period);
    return { ...question(own, async (output) => (await this.trainingJudge(own.period))(output, own)), schema };
  }

  environment(period: string): EnvironmentClient | undefined {
    const planned = scoringOf(this.plan.data, period).environment;
    return planned && environmentOf(planned, this.job);
  }

  async predictions(set: CaseSet, answers: (Answer | undefined)[], arm: Arm): Promise<Prediction[]> {
    const scoring = this.scoring(set);
    const truths = await this.truthsOf(set);
    // A filing's items vote together, so one that lacks an answer takes the rest with it.
    const unanswered = new Set(truths.filter((_, row) => !answers[row]).map(wholeOf));
    const isAnswered = (_: unknown, row: number): boolean => !unanswered.has(wholeOf(at(truths, row)));
    return predictionsOf(
      truths.filter(isAnswered),
      compact(answers.filter(isAnswered)),
      scoring,
      set.period,
      arm,
      await judgeOf(scoring, this.job),
    );
  }

  private readonly trainingJudge = memoize((period: string) =>
    judgeOf(this.scoring({ period, kind: "train" }), this.job),
  );

  /** Kept for the next arm. Prompts and texts can be large, and few scorers read them. */
  private async truthsOf(set: CaseSet): Promise<Case[]> {
    const file = fileName(set.period, set.kind);
    const known = this.truths.get(file);
    if (known) return known;
    const truths: Case[] = [];
    const { module, formatAside } = this.scoring(set);
    for await (const own of this.cases(set)) {
      truths.push(module || formatAside ? own : { label: "", ...own, messages: [], content_split: "" });
    }
    this.truths.set(file, truths);
    return truths;
  }
}
