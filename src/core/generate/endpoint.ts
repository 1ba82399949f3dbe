// Chat completions from an OpenAI-compatible endpoint.

import { maxBy } from "es-toolkit";
import type { APIError, OpenAI } from "openai";
import type {
  ChatCompletion,
  ChatCompletionChunk,
  ChatCompletionCreateParams,
  ChatCompletionMessageParam,
} from "openai/resources/chat/completions";
import { GainchainError, messageOf } from "../../support/errors.js";
import { type Job, throwIfStopped } from "../../support/job.js";
import { deepestMessage, type HttpSession, IdleTimeoutError, withHttpSession } from "../../support/network/http.js";
import { proxyAdvice } from "../../support/network/proxy.js";
import { isTransientStatus, retryAfterSeconds, TransientError, withRetries } from "../../support/network/retry.js";
import { cell, count } from "../../support/words.js";
import { argumentsJson, type Message, type Tool, type ToolCall } from "../chat/messages.js";
import { toolCall } from "../chat/tool-calls.js";
import { isOverflow, leastTokensOf } from "./endpoint-context.js";
import { type Endpoint, isOpenAi, keyVariableOf } from "./endpoint-settings.js";
import { type IsRunaway, isLooping, throttled } from "./runaway.js";

/** The client has a time-out that can't be turned off, and Node's timers take no more than this. */
const NEVER_MS = 2 ** 31 - 1;
const CONFLICT = 409;

export class EndpointError extends GainchainError {
  override name = "EndpointError";
}

export interface CompletionRequest {
  messages: Message[];
  tools?: Tool[] | undefined;
  toolChoice?: "auto" | "required" | undefined;
  seed?: number;
  /** Whether a prompt that is too long is a result, and not a failure. */
  mayOverflow?: boolean;
  temperature: number;
  /** Whether a model that refuses the temperature may use its default. */
  mayDropTemperature: boolean;
  maxTokens: number;
  /** Ends a streamed reply early. */
  isRunaway: IsRunaway;
  /** The JSON schema that a reply must keep to. */
  schema?: object | undefined;
}

export interface Completion {
  text: string;
  tokens: number;
  /** As the server counted them, if it says. */
  promptTokens?: number | undefined;
  calls?: ToolCall[];
  /** `cut` at the cap on its tokens, given up as a `runaway`, or never begun after an `overflow` of the context. */
  ending: "whole" | "cut" | "runaway" | "overflow";
}

/**
 * What a request can do without. Ollama ignores `max_completion_tokens` in silence, while OpenAI's reasoning models
 * refuse `max_tokens`, any temperature, and for some accounts a stream. So each is sent until it is refused.
 */
const DISPENSABLE = ["max_tokens", "temperature", "seed", "stream_options", "stream"] as const;
type Refused = Set<(typeof DISPENSABLE)[number]>;

const refusedBy = new WeakMap<Endpoint, Refused>();
const warnedOfTruncation = new WeakSet<Endpoint>();

function sendable({ role, content, tool_calls: calls, tool_call_id }: Message): ChatCompletionMessageParam {
  const tool_calls = calls?.map((call) => {
    const { name, arguments: args } = call.function;
    const json = typeof args === "string" ? args : argumentsJson(call);
    return { type: call.type, id: call.id, function: { name, arguments: json } };
  });
  return { role, content, tool_calls, tool_call_id } as ChatCompletionMessageParam;
}

function requestFor(ask: CompletionRequest, model: string, refused: Refused): ChatCompletionCreateParams {
  const { messages, tools, toolChoice, seed } = ask;
  const request = {
    model,
    messages: messages.map(sendable),
    ...(tools && tools.length > 0 && { tools, tool_choice: toolChoice }),
    ...(seed !== undefined && !refused.has("seed") && { seed }),
    [refused.has("max_tokens") ? "max_completion_tokens" : "max_tokens"]: ask.maxTokens,
    ...(!refused.has("temperature") && { temperature: ask.temperature }),
    ...(ask.schema && {
      response_format: { type: "json_schema" as const, json_schema: { name: "reply", schema: { ...ask.schema } } },
    }),
  };
  if (refused.has("stream")) return request;
  // A stream shows that a slow server is still at work.
  return {
    ...request,
    stream: true,
    ...(!refused.has("stream_options") && { stream_options: { include_usage: true } }),
  };
}

