// What a KL penalty holds a model to: a reference model's replies to anchor prompts, with its likeliest tokens.

import { chunk, range, sumBy, zip } from "es-toolkit";
import type { Message } from "../../core/chat/messages.js";
import { generate } from "../../core/generate/generate.js";
import type { UsedResult } from "../../core/learner.js";
import { anchorSetOf } from "../../core/manifest.js";
import { afterSystem } from "../../core/memory.js";
import type { Training, TrainingIdentity } from "../../core/plan.js";
import { type ChatLine, promptTokens } from "../../core/rows.js";
import type { LoadedModel } from "../../core/session.js";
import { type State, stateOfModel } from "../../core/state.js";
import { withOomRetry } from "../../engines/memory/oom-retry.js";
import { stopwatch } from "../../engines/stopwatch.js";
import type { EvaluationContext } from "../../evaluate/context.js";
import { asKept } from "../../store/ownership/kept-models.js";
import { storedResult } from "../../store/run/results.js";
import { GainchainError, InputError } from "../../support/errors.js";
import { digest } from "../../support/files/hash.js";
import { type Job, meter } from "../../support/job.js";
import { at } from "../../support/lists.js";
import { seedFrom, shuffled } from "../../support/random.js";
import { questionKey } from "../../tasks/stages/anchors.js";
import { passOf } from "../losses/distillation.js";
import { anchorSourcesOf, type MethodSettings } from "../registry.js";
import { type KlSettings, MOST_ANCHORS } from "../schedule.js";
import { GENERAL_ANCHORS, GENERAL_ANCHORS_DIGEST } from "./general-anchors.js";

export const TOP_TOKENS = 16;
const AT_ONCE = 32;
const WRITTEN_TOKENS = { system: 12, user: 32 };

type Kl = NonNullable<TrainingIdentity["kl"]>;

interface Anchor {
  /** The prompt, and then the reply less its last token. */
  tokens: number[];
  /** The reference's TOP_TOKENS likeliest next tokens at each of the row's last positions, and their log-probabilities. */
  likeliest: number[];
  logprobs: number[];
}

export interface Anchoring {
  kl: Kl;
  anchors: Anchor[];
  used: UsedResult[];
}

/** Stands for anchors that come from no file: how many the model writes, or the hash of the general ones. */
export function builtInAnchors({ anchors }: KlSettings): Kl["anchors"] {
  return typeof anchors === "number" ? anchors : GENERAL_ANCHORS_DIGEST;
}

/** A chat model, given its template up to where a turn's text would begin, writes that turn. */
async function writeTurns(role: "system" | "user", chats: Message[][], seeds: number[], loaded: LoadedModel, job: Job) {
  const { engine, tokenizer } = loaded;
  const prompts = await Promise.all(
    chats.map(async (before, row) => {
      const rest: Message[] = role === "system" ? [{ role: "user", content: "?" }] : [];
      // Two renders that differ only in the turn's text diverge where that text begins.
      const [first = [], second = []] = await Promise.all(
        ["1", "A"].map((content) => tokenizer.encodePrompt([...before, { role, content }, ...rest])),
      );
      const textStart = first.findIndex((token, place) => token !== second[place]);
      return { tokens: Int32Array.from(first.slice(0, Math.max(1, textStart))), seed: seedFrom(at(seeds, row), role) };
    }),
  );
  const params = { maxNewTokens: WRITTEN_TOKENS[role], temperature: 1 };
  const sampled = await generate({ engine, tokenizer, job }, prompts, params);
  const turns = sampled.map(({ samples }) => at(samples, 0).filter((token) => !tokenizer.stopTokens.includes(token)));
  const texts = await Promise.all(turns.map((tokens) => tokenizer.decode(tokens)));
  return {
    // Up to the end of its first sentence, since the rest is cut off anywhere.
    texts: texts.map((text) => tokenizer.asPlainText(text.trim().replace(/(?<=[.?!])\s.*$/s, ""))),
    tokens: sumBy(prompts, ({ tokens }) => tokens.length) + turns.flat().length,
  };
}

/** Every other prompt has a system message too, since a task's system message is the likeliest cue for forgetting. */
export async function writePrompts(
  { anchors, seed }: Kl,
  loaded: LoadedModel,
  job: Job,
): Promise<{ items: Message[][]; tokens: number }> {
  const total = Math.min(Number(anchors), MOST_ANCHORS);
  const report = meter(job, "Writing anchors", "rows", total);
  const items: Message[][] = [];
  let tokens = 0;
  for (const rows of chunk(range(total), AT_ONCE)) {
    const seeds = rows.map((row) => seedFrom(seed, "anchor", row));
    const emptyChats = rows.map(() => []);
    const systems = await writeTurns("system", emptyChats, seeds, loaded, job).catch(withoutSystem);
    const openings = rows.map((row, place): Message[] => {
      const content = row % 2 === 1 && systems?.texts[place];
      return content ? [{ role: "system", content }] : [];
    });
    const questions = await writeTurns("user", openings, seeds, loaded, job);
    for (const [opening, content] of zip(openings, questions.texts))
      items.push([...opening, { role: "user", content }]);
    tokens += (systems?.tokens ?? 0) + questions.tokens;
    report(items.length);
  }
  return { items, tokens };
}

