// Continues and scores plain prompts, with no chat template.

import { setMaxListeners } from "node:events";
import { chunk, compact, isEqual, memoize, range, sumBy, zip } from "es-toolkit";
import type { ChatTokenizer } from "../core/chat/tokenizer.js";
import { type Memory, transcript, withMemory } from "../core/memory.js";
import type { OutputDelta } from "../engines/contract.js";
import { at } from "../support/lists.js";
import { type Choice, ChoiceWriter, type Completion, type Delta, Detokenizer, type Logprobs } from "./choice.js";
import { checkMayFit, type Listener, type Personal, type Sampling, type ServedModel, tooLong } from "./model.js";

export interface Continuation extends Sampling {
  /** Each is a text or its tokens. Prompt i has the choices from i · samples on. */
  prompts: (string | number[])[];
  maxTokens: number;
  /** Whether a choice begins with its prompt, and with that prompt's log-probabilities. */
  echo: boolean;
  stop: string[];
}

type Scores = OutputDelta["logprobs"][number];

interface Prompt {
  /** What the model reads first. It is no part of an echo. */
  lead: number[];
  tokens: number[];
  /** Undefined if it came as tokens. */
  text: string | undefined;
}

/** Decodes tokens as they read in the middle of a text. Some tokenizers drop a text's first space. */
class MidTextDetokenizer extends Detokenizer {
  private readonly endToken: number;

  constructor(tokenizer: ChatTokenizer) {
    super(tokenizer);
    this.endToken = tokenizer.endToken;
  }

  override async decode(tokens: number[]): Promise<string> {
    const [lead, text] = await Promise.all([super.decode([this.endToken]), super.decode([this.endToken, ...tokens])]);
    return text.slice(lead.length);
  }

  private readonly piece = memoize((token: number) => this.decode([token]));

  async logprobsOf(tokens: number[], scores: Scores[]): Promise<Logprobs> {
    const named = async (token: number, logprob: number) => ({ token: await this.piece(token), logprob, bytes: [] });
    return Promise.all(
      scores.map(async ({ logprob, top }, place) => ({
        ...(await named(at(tokens, place), logprob)),
        top_logprobs: await Promise.all(top.map((candidate) => named(...candidate))),
      })),
    );
  }
}

/** Unlike a chat's, its log-probabilities include the end token's: lm-evaluation-harness always drops the last one. */
class TextWriter extends ChoiceWriter {
  readonly scored: Logprobs = [];

  constructor(
    index: number,
    tokenizer: ChatTokenizer,
    private readonly midText: MidTextDetokenizer,
    stops: string[],
  ) {
    super(index, { tokenizer, detokenizer: midText, stops, replyFormat: { thinkTags: [] } });
  }

  override async take(output: OutputDelta): Promise<Delta> {
    const before = this.tokens.length;
    const delta = await super.take({ ...output, logprobs: [] });
    const logprobs = await this.midText.logprobsOf(
      output.tokens,
      output.logprobs.slice(0, this.tokens.length - before),
    );
    this.scored.push(...logprobs);
    return { ...delta, logprobs };
  }
}

/** A plain prompt has no system message or turns, so a memory goes before it as text. Its oldest examples give way. */
async function memoryTokens(memory: Memory, room: number, tokenizer: ChatTokenizer): Promise<number[]> {
  const examples = [...(memory.examples ?? [])];
  for (;;) {
    const text = transcript(withMemory([], { ...memory, examples }));
    const tokens = text ? await tokenizer.encodeOnce(`${text}\n\n`) : [];
    if (tokens.length <= room || examples.length === 0) return tokens;
    for (let over = tokens.length - Math.max(0, room); over > 0 && examples.length > 0; )
      over -= examples.shift()?.tokens ?? 0;
  }
}

async function promptOf(sent: string | number[], room: number, memory: Memory, model: ServedModel): Promise<Prompt> {
  const { tokenizer, context } = model;
  const { textStart } = tokenizer;
  const text = typeof sent === "string" ? sent : undefined;
  if (text !== undefined) await checkMayFit(text, model, "prompt");
  const tokens = typeof sent === "string" ? await tokenizer.encodeOnce(sent) : sent;
  model.checkTokens(tokens, "prompt");
  const remembered = await memoryTokens(memory, context - textStart.length - tokens.length - room, tokenizer);
  const hasStart = text === undefined || isEqual(tokens.slice(0, textStart.length), textStart);
  const lead = remembered.length === 0 && hasStart ? [] : [...textStart, ...remembered];
  // As in OpenAI's API, an empty prompt asks for the start of a document.
  if (lead.length + tokens.length === 0) lead.push(tokenizer.endToken);
  const length = lead.length + tokens.length;
  if (length + Math.min(room, 1) > context) throw tooLong(length, context, "prompt");
  return { lead, tokens, text };
}

