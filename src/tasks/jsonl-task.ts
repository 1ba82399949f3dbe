// A task while it runs. Every kind has by then become the same JSONL.

import { join } from "node:path";
import { compact, memoize } from "es-toolkit";
import { saidIn } from "../core/chat/messages.js";
import type { ChatTokenizer } from "../core/chat/tokenizer.js";
import type { EnvironmentClient } from "../core/episodes/environment.js";
import { type FileSummary, fileName, scoringOf, trainingScoringOf } from "../core/manifest.js";
import type { ChainPlan } from "../core/plan.js";
import {
  type ChatLine,
  openingRow,
  type PromptContext,
  promptTokens,
  rowsOf,
  type TextLine,
  type TokenRow,
  wholeOf,
  withEarlier,
} from "../core/rows.js";
import type { Scoring } from "../core/scoring.js";
import type { Statement } from "../core/statements.js";
import type { Answer, Case, CaseSet, Episode, HintValues, PreparedTask } from "../core/task.js";
import type { Protocol } from "../gain/chain.js";
import type { Arm, Prediction } from "../gain/prediction.js";
import type { RunFolder } from "../store/run/run-folder.js";
import { jsonLines } from "../support/files/text-files.js";
import type { Job } from "../support/job.js";
import { at } from "../support/lists.js";
import { draw } from "../support/random.js";
import { environmentOf } from "./environments/process.js";
import { taskKindNamed } from "./kinds.js";
import { StatementIndex } from "./scoring/claims.js";
import { endpointJudge } from "./scoring/endpoint-judge.js";
import { characterF1 } from "./scoring/matching.js";
import { predictionsOf } from "./scoring/predictions.js";
import { type Judge, judgeOf } from "./scoring/scorer.js";

export class JsonlTask implements PreparedTask {
  readonly protocol: Protocol;
  private readonly truths = new Map<string, Case[]>();
  private readonly statementsRead = new StatementIndex();
  private readonly periodsRead = new Set<string>();

