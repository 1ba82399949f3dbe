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
import { answerTokens, type PromptContext } from "../rows.js";
import type { EnvironmentCase, EnvironmentClient, PlayedTurn } from "./environment.js";
import { callsOf, type History, messagesOf, type TurnPrompt } from "./history.js";

export interface TurnRequest extends TurnPrompt {
  case: EnvironmentCase;
  history: History;
  seed: number;
  maxTokens: number;
}

/** Undefined where the prompt was too long for the actor. */
export type Reply = Pick<PlayedTurn, "reply" | "tokens" | "isCut"> | undefined;

/** Returns a promise for each request, so that one can fail alone. */
export type Actor = (requests: TurnRequest[]) => Promise<Reply>[];

interface Sampling {
  temperature: number;
  topP: number;
  /** Called with the number of prompt and completion tokens. */
  onSpent?(tokens: number): void;
}

/** Ids that are the same after a resume. Mistral's templates take only nine letters and digits. */
function withCalls(content: string, calls: ToolCall[], { history }: TurnRequest): Message {
  const id = (place: number): string => `c${String(history.turns.length * 1000 + place).padStart(8, "0")}`;
  const numbered = calls.map((call, place) => ({ ...call, id: id(place) }));
  return { role: "assistant", content, ...(calls.length > 0 && { tool_calls: numbered }) };
}

function replyIn(output: string, request: TurnRequest, tokenizer: ChatTokenizer): Message {
  const { opening, callMark } = request.prepared;
  const text = opening + output;
  const start = callMark === undefined ? -1 : opening ? 0 : text.indexOf(callMark);
  const parsed = start < 0 ? [] : callsIn(text.slice(start), request.history.opening.tools ?? [], callsOf(tokenizer));
  const calls = parsed.map((call) => toolCall(undefined, call.function.name, call.function.arguments));
  return withCalls(calls.length > 0 ? text.slice(0, start).trim() : text, calls, request);
}

/** An endpoint's or a solver's reply, with the tokens that the chain's model would write it in. */
async function tokenized(
  { content, tool_calls: calls = [] }: Message,
  request: TurnRequest,
  tokenizer: ChatTokenizer,
  isCut = false,
): Promise<Reply> {
  const { opening, tools } = request.prepared;
  const reply = withCalls(content, calls, request);
  const plain = { ...reply, content: tokenizer.asPlainText(content) };
  const text =
    callsOf(tokenizer).isNative && calls.length > 0 ? tokenizer.turnText(plain, { tools }) : asPlainTurn(plain).content;
  const rest = opening && text.includes(opening) ? text.slice(text.indexOf(opening) + opening.length) : text;
  return { reply, tokens: await answerTokens(rest, tokenizer), isCut };
}

/** Episodes are decoded in one batch, except for those whose token budget leaves a shorter reply. */
export function modelActor(
  policy: Policy,
  { onSpent, ...sampling }: Sampling,
  options?: CallOptions & Switches,
): Actor {
  const { tokenizer } = policy;
  async function writeAll(requests: TurnRequest[]): Promise<Map<TurnRequest, Reply>> {
    const replies = new Map<TurnRequest, Reply>();
    for (const [maxNewTokens, same] of group(requests, ({ maxTokens }) => maxTokens)) {
      const episodes = same.map(({ prompt, prepared, seed }) => ({
        episode: { prompt: async () => prompt, schema: prepared.schema },
        seed,
        lead: { continues: true },
      }));
      const rollouts = await rollout(policy, episodes, { ...sampling, samples: 1, maxNewTokens }, options);
      for (const [place, request] of same.entries()) {
        const { tokens, output } = at(at(rollouts, place).samples, 0);
        const isCut = !tokenizer.stopTokens.includes(tokens.at(-1) ?? -1);
        replies.set(request, { reply: replyIn(output, request, tokenizer), tokens, isCut });
        onSpent?.(request.prompt.length + tokens.length);
      }
    }
    return replies;
  }
  return (requests) => {
    const pending = writeAll(requests);
    return requests.map(async (request) => (await pending).get(request));
  };
}

export function remoteActor(
  endpoint: Endpoint,
  { tokenizer, memory }: PromptContext,
  { temperature, onSpent }: Sampling,
  job: Job,
): Actor {
  const manner = { temperature, mayDropTemperature: true, mayOverflow: true, isRunaway: isLooping };
  return (requests) => {
    const asks = requests.map(({ messages, history: { opening }, seed, maxTokens }) => {
      const { tools, toolChoice, schema } = opening;
      return { ...manner, messages: withMemory(messages, memory), tools, toolChoice, schema, seed, maxTokens };
    });
    const pending = completeAll(asks, endpoint, job).then((completions) => {
      onSpent?.(sumBy(completions, ({ tokens }) => tokens));
      return completions;
    });
    return requests.map(async (request, place) => {
      const { text, calls, ending } = at(await pending, place);
      if (ending === "overflow") return undefined;
      return tokenized({ role: "assistant", content: text, tool_calls: calls }, request, tokenizer, ending === "cut");
    });
  };
}

export function solverActor(solve: NonNullable<EnvironmentClient["solve"]>, { tokenizer }: PromptContext): Actor {
  return (requests) =>
    requests.map(async (request) =>
      tokenized(await solve(request.case, messagesOf(request.history)), request, tokenizer),
    );
}

/** The actor that a stage is evaluated with, and that makes a method's attempts. */
export function actorOf(
  { rules }: EnvironmentClient,
  policy: Policy,
  sampling: Sampling,
  job: Job,
  options?: CallOptions & Switches,
): Actor {
  return rules.actor ? remoteActor(rules.actor, policy, sampling, job) : modelActor(policy, sampling, options);
}