/** The scores of each prompt's tokens after its first, which has nothing before it. */
async function scoresOf(prompts: Prompt[], count: number, { slot }: Personal, { host }: ServedModel) {
  const scorable = prompts.filter(({ tokens }) => tokens.length > 1);
  const rows = scorable.map(({ lead, tokens }) => ({
    tokens: Int32Array.from([...lead, ...tokens.slice(0, -1)]),
    positions: Int32Array.from(range(lead.length, lead.length + tokens.length - 1)),
    next: Int32Array.from(tokens.slice(1)),
  }));
  const results = await host.runWithRetries(slot, ({ serving }) => serving.scorePrompts(rows, count));
  return prompts.map((prompt): Scores[] => {
    const { tokens = [], logprobs = [] } = results[scorable.indexOf(prompt)] ?? {};
    const entries = zip([...tokens], [...logprobs]);
    return chunk(entries, 1 + count).map((row) => ({ logprob: at(row, 0)[1], top: row.slice(1) }));
  });
}

const EMPTY: Choice = {
  thought: "",
  thoughtTokens: 0,
  content: "",
  calls: [],
  finish: "length",
  logprobs: [],
  output: "",
  tokens: [],
};

/** Throws a StoppedError if the caller goes. */
export async function continueTexts(
  model: ServedModel,
  asked: Continuation,
  personal: Personal,
  listener: Listener,
): Promise<Completion> {
  const { tokenizer } = model;
  const { samples, maxTokens, echo, stop, steering } = asked;
  model.checkTokens(steering.bias?.map(([token]) => token) ?? [], "logit_bias");
  const prompts: Prompt[] = [];
  for (const sent of asked.prompts) prompts.push(await promptOf(sent, maxTokens, personal.memory, model));
  await listener.onAccepted?.(model.state);

  const detokenizer = new MidTextDetokenizer(tokenizer);
  const startedAt = performance.now();
  const scores =
    echo && steering.logprobs !== undefined && (await scoresOf(prompts, steering.logprobs, personal, model));
  const scoringSeconds = (performance.now() - startedAt) / 1000;

  async function echoOf({ tokens, text }: Prompt, place: number): Promise<Pick<Delta, "text" | "logprobs">> {
    if (!echo) return { text: "", logprobs: [] };
    const scored = scores && tokens.length > 0 ? [{ logprob: Number.NaN, top: [] }, ...at(scores, place)] : [];
    return { text: text ?? (await tokenizer.decode(tokens)), logprobs: await detokenizer.logprobsOf(tokens, scored) };
  }

  async function complete(prompt: Prompt, place: number, signal: AbortSignal): Promise<Omit<Completion, "state">> {
    const indexes = range(place * samples, (place + 1) * samples);
    const echoed = await echoOf(prompt, place);
    if (echo) for (const sample of indexes) listener.onDelta?.({ ...echoed, sample, thought: "" });
    const tokens = Int32Array.from([...prompt.lead, ...prompt.tokens]);
    const writers = indexes.map((index) => new TextWriter(index, tokenizer, detokenizer, compact(stop)));
    const unwritten = { promptTokens: tokens.length, completionTokens: 0, cachedTokens: 0, seconds: 0 };
    // A seed for each, so that a prompt which is sent twice gets two samples.
    const sampling = { ...asked, seed: asked.seed + place };
    const cost =
      maxTokens > 0 ? await model.decode({ tokens }, sampling, personal, writers, { ...listener, signal }) : unwritten;
    const choices = writers.map(({ choice = EMPTY, scored }) => ({
      ...choice,
      content: echoed.text + choice.content,
      logprobs: [...echoed.logprobs, ...scored],
    }));
    return { ...cost, choices };
  }

  // If one prompt fails, the others end too.
  const failed = new AbortController();
  const signal = AbortSignal.any([failed.signal, ...(listener.signal ? [listener.signal] : [])]);
  setMaxListeners(prompts.length, signal);
  const pending = prompts.map((prompt, place) => complete(prompt, place, signal));
  const parts = await Promise.all(pending).finally(() => failed.abort());
  return {
    state: model.state,
    choices: parts.flatMap(({ choices }) => choices),
    promptTokens: sumBy(parts, ({ promptTokens }) => promptTokens),
    completionTokens: sumBy(parts, ({ completionTokens }) => completionTokens),
    cachedTokens: sumBy(parts, ({ cachedTokens }) => cachedTokens),
    seconds: scoringSeconds + sumBy(parts, ({ seconds }) => seconds),
  };
}
