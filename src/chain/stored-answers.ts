// A checkpoint's answers on a file of rows, computed once and resumed block by block.
import { join } from "node:path";
import { fitInMemory } from "../engines/fit-memory.js";
import { stopwatch } from "../engines/stopwatch.js";
import { type Answer, answer, askingOf, type Question } from "../evaluate/answer.js";
import type { Spent } from "../store/costs.js";
import { digest } from "../support/hash.js";
import { meter } from "../support/job.js";
import { sum } from "../support/lists.js";
import { readSealed, writeSealed } from "../support/sealed.js";
import { makeOnce } from "../support/shared.js";
import { jsonLines } from "../support/text-files.js";
import { fileName, summaryOf } from "../tasks/manifest.js";
import { type ChatLine, promptOf } from "../tasks/rows.js";
import type { ChatTokenizer } from "../tasks/tokenizer.js";
import type { Checkpoint, Context } from "./context.js";
import type { Loaded } from "./session.js";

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
  return { key, path, stored: await readSealed<Result>(path, warn), store: (result) => writeSealed(path, result) };
}

/** Rows that share a pass affect each other's rounding, so blocks end at the same rows however often a run stops. */
async function* blocks(
  path: string,
  skipped: number,
  tokenizer: ChatTokenizer,
  processes: number,
): AsyncGenerator<Question[]> {
  let block: Question[] = [];
  for await (const { value, line } of jsonLines<ChatLine>(path)) {
    if (line <= skipped) continue;
    block.push({ id: value.id, tokens: Int32Array.from(await tokenizer.encodePrompt(promptOf(value))) });
    const tokens = sum(block.map((question) => question.tokens.length));
    // A block is a multiple of the processes, so that none waits while another reads one more long row.
    if (block.length % processes !== 0 || (block.length < processes * BLOCK.rows && tokens < processes * BLOCK.tokens))
      continue;
    yield block;
    block = [];
  }
  if (block.length > 0) yield block;
}

/** A period's held-out rows, or the rest of its filings, which only a state that came before them may be asked. */
export interface Questions {
  period: string;
  kind: "eval" | "forward";
}

export interface Answered extends Spent {
  answers: Answer[];
  promptTokens: number;
}

/** What is stored of a checkpoint's answers, and how to get the rest from an engine that holds it. */
export async function answering(
  checkpoint: Pick<Checkpoint, "label" | "digest" | "ttt">,
  wantsFastWeights: boolean,
  { period, kind }: Questions,
  context: Context,
) {
  const { folder, recipe, plan, job } = context;
  const file = fileName(period, kind);
  const summary = summaryOf(plan.data, file);
  const asking = askingOf(recipe.evaluate, recipe.seed);
  const fastWeights = wantsFastWeights && checkpoint.ttt !== null;
  const decidedBy = { checkpoint: checkpoint.digest, fastWeights, prompts: summary.content, asking };
  const { key, path, stored, store } = await storedResult<Answered>(decidedBy, context);
  const done = stored ?? { answers: [], promptTokens: 0, tokens: 0, deviceSeconds: 0 };
  const rows = kind === "eval" ? period : `the rest of ${period}`;
  const subject = `${checkpoint.label}${checkpoint.ttt && !fastWeights ? " (fast weights off)" : ""} on ${rows}`;

  async function finish({ engine, tokenizer }: Loaded): Promise<void> {
    const { processes } = engine.info;
    const report = meter(job, `Evaluating ${subject}`, "tokens", summary.tokens, done.promptTokens);
    const onProgress = (tokens: number): void => report(done.promptTokens + tokens);
    const call = { signal: job.signal, fastWeights, onProgress };
    for await (const block of blocks(join(folder.jsonl, file), done.answers.length, tokenizer, processes)) {
      const spent = stopwatch(engine);
      const answers = await fitInMemory(engine, job, () => answer(engine, tokenizer, block, asking, call));
      const read = sum(block.map(({ tokens }) => tokens.length));
      done.answers.push(...answers);
      done.promptTokens += read;
      done.tokens += read + sum(answers.map(({ written }) => written));
      done.deviceSeconds += spent();
      await store(done);
      report(done.promptTokens);
    }
  }
  return { key, path, subject, done, isDone: done.answers.length === summary.rows, finish };
}

/** Undefined if they were never computed and the checkpoint has been pruned. */
export async function answersOf(
  checkpoint: Checkpoint,
  wantsFastWeights: boolean,
  questions: Questions,
  context: Context,
): Promise<(Answered & { key: string }) | undefined> {
  const { session, shared, job } = context;
  const { key, path, subject, done, isDone, finish } = await answering(
    checkpoint,
    wantsFastWeights,
    questions,
    context,
  );
  if (isDone) return { ...done, key };
  if (!checkpoint.locate) return undefined;
  const what = `evaluating ${subject}`;
  const answered = await makeOnce({ shared, key, path, what }, job, async () => {
    await session.supervise(what, async () => finish(await session.load(checkpoint)));
    return done;
  });
  return { ...answered, key };
}