  constructor(
    private readonly plan: Pick<ChainPlan, "stream" | "data">,
    private readonly folder: string,
    private readonly job: Job,
    /** Keeps the verdicts of a judge at an endpoint. */
    private readonly runFolder?: RunFolder,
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

  async rows(line: Case, promptContext: PromptContext): Promise<TokenRow[]> {
    return withEarlier(line, await rowsOf(line, promptContext, this.plan.data.maxTokens), promptContext);
  }

  async scoredRows(line: Case, promptContext: PromptContext): Promise<TokenRow[]> {
    if ("messages" in line || !scoringOf(this.plan.data, line.period).firstRowOnly)
      return this.rows(line, promptContext);
    const tokens = await openingRow(line.content_split, this.plan.data.maxTokens, promptContext.tokenizer);
    return withEarlier(line, [{ name: line.id, tokens, firstTarget: 1 }], promptContext);
  }

  openText({ tokens }: TokenRow, length: number, seed: number, { tokenizer }: PromptContext): Episode {
    return continuation(tokens, length, seed, tokenizer);
  }

  open(line: Case): Episode {
    if (!("messages" in line)) throw new Error(`${line.id} is plain text, which asks nothing.`);
    const { schema } = scoringOf(this.plan.data, line.period);
    return { ...question(line, async (output) => (await this.trainingJudge(line.period))(output, line)), schema };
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
    const asked = truths.filter(isAnswered);
    const answered = compact(answers.filter(isAnswered));
    return predictionsOf(asked, answered, scoring, set.period, arm, await this.judgeFor(set, asked, answered));
  }

  async withClaims(predictions: Prediction[], period: string): Promise<Prediction[]> {
    const statements = { period, kind: "statements" } as const;
    if (this.summary(statements) && !this.periodsRead.has(period)) {
      this.periodsRead.add(period);
      for await (const statement of this.cases(statements)) this.statementsRead.add(statement as Statement);
    }
    return predictions.map((row) => {
      const { questions } = scoringOf(this.plan.data, row.evalSet);
      return questions ? { ...row, claims: this.statementsRead.check(saidIn(row.output)) } : row;
    });
  }

  private async judgeFor(set: CaseSet, asked: Case[], answered: Answer[]): Promise<Judge> {
    const scoring = this.scoring(set);
    const { scorer, judge, replyWords } = scoring;
    if (scorer !== "contains" || !judge) return judgeOf(scoring, this.job);
    if (!this.runFolder) throw new Error("A judge's verdicts need a run folder to be stored in.");
    const replies = answered.flatMap(({ outputs }, row) =>
      outputs.map((output) => ({ output, row: at(asked, row) as ChatLine })),
    );
    const run = { folder: this.runFolder, job: this.job };
    return endpointJudge(replies, { judge, replyWords }, fileName(set.period, set.kind), run);
  }

  private readonly trainingJudge = memoize((period: string) =>
    judgeOf(this.scoring({ period, kind: "train" }), this.job),
  );

  /** A set's cases, cached for the next arm. Prompts and texts can be large, so they are kept only if the scorer reads them. */
  private async truthsOf(set: CaseSet): Promise<Case[]> {
    const file = fileName(set.period, set.kind);
    const known = this.truths.get(file);
    if (known) return known;
    const truths: Case[] = [];
    const { scorer, module, formatAside } = this.scoring(set);
    const readsPrompt = module || formatAside || scorer === "contains";
    for await (const line of this.cases(set)) {
      truths.push(readsPrompt ? line : { label: "", ...line, messages: [], content_split: "", copied: [] });
    }
    this.truths.set(file, truths);
    return truths;
  }
}

function hinted(line: ChatLine, hint: string, { output, feedback }: HintValues, tokenizer: ChatTokenizer): ChatLine {
  const last = line.messages.length - 2;
  const question = at(line.messages, last);
  const answer = at(line.messages, last + 1);
  const right = answer.tool_calls ? line.label : answer.content;
  const fills: Record<string, string | undefined> = {
    "{answer}": output === undefined ? right : tokenizer.asPlainText(saidIn(output)),
    "{feedback}": feedback && tokenizer.asPlainText(feedback),
  };
  const content = `${question.content}\n\n${hint.replace(/\{(?:answer|feedback)\}/g, (name) => fills[name] ?? name)}`;
  return { ...line, messages: line.messages.with(last, { ...question, content }) };
}

/** A chat, up to its last answer. */
export function question(line: ChatLine, judge: Episode["judge"]): Episode {
  return {
    prompt: (promptContext) => promptTokens(line, promptContext),
    hintedPrompt: (promptContext, hint, shown = {}) =>
      promptTokens(hinted(line, hint, shown, promptContext.tokenizer), promptContext),
    judge,
  };
}

/** How much of what precedes a continuation the teacher is shown with it, so that the teacher can find its place. */
const LEAD_IN_TOKENS = 16;

/**
 * Plain text asks nothing, so a model is given it up to a seeded place in its second half, and goes on. Its reward is
 * the similarity of its continuation to the real next `length` tokens.
 */
export function continuation(text: Int32Array, length: number, seed: number, tokenizer: ChatTokenizer): Episode {
  const earliest = Math.ceil(text.length / 2);
  const cut = earliest + Math.floor(draw(seed, "cut") * Math.max(0, text.length - length - earliest + 1));
  const prefix = text.subarray(0, cut);
  const wanted = text.subarray(cut, cut + length);
  return {
    prompt: async () => prefix,
    async hintedPrompt(_promptContext, _hint, { output } = {}) {
      const shown = output === undefined ? wanted : await tokenizer.encodeOnce(output);
      const start = tokenizer.textStart;
      const body = prefix.subarray(start.length);
      const hint = [...body.subarray(-LEAD_IN_TOKENS), ...shown, ...(await tokenizer.encode("\n\n"))];
      return Int32Array.from([...start, ...hint, ...body]);
    },
    async judge(output) {
      const right = await tokenizer.decode([...wanted].filter((id) => !tokenizer.stopTokens.includes(id)));
      return { answer: output || null, reward: characterF1(output, right) };
    },
  };
}
