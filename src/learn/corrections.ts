// How served `lora` learns a corrected fact, so that it holds in other words and spreads to no other question.

import { range, sum, sumBy, zip } from "es-toolkit";
import { z } from "zod";
import { cueWords } from "../core/cues.js";
import type { Example } from "../core/learner.js";
import type { Schedule } from "../core/plan.js";
import { wordsOf } from "../core/retrieval/terms.js";
import { answerTokens, type ChatLine, promptTokens, targetsOf } from "../core/rows.js";
import { draw, seedFrom } from "../support/random.js";
import { cueOf, type Exchange, type Fact, factOf, type Neighbour, neighbourOf } from "./data/variations.js";
import { type TargetedRow, targeting } from "./losses/likelihood.js";
import type { LessonPlan, Outcome, StepContext } from "./method.js";
import { adamStep } from "./schedule.js";

/** Past these, a chat is more than a fact, and many steps on it would be slow. */
const MOST = { questionCharacters: 200, answerCharacters: 200, chatTokens: 512 };
/** A question of fewer words has no other wording. */
const LEAST_WORDS = 3;
const QUESTION = /[?？؟]|^(?:what|which|who|whose|where|when|why|how)\b/i;
/** JSON, a tool call, a block of thought or code, or several lines. */
const STRUCTURED = /^["[]|[{<`\n]/;
/** The share of the rows that have the question as it was asked. */
const VERBATIM = 0.4;
/** The peak rate, over that of a lesson with no cues. */
const RATE_FACTOR = 4;
/** Loss weights, beside 1 for any other token: a fact's first token, a neighbour's in its place, and its lead-in's. */
const DECISIVE_WEIGHT = 4;
const NEIGHBOUR_WEIGHT = 10;
const RESTATING_WEIGHT = 0.5;
/** The neighbours do most of the anchors' work. */
const KL_EVERY = 6;
const PLAIN_NEIGHBOURS = 4;
const TOP_TOKENS = 32;

/** The tokens before a fact, or before what a neighbour has in its place. Only the lead-in's carry loss. */
interface Prefix {
  prompt: number[];
  leadIn: number[];
  /** How much the row's fact counts. */
  share: number;
}

interface Contrast {
  taught: TargetedRow[];
  neighbours: Prefix[];
}

export const correctionSettings = z.object({
  cues: z.int().min(0).optional().describe("Steps on a short question's correction. 0 learns it as any other answer."),
});

/** Undefined unless the chat ends in a short question and a short answer in plain words. */
function exchangeIn({ messages, rows, isCutOff }: Example): Exchange | undefined {
  const [asked, answered] = messages.slice(-2);
  if (asked?.role !== "user" || !answered || isCutOff) return undefined;
  const question = asked.content.trim();
  const answer = answered.content.trim();
  const isShort =
    question.length <= MOST.questionCharacters &&
    answer.length <= MOST.answerCharacters &&
    rows.every(({ tokens }) => tokens.length <= MOST.chatTokens);
  const canVary = wordsOf(question).length >= LEAST_WORDS && cueWords(question).length > 0;
  return isShort && canVary && QUESTION.test(question) && !STRUCTURED.test(answer) ? { question, answer } : undefined;
}

/** The taught answer, with most weight on the token that follows its lead-in. */
function taughtRow({ prompt, leadIn, share }: Prefix, answer: number[]): TargetedRow {
  const targets = {
    positions: Int32Array.from(answer, (_, index) => prompt.length - 1 + index),
    tokens: Int32Array.from(answer),
    weights: Float32Array.from(answer, (_, index) => share * (index === leadIn.length ? DECISIVE_WEIGHT : 1)),
  };
  return { tokens: Int32Array.from([...prompt, ...answer.slice(0, -1)]), targets };
}

/**
 * Each restates its subject as the taught answer does, and then goes on as the served state would. So it parts from
 * the taught row at one position, where only their subjects can tell them apart.
 */
async function neighbourRows(prefixes: Prefix[], { engine }: StepContext): Promise<TargetedRow[]> {
  if (prefixes.length === 0) return [];
  const passes = prefixes.map(({ prompt, leadIn }) => ({
    tokens: Int32Array.from([...prompt, ...leadIn]),
    positions: Int32Array.of(prompt.length + leadIn.length - 1),
  }));
  const tops = await engine.scoreTop(passes, TOP_TOKENS, { adapters: false });
  return zip(passes, prefixes, tops).map(([{ tokens }, { leadIn, share }, top]) => {
    const last = tokens.length - 1;
    const chances = [...top.logprobs].map(Math.exp);
    const scale = (share * NEIGHBOUR_WEIGHT) / sum(chances);
    const targets = {
      positions: Int32Array.from([...range(last - leadIn.length, last), ...chances.map(() => last)]),
      tokens: Int32Array.from([...leadIn, ...top.tokens]),
      weights: Float32Array.from([...leadIn.map(() => RESTATING_WEIGHT), ...chances.map((chance) => scale * chance)]),
    };
    return { tokens, targets };
  });
}

/** A cue or the question itself, and one neighbour of it, as chats. */
async function inChat(line: ChatLine, fact: Fact, seed: number, context: StepContext): Promise<Contrast> {
  const { tokenizer } = context;
  async function prefixOf({ question, leadIn }: Neighbour): Promise<Prefix> {
    const messages = line.messages.with(-2, { role: "user", content: question });
    const prompt = await promptTokens({ ...line, messages }, context);
    return { prompt: [...prompt], leadIn: leadIn ? await tokenizer.encodeAnswer(leadIn) : [], share: 1 };
  }
  const question = draw(seed, "verbatim") < VERBATIM ? fact.question : cueOf(fact, seed);
  const neighbour = neighbourOf(fact, question, seed);
  return {
    taught: [taughtRow(await prefixOf({ question, leadIn: fact.leadIn }), await answerTokens(fact.answer, tokenizer))],
    neighbours: neighbour ? [await prefixOf(neighbour)] : [],
  };
}

/** The answer and several neighbours' lead-ins as plain text, where a row has a fraction of a chat's tokens. */
async function inPlainText(fact: Fact, seed: number, { tokenizer }: StepContext): Promise<Contrast> {
  const others = range(PLAIN_NEIGHBOURS).flatMap((turn) => neighbourOf(fact, fact.leadIn, seedFrom(seed, turn)) ?? []);
  if (others.length === 0) return { taught: [], neighbours: [] };
  const prefixOf = async (leadIn: string, share: number): Promise<Prefix> => ({
    prompt: [...tokenizer.textStart, ...(await tokenizer.encodeOnce(`A:\n${leadIn}`))],
    leadIn: [],
    share,
  });
  const rest = await tokenizer.encodeOnce(fact.answer.slice(fact.leadIn.length));
  return {
    taught: [taughtRow(await prefixOf(fact.leadIn, 1), rest)],
    neighbours: await Promise.all(others.map(({ leadIn }) => prefixOf(leadIn, 1 / others.length))),
  };
}

/** Kept for as long as a correction's messages are. */
const facts = new WeakMap<ChatLine["messages"], Fact>();

async function contrastsOf(example: Example, seed: number, context: StepContext): Promise<Contrast[]> {
  const exchange = exchangeIn(example);
  if (!exchange)
    return [{ taught: example.rows.map((row) => targeting(row.tokens, targetsOf(row), 1)), neighbours: [] }];
  const fact = facts.get(example.messages) ?? (await factOf(exchange, context));
  facts.set(example.messages, fact);
  return [await inChat(example, fact, seed, context), await inPlainText(fact, seed, context)];
}

/** The batch has the correction, and then the earlier ones that are reviewed. */
async function step(context: StepContext): Promise<Outcome> {
  const contrasts: Contrast[] = [];
  for (const [place, example] of context.batch.entries())
    contrasts.push(...(await contrastsOf(example, seedFrom(context.seed, "cue", context.step, place), context)));
  const taught = contrasts.flatMap((contrast) => contrast.taught);
  const neighbours = contrasts.flatMap((contrast) => contrast.neighbours);
  const rows = [...taught, ...(await neighbourRows(neighbours, context))];
  const total = sumBy(taught, ({ targets }) => targets.tokens.length);
  for (const { targets } of rows) targets.weights = targets.weights.map((weight) => weight / total);
  return { rows };
}

export function planCorrection(example: Example, settings: object, usual: Schedule): LessonPlan | undefined {
  const { cues } = correctionSettings.parse(settings);
  if (!cues || !exchangeIn(example)) return undefined;
  const rates = { default: RATE_FACTOR * usual.rates.default };
  let taken = 0;
  return {
    schedule: { ...usual, steps: cues, rates, schedule: "linear" },
    klEvery: KL_EVERY,
    step,
    // The rate falls within the lesson, whatever number of steps came before it.
    update: (engine, _, __, schedule) => adamStep(engine, ++taken, schedule),
    writesItsRows: () => true,
  };
}
