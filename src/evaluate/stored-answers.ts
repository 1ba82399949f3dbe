// A state's answers to a set of cases: computed once, stored by content, and resumed block by block.

import { sumBy } from "es-toolkit";
import { fileName, summaryOf } from "../core/manifest.js";
import { hasEarlierDocuments, type Memory, tokensAdded } from "../core/memory.js";
import { withPrompt } from "../core/rows.js";
import type { LoadedModel } from "../core/session.js";
import type { State } from "../core/state.js";
import type { Answer, Case, CaseSet } from "../core/task.js";
import { stopwatch } from "../engines/stopwatch.js";
import { type Spent, storedResult } from "../store/run/results.js";
import { makeOnce } from "../store/shared.js";
import { digest } from "../support/files/hash.js";
import { type Job, type Meter, meter, withPosition } from "../support/job.js";
import { at } from "../support/lists.js";
import { answerBlock, asQuestion, blocks, type Question, samplingFor } from "./answer.js";
import type { EvaluationContext } from "./context.js";
import type { Predictor, PromptEditor } from "./controls/control.js";
import { earlierVersions, questionHash, type SetVersion } from "./earlier-rows.js";
import { blocksOfEpisodes, playCases } from "./episodes.js";
import { retrievedFor, statementHashes } from "./retrieval.js";
import { reusingAnswers } from "./reused-answers.js";

/** The stored answers to a set's first rows, and what they cost. */
interface AnswerProgress extends Spent {
  answers: Answer[];
  promptTokens: number;
}

type Cases = AsyncIterable<Case> | Case[];

/** A job whose progress events say which state answers which set. */
export function evaluatingJob(job: Job, state: State, { period, kind }: CaseSet, fastWeights?: boolean): Job {
  const switches = state.checkpoint.ttt && fastWeights !== undefined && { fastWeights };
  return withPosition(job, () => ({ activity: "evaluating", state: state.label, set: { period, kind }, ...switches }));
}

async function* skip(count: number, cases: Cases): AsyncGenerator<Case> {
  let index = 0;
  for await (const row of cases) if (index++ >= count) yield row;
}

function describeRows({ period, kind }: CaseSet): string {
  if (kind === "eval") return period;
  if (kind === "statements") return `the statements of ${period}`;
  if (kind === "train") return `the training rows of ${period}`;
  return kind === "validation" ? `the validation rows of ${period}` : `the rest of ${period}`;
}

/** Finds a state's answers to one version of a set. */
async function findAnswers(
  state: State,
  set: CaseSet,
  { summary, scoring }: Pick<SetVersion, "summary" | "scoring">,
  context: EvaluationContext,
  wantsFastWeights = context.recipe.evaluate.fastWeights,
) {
  const { recipe, plan } = context;
  const sampling = samplingFor(scoring, recipe);
  const positionTokens = sampling || set.kind === "validation" ? undefined : recipe.evaluate.positionTokens;
  const fastWeights = wantsFastWeights && state.checkpoint.ttt !== null;
  const decidedBy = {
    checkpoint: state.checkpoint.digest,
    memory: state.memory,
    fastWeights,
    prompts: summary.content,
    ...(hasEarlierDocuments(state.memory) && { placed: [summary.dates, summary.subjects] }),
    ...(state.memory.retrieval && { statements: statementHashes(state.memory.retrieval.periods, plan) }),
    ...(summary.copied && { copied: summary.copied }),
    asking: sampling ?? plan.data.maxTokens,
    ...(positionTokens && { positionTokens }),
  };
  return { ...(await storedResult<AnswerProgress>(decidedBy, context)), sampling, positionTokens, fastWeights };
}

/** A state's answers to the rows that were in the set before its data was edited. Undefined if there are none. */
async function answersBeforeEdit(
  state: State,
  set: CaseSet,
  context: EvaluationContext,
  fastWeights: boolean | undefined,
): ReturnType<Predictor> {
  const { task } = context;
  const scoring = task.scoring(set);
  const answerTo = new Map<string, Answer>();
  let latest: (Spent & { key: string }) | undefined;
  for (const { summary, rows, scoring: oldScoring } of await earlierVersions(set, context)) {
    if (digest([oldScoring.environment]) !== digest([scoring.environment])) continue;
    // The edit may have changed the longest right answer, and with it the room for a reply.
    const version = { summary, scoring: { ...scoring, answerTokens: oldScoring.answerTokens ?? 0 } };
    const { key, stored } = await findAnswers(state, set, version, context, fastWeights);
    for (const [row, answer] of stored?.answers.entries() ?? []) answerTo.set(at(rows, row), answer);
    if (stored) latest = { ...stored, key };
  }
  if (!latest) return undefined;
  const answers: (Answer | undefined)[] = [];
  for await (const row of task.cases(set)) answers.push(answerTo.get(questionHash(row, scoring)));
  return { ...latest, answers };
}

/**
 * What is stored of a state's answers, and how to get the rest from an engine that holds its weights.
 * `editedCases` are asked in place of the set's cases, and the answers are then stored by their content.
 */
