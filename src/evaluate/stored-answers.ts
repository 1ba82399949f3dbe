// A state's answers on a file of rows, computed once and resumed block by block.
import { join } from "node:path";
import { sum } from "es-toolkit";
import type { Context, State } from "../chain/context.js";
import { fileName, scoringOf, summaryOf } from "../core/manifest.js";
import { type Memory, tokensAdded } from "../core/memory.js";
import { type ChatLine, promptTokens, rowsOf } from "../core/rows.js";
import type { Loaded } from "../core/session.js";
import { withStepDown } from "../engines/step-down.js";
import { stopwatch } from "../engines/stopwatch.js";
import { readChecksummed, writeChecksummed } from "../store/checksummed.js";
import type { Spent } from "../store/costs.js";
import { makeOnce } from "../store/shared.js";
import { digest } from "../support/hash.js";
import { type Meter, meter } from "../support/job.js";
import { jsonLines } from "../support/text-files.js";
import { type Answer, answer, askingOf, measureLoss, promptQuestion, type Question } from "./answer.js";

/** For each process. */
const BLOCK = { rows: 64, tokens: 16_384 };

export interface Stored<Result> {
  key: string;
  path: string;
  stored: Result | undefined;
  store: (result: Result) => Promise<void>;
}

/** A file named by everything that decides its content, so that a stale one can never be found. */
export async function storedResult<Result extends object>(
  decidedBy: object,
  { folder, job }: Context,
): Promise<Stored<Result>> {
  const key = digest(decidedBy).slice(0, 32);
  const path = join(folder.answers, `${key}.json`);
  const warn = (): void => job.emit({ type: "warning", message: `${path} is damaged, so it is computed again.` });
  return {
    key,
    path,
    stored: await readChecksummed<Result>(path, warn),
    store: (result) => writeChecksummed(path, result),
  };
}

/** A period's held-out rows, or its training rows: for a state that came before them, or one that learns them online. */
export interface Questions {
  period: string;
  kind: "eval" | "forward" | "online";
}

export interface Answered extends Spent {
  answers: Answer[];
  promptTokens: number;
}

function tokensIn(questions: Question[]): number {
  return sum(questions.flatMap(({ rows }) => rows.map(({ tokens }) => tokens.length)));
}

/** Rows that share a pass affect each other's rounding, so blocks end at the same rows however often a run stops. */
async function* blocks<Line>(
  lines: AsyncIterable<Line> | Iterable<Line>,
  questionOf: (line: Line) => Promise<Question>,
  processes: number,
): AsyncGenerator<Question[]> {
  let block: Question[] = [];
  for await (const line of lines) {
    block.push(await questionOf(line));
    // A block is a multiple of the processes, so that none waits while another reads one more long row.
    if (
      block.length % processes !== 0 ||
      (block.length < processes * BLOCK.rows && tokensIn(block) < processes * BLOCK.tokens)
    )
      continue;
    yield block;
    block = [];
  }
  if (block.length > 0) yield block;
}

async function* linesAfter(path: string, skipped: number): AsyncGenerator<ChatLine> {
  for await (const { value, line } of jsonLines<ChatLine>(path)) if (line > skipped) yield value;
}

/** What is stored of a state's answers, and how to get the rest from an engine that holds its weights. */
export async function answering(
  state: Pick<State, "label" | "digest" | "ttt" | "memory">,
  wantsFastWeights: boolean,
  { period, kind }: Questions,
  context: Context,
) {
  const { folder, recipe, plan, job } = context;
  const file = fileName(period, kind);
  const [summary, scoring, { maxTokens }] = [summaryOf(plan.data, file), scoringOf(plan.data, period), plan.data];
  const asking = scoring.scorer === "loss" ? null : askingOf(recipe.evaluate, recipe.seed, scoring);
  const fastWeights = wantsFastWeights && state.ttt !== null;
  const decidedBy = {
    checkpoint: state.digest,
    memory: state.memory,
    fastWeights,
    prompts: summary.content,
    asking: asking ?? maxTokens,
  };
  const { key, path, stored, store } = await storedResult<Answered>(decidedBy, context);
  const done = stored ?? { answers: [], promptTokens: 0, tokens: 0, deviceSeconds: 0 };
  const rows = kind === "eval" ? period : `the rest of ${period}`;
  const subject = `${state.label}${state.ttt && !fastWeights ? " (fast weights off)" : ""} on ${rows}`;

  /** Answers `lines`, which must be the next ones. */
  async function extend(
    { engine, tokenizer }: Loaded,
    lines: AsyncIterable<ChatLine> | ChatLine[],
    memory: Memory,
    report: Meter = () => {},
  ): Promise<void> {
    const questionOf = async (line: ChatLine): Promise<Question> => {
      if (!asking) return { id: line.id, rows: await rowsOf(line, { tokenizer, maxTokens, memory }) };
      return promptQuestion(line.id, await promptTokens(line, memory, tokenizer));
    };
    const call = {
      signal: job.signal,
      fastWeights,
      onProgress: (tokens: number) => report(done.promptTokens + tokens),
    };
    for await (const block of blocks(lines, questionOf, engine.info.processes)) {
      const spent = stopwatch(engine);
      const answers = await withStepDown(engine, job, () =>
        asking ? answer(engine, tokenizer, block, asking, call) : measureLoss(engine, block, call),
      );
      done.answers.push(...answers);
      done.promptTokens += tokensIn(block);
      done.tokens += tokensIn(block) + sum(answers.map(({ written }) => written));
      done.deviceSeconds += spent();
      await store(done);
      report(done.promptTokens);
    }
  }

  /** `memory` is for a state that is only passed through, whose own can't be known before or after. */
  async function finish(loaded: Loaded, memory = state.memory): Promise<void> {
    const added = summary.rows * (await tokensAdded(memory, loaded.tokenizer));
    const report = meter(job, `Evaluating ${subject}`, "tokens", summary.tokens + added, done.promptTokens);
    await extend(loaded, linesAfter(join(folder.jsonl, file), done.answers.length), memory, report);
  }
  return { key, path, subject, done, isDone: done.answers.length === summary.rows, extend, finish };
}

/** Undefined if they were never computed and the checkpoint has been pruned. */
export async function answersOf(
  state: State,
  wantsFastWeights: boolean,
  questions: Questions,
  context: Context,
): Promise<(Answered & { key: string }) | undefined> {
  const { session, shared, job } = context;
  const { key, path, subject, done, isDone, finish } = await answering(state, wantsFastWeights, questions, context);
  if (isDone) return { ...done, key };
  if (!state.locate) return undefined;
  const what = `evaluating ${subject}`;
  const answered = await makeOnce({ shared, key, path, what }, job, async () => {
    await session.supervise(what, async () => finish(await session.load(state)));
    return done;
  });
  return { ...answered, key };
}