function refusedIn({ status, param, message }: APIError, request: object): (typeof DISPENSABLE)[number] | undefined {
  if (status !== 400 && status !== 422) return undefined;
  return DISPENSABLE.find((name) => name in request && new RegExp(`\\b${name}\\b`).test(param || message));
}

/** Servers that set thinking apart give it under one of these two names. */
type Delta = Partial<Record<"content" | "reasoning_content" | "reasoning", string | null>>;

async function completionIn(response: Response, client: OpenAI, isRunaway: IsRunaway): Promise<Completion> {
  // Some servers answer in one piece, whatever they are asked.
  if (!response.headers.get("content-type")?.includes("text/event-stream")) {
    const whole = (await response.json().catch((error) => {
      if (!(error instanceof SyntaxError)) throw error;
    })) as Partial<ChatCompletion> | undefined;
    const choice = whole?.choices?.[0];
    if (!choice?.message) throw new GainchainError("its reply is no chat completion");
    const tokens = whole?.usage?.total_tokens ?? 0;
    const calls = (choice.message.tool_calls ?? []).flatMap((call) =>
      "function" in call ? toolCall(call.id, call.function.name, call.function.arguments) : [],
    );
    return {
      text: choice.message.content ?? "",
      calls,
      tokens,
      promptTokens: whole?.usage?.prompt_tokens,
      ending: choice.finish_reason === "length" ? "cut" : "whole",
    };
  }
  const { Stream } = await import("openai/streaming");
  let text = "";
  let thought = "";
  let pieces = 0;
  let tokens = 0;
  let promptTokens: number | undefined;
  let ending = "";
  const called: { name: string; args: string }[] = [];
  const isTextRunaway = throttled(isRunaway);
  const isThoughtRunaway = throttled(isLooping);
  const chunks = Stream.fromSSEResponse<ChatCompletionChunk>(response, new AbortController(), client);
  for await (const { choices, usage } of chunks) {
    const delta: Delta = choices?.[0]?.delta ?? {};
    text += delta.content ?? "";
    thought += delta.reasoning_content ?? delta.reasoning ?? "";
    for (const { index = called.length, function: piece } of choices?.[0]?.delta?.tool_calls ?? []) {
      const { name = "", args = "" } = called[index] ?? {};
      called[index] = { name: name || (piece?.name ?? ""), args: args + (piece?.arguments ?? "") };
    }
    pieces++;
    ending ||= choices?.[0]?.finish_reason ?? "";
    tokens = usage?.total_tokens ?? tokens;
    promptTokens = usage?.prompt_tokens ?? promptTokens;
    // Leaving the loop closes the connection, which stops the server. Its count never comes, and a piece is about a token.
    if (!ending && (isTextRunaway(text) || isThoughtRunaway(thought)))
      return { text, tokens: tokens || pieces, ending: "runaway" };
  }
  // The client ends a stream in silence even when it was aborted.
  if (!ending) throw new Error("its reply broke off");
  const calls = called.flatMap(({ name, args }) => toolCall(undefined, name, args));
  return { text, calls, tokens, promptTokens, ending: ending === "length" ? "cut" : "whole" };
}

