// Who writes an episode's replies: the chain's model, a model at an endpoint, or the environment's own solver.

import { group } from "d3-array";
import { sumBy } from "es-toolkit";
import type { CallOptions, Switches } from "../../engines/contract.js";
import type { Job } from "../../support/job.js";
import { at } from "../../support/lists.js";
import type { Message, ToolCall } from "../chat/messages.js";
import type { ChatTokenizer } from "../chat/tokenizer.js";
import { asPlainTurn, callsIn, toolCall } from "../chat/tool-calls.js";
import { completeAll } from "../generate/endpoint.js";
import type { Endpoint } from "../generate/endpoint-settings.js";
import { type Policy, rollout } from "../generate/rollout.js";
import { isLooping } from "../generate/runaway.js";
import { withMemory } from "../memory.js";
import { answerTokens, type Reader } from "../rows.js";
import type { EnvironmentCase, EnvironmentClient, PlayedTurn } from "./environment.js";
import { callsOf, type History, messagesOf, type Shown } from "./history.js";

export interface Cue extends Shown {
  own: EnvironmentCase;
  history: History;
  seed: number;
  maxTokens: number;
}

/** Undefined where the prompt was too long for the actor. */
export type Written = Pick<PlayedTurn, "reply" | "tokens" | "isCut"> | undefined;

/** It gives a promise for each cue, so that one can fail alone. */
export type Actor = (cues: Cue[]) => Promise<Written>[];

export interface Drawing {
  temperature: number;
  topP: number;
  /** Is told the tokens that were read and written. */
  onSpent?(tokens: number): void;
}

/** Ids that are the same after a resume. Mistral's templates take only nine letters and digits. */
function withCalls(content: string, calls: ToolCall[], { history }: Cue): Message {
  const id = (place: number): string => `c${String(history.turns.length * 1000 + place).padStart(8, "0")}`;
  const numbered = calls.map((call, place) => ({ ...call, id: id(place) }));
  return { role: "assistant", content, ...(calls.length > 0 && { tool_calls: numbered }) };
}

function replyIn(output: string, cue: Cue, tokenizer: ChatTokenizer): Message {
  const { opening, callMark } = cue.arranged;
  const text = opening + output;
  const start = callMark === undefined ? -1 : opening ? 0 : text.indexOf(callMark);
  const written = start < 0 ? [] : callsIn(text.slice(start), cue.history.opening.tools ?? [], callsOf(tokenizer));
  const calls = written.map(({ function: own }) => toolCall(undefined, own.name, own.arguments));
  return withCalls(calls.length > 0 ? text.slice(0, start).trim() : text, calls, cue);
}

/** Another's reply, with the tokens that the chain's model would write it in. */
async function retold(
  { content, tool_calls: calls = [] }: Message,
  cue: Cue,
  tokenizer: ChatTokenizer,
  isCut = false,
): Promise<Written> {
  const { opening, tools } = cue.arranged;
  const reply = withCalls(content, calls, cue);
  const plain = { ...reply, content: tokenizer.asPlainText(content) };
  const text =
    callsOf(tokenizer).isNative && calls.length > 0 ? tokenizer.turnText(plain, { tools }) : asPlainTurn(plain).content;
  const rest = opening && text.includes(opening) ? text.slice(text.indexOf(opening) + opening.length) : text;
  return { reply, tokens: await answerTokens(rest, tokenizer), isCut };
}

/** Episodes are decoded together, but for those that are near the end of their tokens. */
export function modelActor(policy: Policy, { onSpent, ...drawing }: Drawing, options?: CallOptions & Switches): Actor {
  const { tokenizer } = policy;
  async function writeAll(cues: Cue[]): Promise<Map<Cue, Written>> {
    const written = new Map<Cue, Written>();
    for (const [maxNewTokens, same] of group(cues, ({ maxTokens }) => maxTokens)) {
      const episodes = same.map(({ prompt, arranged, seed }) => ({
        episode: { prompt: async () => prompt, schema: arranged.schema },
        seed,
        lead: { continues: true },
      }));
      const rollouts = await rollout(policy, episodes, { ...drawing, samples: 1, maxNewTokens }, options);
      for (const [place, cue] of same.entries()) {
        const { tokens, output } = at(at(rollouts, place).samples, 0);
        const isCut = !tokenizer.stopTokens.includes(tokens.at(-1) ?? -1);
        written.set(cue, { reply: replyIn(output, cue, tokenizer), tokens, isCut });
        onSpent?.(cue.prompt.length + tokens.length);
      }
    }
    return written;
  }
  return (cues) => {
    const all = writeAll(cues);
    return cues.map(async (cue) => (await all).get(cue));
  };
}

export function remoteActor(
  endpoint: Endpoint,
  { tokenizer, memory }: Reader,
  { temperature, onSpent }: Drawing,
  job: Job,
): Actor {
  const manner = { temperature, mayDropTemperature: true, mayOverflow: true, isRunaway: isLooping };
  return (cues) => {
    const asks = cues.map(({ messages, history: { opening }, seed, maxTokens }) => {
      const { tools, toolChoice, schema } = opening;
      return { ...manner, messages: withMemory(messages, memory), tools, toolChoice, schema, seed, maxTokens };
    });
    const all = completeAll(asks, endpoint, job).then((completions) => {
      onSpent?.(sumBy(completions, ({ tokens }) => tokens));
      return completions;
    });
    return cues.map(async (cue, place) => {
      const { text, calls, ending } = at(await all, place);
      if (ending === "overflow") return undefined;
      return retold({ role: "assistant", content: text, tool_calls: calls }, cue, tokenizer, ending === "cut");
    });
  };
}

export function solverActor(solve: NonNullable<EnvironmentClient["solve"]>, { tokenizer }: Reader): Actor {
  return (cues) => cues.map(async (cue) => retold(await solve(cue.own, messagesOf(cue.history)), cue, tokenizer));
}

/** The one that a stage is evaluated with, and that makes a method's attempts. */
export function actorOf(
  { rules }: EnvironmentClient,
  policy: Policy,
  drawing: Drawing,
  job: Job,
  options?: CallOptions & Switches,
): Actor {
  return rules.actor ? remoteActor(rules.actor, policy, drawing, job) : modelActor(policy, drawing, options);
}
