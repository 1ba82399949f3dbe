// A state's answers on a set of cases, computed once and resumed block by block.

import { sumBy } from "es-toolkit";
import { fileName, summaryOf } from "../core/manifest.js";
import { hasEarlierDocuments, leadOf, type Memory, tokensAdded } from "../core/memory.js";
import type { Reader } from "../core/rows.js";
import type { LoadedModel } from "../core/session.js";
import type { State } from "../core/state.js";
import type { Answer, Case, CaseSet, PreparedTask } from "../core/task.js";
import { tokensRead } from "../engines/contract.js";
import { stopwatch } from "../engines/stopwatch.js";
import { type Spent, storedResult } from "../store/run/results.js";
import { makeOnce } from "../store/shared.js";
import { digest } from "../support/files/hash.js";
import { type Meter, meter } from "../support/job.js";
import { at } from "../support/lists.js";
import { answer, answerSettingsOf, measureLoss } from "./answer.js";
import { blocks } from "./blocks.js";
import type { EvaluationContext } from "./context.js";
import type { Predictor } from "./controls/control.js";
import { earlierVersions, questionHash, type SetVersion } from "./earlier-rows.js";
import { blocksOfEpisodes, type Player, playCases } from "./episodes.js";

export interface Answered extends Spent {
  answers: Answer[];
  promptTokens: number;
}

async function* after<Item>(skipped: number, items: AsyncIterable<Item>): AsyncGenerator<Item> {
  let place = 0;
  for await (const item of items) if (place++ >= skipped) yield item;
}

/** A case as the tokens that a state is given: a prompt if it `isAsked`, and else the rows whose loss is measured. */
export async function asQuestion(own: Case, isAsked: boolean, reader: Reader, task: PreparedTask) {
  const episode = isAsked ? task.open(own) : undefined;
  const prompt = (await episode?.prompt(reader)) ?? new Int32Array();
  const rows = isAsked ? [] : await task.scoredRows(own, reader);
  const lead = isAsked ? await leadOf(own, reader.memory, reader.tokenizer) : {};
  const tokens = sumBy([{ tokens: prompt, ...lead }, ...rows], tokensRead);
  return {
    id: own.id,
    lead,
    episode: { prompt: async () => prompt, schema: episode?.schema },
    rows,
    tokens,
    opening: rows[0]?.tokens ?? prompt,
  };
}

/** A state's stored answers to one version of a set. */
async function storedAnswers(
  state: State,
  wantsFastWeights: boolean,
  set: CaseSet,
  { summary, scoring }: Pick<SetVersion, "summary" | "scoring">,
  context: EvaluationContext,
) {
  const { recipe, plan } = context;
  const asking = scoring.scorer === "loss" ? null : answerSettingsOf(recipe.evaluate, recipe.seed, scoring);
  const positionTokens = asking || set.kind === "validation" ? undefined : recipe.evaluate.positionTokens;
  const fastWeights = wantsFastWeights && state.checkpoint.ttt !== null;
  const decidedBy = {
    checkpoint: state.checkpoint.digest,
    memory: state.memory,
    fastWeights,
    prompts: summary.content,
    ...(hasEarlierDocuments(state.memory) && { placed: [summary.dates, summary.subjects] }),
    asking: asking ?? plan.data.maxTokens,
    ...(positionTokens && { positionTokens }),
  };
  return { ...(await storedResult<Answered>(decidedBy, context)), asking, positionTokens, fastWeights };
}

/** Its answers to the set's rows that were there before an edit. Undefined if there are none. */
async function answersBeforeEdit(
  state: State,
  fastWeights: boolean,
  set: CaseSet,
  context: EvaluationContext,
): ReturnType<Predictor> {
  const { task } = context;
  const scoring = task.scoring(set);
  const answerTo = new Map<string, Answer>();
  let latest: (Spent & { key: string }) | undefined;
  for (const { summary, rows, scoring: then } of await earlierVersions(set, context)) {
    if (digest([then.environment]) !== digest([scoring.environment])) continue;
    // The edit may have changed the longest right answer, and with it the room for a reply.
    const version = { summary, scoring: { ...scoring, answerTokens: then.answerTokens ?? 0 } };
    const { key, stored } = await storedAnswers(state, fastWeights, set, version, context);
    for (const [row, answer] of stored?.answers.entries() ?? []) answerTo.set(at(rows, row), answer);
    if (stored) latest = { ...stored, key };
  }
  if (!latest) return undefined;
  const answers: (Answer | undefined)[] = [];
  for await (const row of task.cases(set)) answers.push(answerTo.get(questionHash(row, scoring)));
  return { ...latest, answers };
}

