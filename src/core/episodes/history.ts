// What a model is shown of an episode at each turn, and the rows that train it on its own replies.

import { at } from "../../support/lists.js";
import type { Message } from "../chat/messages.js";
import type { Span } from "../chat/tokenizer.js";
import { type PreparedChat, prepareChat, renderChat } from "../chat/tool-prompts.js";
import type { PromptContext, TokenRow } from "../rows.js";
import type { Trajectory } from "./environment.js";

export type History = Pick<Trajectory, "opening" | "turns">;

export interface TurnPrompt {
  dropped: number;
  /** Without the memory, and as the environment gave them. */
  messages: Message[];
  prepared: PreparedChat;
  prompt: Int32Array;
}

export interface SampledTurn {
  prompt: Int32Array;
  tokens: number[];
}

/** `hint` follows the opening's last message, so that every turn's prompt still goes on from the one before. */
export function messagesOf({ opening, turns }: History, dropped = 0, hint?: string): Message[] {
  const last = at(opening.messages, opening.messages.length - 1);
  const first = hint ? opening.messages.with(-1, { ...last, content: `${last.content}\n\n${hint}` }) : opening.messages;
  return [...first, ...turns.slice(dropped).flatMap(({ reply, answer }) => [reply, ...answer])];
}

async function promptOf(
  history: History,
  dropped: number,
  { tokenizer, memory }: PromptContext,
  hint?: string,
): Promise<TurnPrompt> {
  const { tools = [], toolChoice = "auto", schema } = history.opening;
  const messages = messagesOf(history, dropped, hint);
  const prepared = prepareChat({ messages, tools, toolChoice, schema }, { tokenizer, context: Infinity });
  const prompt = Int32Array.from(await tokenizer.encodeOnce(renderChat(prepared, memory, tokenizer)));
  return { dropped, messages, prepared, prompt };
}

/**
 * The next turn's prompt. One of more than `room` tokens loses its oldest turns until it takes half of that, so that
 * many turns can follow before a full prefill. The opening and the latest turn always stay. Undefined if they don't fit.
 */
export async function nextPrompt(history: History, room: number, promptContext: PromptContext, hint?: string) {
  let next = await promptOf(history, history.turns.at(-1)?.dropped ?? 0, promptContext, hint);
  if (next.prompt.length <= room) return next;
  while (next.dropped < history.turns.length - 1 && next.prompt.length > room / 2)
    next = await promptOf(history, next.dropped + 1, promptContext, hint);
  return next.prompt.length <= room ? next : undefined;
}

/** Each turn with the prompt that it had or, with `hint`, that a teacher would have had. */
export function sampledTurns(
  { opening, turns }: History,
  promptContext: PromptContext,
  hint?: string,
): Promise<SampledTurn[]> {
  return Promise.all(
    turns.map(async ({ dropped, tokens }, turn) => {
      const { prompt } = await promptOf({ opening, turns: turns.slice(0, turn) }, dropped, promptContext, hint);
      return { prompt, tokens };
    }),
  );
}

function extendsTurn({ prompt: next }: SampledTurn, { prompt, tokens }: SampledTurn): boolean {
  return (
    prompt.every((token, place) => token === next[place]) &&
    tokens.every((token, place) => token === next[prompt.length + place])
  );
}

/**
 * The places of the turns that can share a row, in each of `versions` alike. A turn begins a new one unless its prompt
 * is the last prompt and reply to the token, which fails after a shortening, or where a reply isn't spelt as its text would be.
 */
export function stretchesOf(...versions: SampledTurn[][]): Span[] {
  const { length } = at(versions, 0);
  const starts = [...Array(length).keys()].filter(
    (turn) => turn === 0 || versions.some((turns) => !extendsTurn(at(turns, turn), at(turns, turn - 1))),
  );
  return starts.map((start, place) => [start, starts[place + 1] ?? length]);
}

/** One run of turns as a row, with loss on its replies alone. */
export function rowOf(turns: SampledTurn[], name = ""): TokenRow {
  const { prompt, tokens } = at(turns, turns.length - 1);
  const skipped = turns.slice(1).map((next, place): Span => {
    const before = at(turns, place);
    return [before.prompt.length + before.tokens.length, next.prompt.length];
  });
  const firstTarget = at(turns, 0).prompt.length;
  return { name, tokens: Int32Array.from([...prompt, ...tokens]), firstTarget, ...(skipped.length > 0 && { skipped }) };
}

export function rowsOfTurns(turns: SampledTurn[], name?: string): TokenRow[] {
  return stretchesOf(turns).map((stretch) => rowOf(turns.slice(...stretch), name));
}