/** Asks all at once, and again those that failed in a way that may pass. An error names the endpoint. */
export async function completeAll(asks: CompletionRequest[], endpoint: Endpoint, job: Job): Promise<Completion[]> {
  const keyVariable = keyVariableOf(endpoint);
  const key = keyVariable && process.env[keyVariable]?.trim();
  const { OpenAI, APIError } = await import("openai");
  const { url, model, retries } = endpoint;
  const refused = refusedBy.get(endpoint) ?? new Set();
  refusedBy.set(endpoint, refused);
  // Some servers repeat the key, and both errors and replies reach the run folder. A short one is a placeholder.
  const withoutKey = (text: string): string => (key && key.length >= 8 ? text.replaceAll(key, "[key]") : text);
  const failure = (reason: string): string =>
    `${model} at ${url} failed: ${cell(withoutKey(reason), 500).replace(/\.$/, "")}.`;

  function classified(error: unknown): GainchainError {
    const message = failure(deepestMessage(error));
    if (error instanceof APIError && error.status) {
      const passes = isTransientStatus(error.status) || error.status === CONFLICT;
      return passes
        ? new TransientError(message, "answer", retryAfterSeconds(error.status, error.headers))
        : new GainchainError(message);
    }
    if (error instanceof GainchainError) return new GainchainError(message);
    return new TransientError(message + proxyAdvice(url), "connection");
  }

  // A warning and not an error, since our count is an estimate, and some servers leave cached tokens out of theirs.
  function warnIfTruncated({ messages }: CompletionRequest, { promptTokens }: Completion): void {
    if (!promptTokens || warnedOfTruncation.has(endpoint)) return;
    const least = leastTokensOf(messages);
    if (promptTokens >= least) return;
    warnedOfTruncation.add(endpoint);
    const message =
      `${model} at ${url} read only ${count(promptTokens)} tokens of a prompt that has at least ${count(least)}, so it seems to truncate prompts. ` +
      "Raise the server's context length (in Ollama, OLLAMA_CONTEXT_LENGTH) and begin the run again.";
    job.emit({ type: "warning", message });
  }

  async function complete(ask: CompletionRequest, client: OpenAI): Promise<Completion> {
    const request = requestFor(ask, model, refused);
    try {
      const response = await client.chat.completions.create(request).asResponse();
      const completion = await completionIn(response, client, ask.isRunaway);
      warnIfTruncated(ask, completion);
      return { ...completion, text: withoutKey(completion.text) };
    } catch (error) {
      if (!(error instanceof APIError)) throw classified(error);
      if (isOverflow(error)) {
        if (ask.mayOverflow) return { text: "", tokens: 0, ending: "overflow" };
        throw new GainchainError(`${failure(error.message)} Raise the server's context length.`);
      }
      const name = refusedIn(error, request);
      if (!name) throw classified(error);
      if (name === "temperature" && !refused.has(name)) {
        if (!ask.mayDropTemperature) {
          throw new GainchainError(`${classified(error).message} Remove reflector.temperature from the recipe.`);
        }
        job.emit({ type: "info", message: `${model} takes no temperature, so it uses its own` });
      }
      refused.add(name);
      return complete(ask, client);
    }
  }

  class Client extends OpenAI {
    // The client drops a reason that isn't under "error", which is how FastAPI's servers give theirs.
    protected override makeStatusError(
      status: number,
      body: object,
      text: string | undefined,
      headers: Headers,
    ): APIError {
      return super.makeStatusError(status, { error: body, ...body }, text, headers);
    }
  }

  const completions: Completion[] = [];
  async function askTheRest({ fetch }: HttpSession, onProgress: () => void): Promise<void> {
    // Servers that need no key take any, and the client refuses to start without one.
    const apiKey = key || "none";
    // The client adds headers from OPENAI_ORG_ID, OPENAI_CUSTOM_HEADERS and the like, which are for OpenAI alone.
    const headers = {
      accept: "application/json",
      authorization: `Bearer ${apiKey}`,
      "content-type": "application/json",
    };
    const client = new Client({
      baseURL: url,
      apiKey,
      fetch: isOpenAi(url) ? fetch : (address, init) => fetch(address, { ...init, headers }),
      // The client's waits between retries can't be stopped.
      maxRetries: 0,
      timeout: NEVER_MS,
      logLevel: "off",
    });
    const faults: TransientError[] = [];
    async function askOne(prompt: CompletionRequest, place: number): Promise<void> {
      if (completions[place]) return;
      try {
        completions[place] = await complete(prompt, client);
        onProgress();
      } catch (error) {
        if (!(error instanceof TransientError)) throw error;
        faults.push(error);
      }
    }
    await Promise.all(asks.map(askOne));
    if (faults.length > 0) throw maxBy(faults, ({ retryAfterSeconds = 0 }) => retryAfterSeconds);
  }

  await withRetries(job, retries, (onProgress) =>
    withHttpSession(url, "endpoint", job, (session) => askTheRest(session, onProgress)).catch((error) => {
      throw error instanceof IdleTimeoutError ? new TransientError(failure(error.message), "silence") : error;
    }),
  ).catch((error) => {
    throwIfStopped(job);
    const noKey = keyVariable
      ? `${keyVariable} is not set. `
      : "No key was sent. Name its variable in keyVariable, if it needs one. ";
    throw new EndpointError(
      `${messageOf(error)} ${key ? "" : noKey}The steps before this one are saved: resume once it answers.`,
    );
  });
  return completions;
}