/** What is stored of a state's answers, and how to get the rest from an engine that holds its weights. */
export async function answering(state: State, wantsFastWeights: boolean, set: CaseSet, context: EvaluationContext) {
  const { plan, task, job } = context;
  const summary = summaryOf(plan.data, fileName(set.period, set.kind));
  const version = { summary, scoring: task.scoring(set) };
  const { key, path, stored, store, asking, positionTokens, fastWeights } = await storedAnswers(
    state,
    wantsFastWeights,
    set,
    version,
    context,
  );
  const { ttt } = state.checkpoint;
  const done = stored ?? { answers: [], promptTokens: 0, tokens: 0, deviceSeconds: 0 };
  const rows =
    { eval: set.period, validation: `the validation rows of ${set.period}` }[set.kind as string] ??
    `the rest of ${set.period}`;
  const subject = `${state.label}${ttt && !fastWeights ? " (fast weights off)" : ""} on ${rows}`;

  const environment = task.environment(set.period);

  async function extendByPlaying(
    loaded: LoadedModel,
    cases: AsyncIterable<Case> | Case[],
    memory: Memory,
    report: Meter = () => {},
  ): Promise<void> {
    if (!environment || !asking) return;
    const [all, player]: [Case[], Player] = [[], { ...loaded, environment, memory, switches: { fastWeights }, job }];
    for await (const own of cases) all.push(own);
    for (const block of blocksOfEpisodes(all, environment, asking.samples)) {
      const spent = stopwatch(loaded.engine);
      const { answers, tokens } = await playCases(block, player, asking, (played) =>
        report(done.answers.length + played),
      );
      done.answers.push(...answers);
      done.tokens += tokens;
      done.deviceSeconds += spent();
      await store(done);
    }
  }

  async function extendByAsking(
    { engine, tokenizer }: LoadedModel,
    cases: AsyncIterable<Case> | Case[],
    memory: Memory,
    report: Meter = () => {},
  ): Promise<void> {
    const policy = { engine, tokenizer, memory, job };
    const call = {
      fastWeights,
      onProgress: (tokens: number) => report(done.promptTokens + tokens),
    };
    // Tokenised ahead, since a block ends by its tokens.
    async function* tokenised() {
      for await (const own of cases) yield await asQuestion(own, asking !== null, policy, task);
    }
    for await (const block of blocks(tokenised(), engine.info.processes)) {
      const [spent, read] = [stopwatch(engine), sumBy(block, ({ tokens }) => tokens)];
      const answers = await (asking
        ? answer(policy, block, asking, call)
        : measureLoss(policy, block, call, positionTokens));
      done.answers.push(...answers);
      done.promptTokens += read;
      done.tokens += read + sumBy(answers, ({ written }) => written);
      done.deviceSeconds += spent();
      await store(done);
      report(done.promptTokens);
    }
  }

  /** Answers the cases that it is given, which must be the next ones. */
  const extend = environment ? extendByPlaying : extendByAsking;

  /** `memory` is for a state that is only passed through, whose own can't be known before or after. */
  async function finish(loaded: LoadedModel, memory = state.memory): Promise<void> {
    const added = summary.rows * (await tokensAdded(memory, loaded.tokenizer));
    const report = environment
      ? meter(job, `Evaluating ${subject}`, "episodes", summary.rows, done.answers.length)
      : meter(job, `Evaluating ${subject}`, "tokens", summary.tokens + added, done.promptTokens);
    await extend(loaded, after(done.answers.length, task.cases(set)), memory, report);
  }
  return { key, path, subject, done, isDone: done.answers.length === summary.rows, extend, finish };
}

/** It has no answers where they were never computed and its checkpoint has been pruned. */
export function predictorOf(
  state: State,
  context: EvaluationContext,
  fastWeights = context.recipe.evaluate.fastWeights,
): Predictor {
  const { session, shared, job } = context;
  return async (set) => {
    const { key, path, subject, done, isDone, finish } = await answering(state, fastWeights, set, context);
    if (isDone) return { ...done, key };
    if (!state.checkpoint.locate) return answersBeforeEdit(state, fastWeights, set, context);
    const what = `evaluating ${subject}`;
    const answered = await makeOnce({ shared, key, path, what }, job, async () => {
      await session.supervise(what, async () => finish(await session.load(state)));
      return done;
    });
    return { ...answered, key };
  };
}