/** Some templates refuse a system message. */
function withoutSystem(error: unknown): undefined {
  if (!(error instanceof InputError)) throw error;
}

/** Computed once for a run, by `state`, and the same after a resume. */
async function stored<Item>(
  decidedBy: object,
  state: State,
  context: EvaluationContext,
  compute: (loaded: LoadedModel) => Promise<{ items: Item[]; tokens: number }>,
): Promise<{ items: Item[]; spent: UsedResult }> {
  const entry = await storedResult<{ items: Item[] } & Omit<UsedResult, "key">>(
    { checkpoint: state.checkpoint.digest, ...decidedBy },
    context,
  );
  let result = entry.stored;
  if (!result) {
    const loaded = await context.session.load(state);
    const elapsed = stopwatch(loaded.engine);
    result = { ...(await compute(loaded)), deviceSeconds: elapsed() };
    await entry.store(result);
  }
  const { items, ...spent } = result;
  return { items, spent: { key: entry.key, ...spent } };
}

export async function replyTo(prompts: Int32Array[], { maxNewTokens, seed }: Kl, loaded: LoadedModel, job: Job) {
  const { engine, tokenizer } = loaded;
  const items: Anchor[] = [];
  const report = meter(job, "Replying to anchors", "rows", prompts.length);
  for (const block of chunk(prompts, AT_ONCE)) {
    const seeded = block.map((tokens, row) => ({ tokens, seed: seedFrom(seed, "reply", items.length + row) }));
    const sampled = await generate({ engine, tokenizer, job }, seeded, { maxNewTokens, temperature: 0.7 });
    const rows = block.map((prompt, row) => passOf([{ prompt, tokens: at(at(sampled, row).samples, 0) }]));
    const tops = await withOomRetry(engine, job, () => engine.scoreTop(rows, TOP_TOKENS, { signal: job.signal }));
    for (const [{ tokens }, top] of zip(rows, tops))
      items.push({ tokens: [...tokens], likeliest: [...top.tokens], logprobs: [...top.logprobs] });
    report(items.length);
  }
  return { items, tokens: 2 * sumBy(items, ({ tokens }) => tokens.length) };
}

async function probeQuestions({ plan, task }: EvaluationContext): Promise<Set<string>> {
  const questions = new Set<string>();
  for (const period of plan.evalSets.filter((set) => !plan.timeline.includes(set))) {
    for await (const line of task.cases({ period, kind: "eval" }))
      if ("messages" in line) questions.add(questionKey(line.messages));
  }
  return questions;
}

/** Undefined without a penalty. It may load other models, so it comes before the phase's parent is loaded. */
export async function anchorsOf(
  { identity: { kl }, settings }: Training,
  parent: State,
  context: EvaluationContext,
): Promise<Anchoring | undefined> {
  if (!kl) return undefined;
  const { plan, task, job } = context;
  const base = stateOfModel(asKept(context.folder.root, plan.model), "the base model", job);
  const sources = anchorSourcesOf(settings as MethodSettings);
  const lines: ChatLine[] = [];
  const used: UsedResult[] = [];
  if (sources) {
    for await (const line of task.cases({ period: anchorSetOf(sources), kind: "anchors" }))
      if ("messages" in line) lines.push(line);
  } else {
    let chats = GENERAL_ANCHORS;
    if (typeof kl.anchors === "number") {
      const decidedBy = { anchorsWritten: kl.anchors, seed: kl.seed };
      const generated = await stored(decidedBy, base, context, (loaded) => writePrompts(kl, loaded, job));
      chats = generated.items;
      used.push(generated.spent);
    }
    const probes = await probeQuestions(context);
    for (const messages of chats.filter((chat) => questionKey(chat) && !probes.has(questionKey(chat))))
      lines.push({ id: "", label: "", messages: [...messages, { role: "assistant", content: "" }] });
  }
  if (lines.length === 0) throw new GainchainError("No usable anchor is left. Give kl.anchors a file of prompts.");
  const taken = shuffled(lines, kl.seed, "anchors")
    .slice(0, kl.most ?? MOST_ANCHORS)
    .map((line) => (kl.systemMessages === false ? { ...line, messages: afterSystem(line.messages) } : line));
  const decidedBy = {
    anchors: digest(taken.map((line) => ({ ...line, period: undefined }))),
    tokens: kl.maxNewTokens,
    seed: kl.seed,
  };
  const replies = await stored(decidedBy, kl.towards === "base" ? base : parent, context, async (loaded) => {
    const prompts = await Promise.all(
      taken.map((line) => promptTokens(line, { tokenizer: loaded.tokenizer, memory: {} })),
    );
    return replyTo(prompts, kl, loaded, job);
  });
  return { kl, anchors: replies.items, used: [...used, replies.spent] };
}