export async function openAnswers(
  state: State,
  set: CaseSet,
  context: EvaluationContext,
  { editedCases, ...switches }: { fastWeights?: boolean; editedCases?: Case[] } = {},
) {
  const { plan, task, job } = context;
  const scoring = task.scoring(set);
  const environment = task.environment(set.period);
  const summary = {
    ...summaryOf(plan.data, fileName(set.period, set.kind)),
    ...(editedCases && { content: digest(editedCases.map((row) => [row.id, questionHash(row, scoring)])) }),
  };
  const file = await findAnswers(state, set, { summary, scoring }, context, switches.fastWeights);
  const { key, path, store, sampling, positionTokens, fastWeights } = file;
  const progress = file.stored ?? { answers: [], promptTokens: 0, tokens: 0, deviceSeconds: 0 };
  const subject = `${state.label}${state.checkpoint.ttt && !fastWeights ? " (fast weights off)" : ""} on ${describeRows(set)}`;

  async function append(answers: Answer[], tokens: number, deviceSeconds: number): Promise<void> {
    progress.answers.push(...answers);
    progress.tokens += tokens;
    progress.deviceSeconds += deviceSeconds;
    await store(progress);
  }

  async function play(loaded: LoadedModel, cases: Cases, memory: Memory, report?: Meter): Promise<void> {
    if (!environment || !sampling) return;
    const player = { ...loaded, environment, memory, fastWeights, job };
    const unplayed: Case[] = [];
    for await (const row of cases) unplayed.push(row);
    for (const block of blocksOfEpisodes(unplayed, environment, sampling.samples)) {
      const elapsed = stopwatch(loaded.engine);
      const onPlayed = (played: number) => report?.(progress.answers.length + played);
      const { answers, tokens } = await playCases(block, player, sampling, onPlayed);
      await append(answers, tokens, elapsed());
    }
  }

  async function ask(loaded: LoadedModel, cases: Cases, memory: Memory, report?: Meter): Promise<void> {
    const { engine, tokenizer } = loaded;
    const policy = { engine, tokenizer, memory, job };
    const onProgress = (tokens: number) => report?.(progress.promptTokens + tokens);
    const compute = (block: Question[]) =>
      answerBlock(policy, block, sampling, { fastWeights, onProgress, positionTokens });
    const asking = { checkpoint: state.checkpoint.digest, fastWeights, sampling, set };
    const answersTo = memory.retrieval && sampling ? await reusingAnswers(compute, asking, context) : compute;
    const replyTokens = sampling?.maxNewTokens ?? scoring.answerTokens ?? 0;
    // Tokenised ahead, since a block ends by its tokens.
    async function* questions() {
      for await (const row of cases) {
        const asked = await retrievedFor(row, { memory, replyTokens }, loaded, context);
        yield await asQuestion(asked, sampling !== null, policy, task);
      }
    }
    for await (const block of blocks(questions(), engine.info.processes)) {
      const elapsed = stopwatch(engine);
      const answers = await answersTo(block);
      const promptTokens = sumBy(block, ({ tokens }) => tokens);
      progress.promptTokens += promptTokens;
      await append(answers, promptTokens + sumBy(answers, ({ written }) => written), elapsed());
      report?.(progress.promptTokens);
    }
  }

  /** Answers the cases that it is given, which must be the next ones. */
  const extend = environment ? play : ask;

  /** Answers all the remaining cases. A transient state's `memory` is the learner's. */
  async function complete(loaded: LoadedModel, memory = state.memory): Promise<void> {
    const memoryTokens = summary.rows * (await tokensAdded(memory, loaded.tokenizer));
    const tokens = editedCases || memory.retrieval ? null : summary.tokens + memoryTokens;
    const evaluating = evaluatingJob(job, state, set, fastWeights);
    const report = environment
      ? meter(evaluating, `Evaluating ${subject}`, "episodes", summary.rows, progress.answers.length)
      : meter(evaluating, `Evaluating ${subject}`, "tokens", tokens, progress.promptTokens);
    await extend(loaded, skip(progress.answers.length, editedCases ?? task.cases(set)), memory, report);
  }
  return { key, path, subject, progress, isComplete: progress.answers.length === summary.rows, extend, complete };
}

/** Each case with its new prompt before its right answer. Undefined if the cases are texts or episodes. */
async function editCases(
  set: CaseSet,
  editPrompt: PromptEditor,
  { task, recipe }: EvaluationContext,
): Promise<Case[] | undefined> {
  const replyTokens = samplingFor(task.scoring(set), recipe)?.maxNewTokens ?? 0;
  const edited: Case[] = [];
  for await (const row of task.cases(set)) {
    if (!("messages" in row) || row.case) return undefined;
    edited.push(withPrompt(row, await editPrompt(row, replyTokens)));
  }
  return edited;
}

/** Loads the state for the answers that aren't stored. A state whose checkpoint was pruned has only the stored ones. */
export function predictorOf(
  state: State,
  context: EvaluationContext,
  { fastWeights, editPrompt }: { fastWeights?: boolean; editPrompt?: PromptEditor } = {},
): Predictor {
  const { session, shared, job } = context;
  return async (set) => {
    const editedCases = editPrompt && (await editCases(set, editPrompt, context));
    if (editPrompt && !editedCases) return undefined;
    const answers = await openAnswers(state, set, context, { fastWeights, editedCases });
    const { key, path, progress } = answers;
    if (answers.isComplete) return { ...progress, key };
    if (!state.checkpoint.locate) return editPrompt ? undefined : answersBeforeEdit(state, set, context, fastWeights);
    const what = `evaluating ${answers.subject}`;
    const answered = await makeOnce({ shared, key, path, what }, job, async () => {
      await session.supervise(what, async () => answers.complete(await session.load(state)));
      return progress;
    });
    return { ...answered, key };
  };
}
