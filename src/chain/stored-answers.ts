// A checkpoint's answers on a period, computed once and resumed block by block.
import { join } from "node:path";
import { fitInMemory } from "../engines/fit-memory.js";
import { type Answer, answer, askingOf, type Question } from "../evaluate/answer.js";
import { digest } from "../support/hash.js";
import { meter } from "../support/job.js";
import { sum } from "../support/lists.js";
import { readSealed, writeSealed } from "../support/sealed.js";
import { jsonLines } from "../support/text-files.js";
import { fileName, summaryOf } from "../tasks/manifest.js";
import { type ChatLine, promptOf } from "../tasks/rows.js";
import type { ChatTokenizer } from "../tasks/tokenizer.js";
import type { Checkpoint, Context } from "./context.js";

/** For each process. */
const BLOCK = { rows: 64, tokens: 16_384 };

/** A file named by everything that decides its content, so that a stale one can never be found. */
export async function storedResult<Result extends object>(
  key: object,
  { folder, job }: Context,
): Promise<{ stored: Result | undefined; store: (result: Result) => Promise<void> }> {
  const path = join(folder.answers, `${digest(key).slice(0, 32)}.json`);
  const warn = (): void => job.emit({ type: "warning", message: `${path} is damaged, so it is computed again.` });
  return { stored: await readSealed<Result>(path, warn), store: (result) => writeSealed(path, result) };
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

/** Undefined if they were never computed and the checkpoint has been pruned. */
export async function answersOf(
  checkpoint: Checkpoint,
  wantsFastWeights: boolean,
  period: string,
  context: Context,
): Promise<Answer[] | undefined> {
  const { folder, recipe, plan, session, job } = context;
  const file = fileName(period, "eval");
  const summary = summaryOf(plan.data, file);
  const asking = askingOf(recipe.evaluate, recipe.seed);
  const fastWeights = wantsFastWeights && checkpoint.ttt !== null;
  const key = { checkpoint: checkpoint.digest, fastWeights, prompts: summary.content, asking };
  const { stored, store } = await storedResult<{ answers: Answer[]; tokens: number }>(key, context);
  const done = stored ?? { answers: [], tokens: 0 };
  if (done.answers.length === summary.rows) return done.answers;
  if (!checkpoint.locate) return undefined;

  const subject = `${checkpoint.label}${checkpoint.ttt && !fastWeights ? " (fast weights off)" : ""} on ${period}`;
  await session.supervise(`evaluating ${subject}`, async () => {
    const { engine, tokenizer } = await session.load(checkpoint);
    const report = meter(job, `Evaluating ${subject}`, "tokens", summary.tokens, done.tokens);
    const call = { signal: job.signal, fastWeights, onProgress: (tokens: number) => report(done.tokens + tokens) };
    for await (const block of blocks(join(folder.jsonl, file), done.answers.length, tokenizer, engine.info.processes)) {
      done.answers.push(...(await fitInMemory(engine, job, () => answer(engine, tokenizer, block, asking, call))));
      done.tokens += sum(block.map(({ tokens }) => tokens.length));
      await store(done);
      report(done.tokens);
    }
  });
  return done.answers;
}
