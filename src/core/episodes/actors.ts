// Who writes an episode's replies: the chain's model, a model at an endpoint, or the environment's own solver.

import { group } from "d3-array";
import { sumBy } from "es-toolkit";
import type { CallOptions, Switches } from "../../engines/contract.js";
import type { Job } from "../../support/job.js";
import { at } from "../../support/lists.js";
import { argumentsJson, type Message, type ToolCall } from "../chat/messages.js";
import { readReply } from "../chat/replies.js";
import type { ChatTokenizer } from "../chat/tokenizer.js";
import { asPlainTurn, callFormatOf, toolCall } from "../chat/tool-calls.js";
import { completeAll } from "../generate/endpoint.js";
import type { Endpoint } from "../generate/endpoint-settings.js";
import { type Policy, rollout } from "../generate/rollout.js";
import { isLooping } from "../generate/runaway.js";
import { withMemory } from "../memory.js";
import { answerTokens, type PromptContext } from "../rows.js";
import type { EnvironmentCase, EnvironmentClient, PlayedTurn } from "./environment.js";
import { type History, messagesOf, type TurnPrompt } from "./history.js";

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

function replyIn(output: string, request: TurnRequest, isCut: boolean): Message {
  const { thought, content, calls, answerStart } = readReply(
    output,
    request.prepared.replyFormat,
    isCut ? "cut" : "ended",
  );
  const made = calls.map((call) => toolCall(undefined, call.name, call.arguments));
  return { ...withCalls(content, made, request), ...(thought && answerStart !== 0 && { reasoning_content: thought }) };
}

/** What the chain's model would write for a turn, after the prompt and its prefill. */
function textOf(
  turn: Message,
  { schema, tools, replyFormat }: TurnRequest["prepared"],
  tokenizer: ChatTokenizer,
): string {
  const { constrained, writes } = callFormatOf(tokenizer.template);
  const [call] = turn.tool_calls ?? [];
  if (call && schema) {
    const args = spaced(argumentsJson(call));
    return `{"name": ${JSON.stringify(call.function.name)}, "${constrained.argumentsKey}": ${args}}`;
  }
  if (call && writes.calls) return tokenizer.turnText(turn, { tools });
  const { content } = asPlainTurn(turn);
  const { opened } = replyFormat;
  return opened && !content.includes(opened.close) ? `\n${opened.close}\n\n${content}` : content;
}

/** Lays out compact JSON as decoding under a schema does. */
function spaced(json: string): string {
  return json.replace(/("(?:[^"\\]|\\.)*")|[:,]/g, (part, quoted) => quoted ?? `${part} `);
}

/** An endpoint's or a solver's reply, with the tokens that the chain's model would write it in. */
async function tokenized(
  { content, tool_calls: calls = [] }: Message,
  request: TurnRequest,
  tokenizer: ChatTokenizer,
  isCut = false,
): Promise<Reply> {
  const reply = withCalls(content, calls, request);
  const plain = { ...reply, content: tokenizer.asPlainText(content) };
  return { reply, tokens: await answerTokens(textOf(plain, request.prepared, tokenizer), tokenizer), isCut };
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
        replies.set(request, { reply: replyIn(output, request, isCut), tokens, isCut });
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

const warned = new WeakSet<Job>();

/** The actor that a stage is evaluated with, and that makes a method's attempts. */
export function actorOf(
  { rules }: EnvironmentClient,
  policy: Policy,
  sampling: Sampling,
  job: Job,
  options?: CallOptions & Switches,
): Actor {
  if (rules.actor) return remoteActor(rules.actor, policy, sampling, job);
  const actor = modelActor(policy, sampling, options);
  const { warning } = callFormatOf(policy.tokenizer.template);
  return (requests) => {
    if (warning && !warned.has(job) && requests.some(({ history }) => history.opening.tools?.length)) {
      warned.add(job);
      job.emit({ type: "warning", message: warning });
    }
    return actor(requests);
  };
}
