// An episode of an OpenEnv environment, whose actions are JSON objects or calls of its MCP tools.

import { attempt, isPlainObject, sumBy } from "es-toolkit";
import { z } from "zod";
import type { Message, Tool } from "../../../core/chat/messages.js";
import type { Reaction } from "../../../core/episodes/environment.js";
import type { EpisodeModule } from "../module.js";
import { type Fields, observedIn, type Reply, type Session } from "./session.js";

const INSTRUCTIONS = {
  json: "You act in an environment. Each reply is one action, as JSON.",
  tools: "You act in an environment, by calling its tools.",
};
/** Pydantic's words when the server can't write its own reply. */
const UNSERIALISABLE = /Unable to serialize/;

const fields = z.record(z.string(), z.unknown());
const toolCallSchema = z.object({ properties: z.object({ type: z.object({ const: z.literal("call_tool") }) }) });
const toolList = z.object({
  tools: z.array(
    z.object({
      name: z.string(),
      description: z.string().nullish(),
      // OpenEnv's spelling, and MCP's.
      input_schema: fields.optional(),
      inputSchema: fields.optional(),
    }),
  ),
});
const textResult = z.object({ content: z.array(z.object({ text: z.string() })).min(1) });

type Outcome = Pick<Reaction, "reward" | "done" | "failure" | "feedback"> & { content: string };

const isBlank = (value: unknown): boolean => ["null", '""', "[]", "{}"].includes(JSON.stringify(value));

/** `metadata` is for logs and may give the answer away, so it is shown only where the agent would have nothing else. */
function textOf({ metadata, ...rest }: Fields, needsMetadata = Object.values(rest).every(isBlank)): string {
  return JSON.stringify(needsMetadata && !isBlank(metadata ?? null) ? { ...rest, metadata } : rest);
}

/** An MCP result has its value three times over, of which the text is for a model. */
function resultTextOf(observation: Fields): string {
  if (isPlainObject(observation.error)) return `Error: ${observation.error.message}`;
  const texts = textResult.safeParse(observation.result).data?.content.map(({ text }) => text);
  return texts?.join("\n") ?? textOf(observation);
}

function toolsIn(reply: Reply): Tool["function"][] {
  if (reply.type === "error") return [];
  const { tools = [] } =
    toolList.safeParse(reply.type === "mcp" ? reply.data.result : reply.data.observation).data ?? {};
  return tools.map(({ name, description, input_schema, inputSchema }) => ({
    name,
    description: description ?? undefined,
    parameters: input_schema ?? inputSchema,
  }));
}

function lostTurn(why: string): Outcome {
  return { content: `That is no action: ${why}`, reward: 0, done: false };
}

/** The outcome of an action that the server rejected. Undefined for any other reply, its own faults among them. */
function rejectionIn(reply: Reply): Outcome | undefined {
  if (reply.type !== "error") return undefined;
  const { code, message, errors = [] } = reply.data;
  if (code === "VALIDATION_ERROR") return lostTurn(errors.map(({ loc, msg }) => `${loc.join(".")}: ${msg}`).join("; "));
  // Environments raise an exception for an illegal move.
  if (code === "EXECUTION_ERROR" && !UNSERIALISABLE.test(message)) return lostTurn(message);
  // When an action's own validator raises, the server fails to report that, and drops the session.
  if (code === "SESSION_ERROR" && UNSERIALISABLE.test(message)) {
    const outcome = lostTurn("the environment rejected it, and ended the episode.");
    return { ...outcome, done: true, failure: "invalid action", feedback: outcome.content };
  }
  return undefined;
}

export function openenvEpisode(
  session: Session,
  { schema, reset, instruction }: { schema: Fields; reset: Fields; instruction: string | undefined },
): EpisodeModule {
  const hasTools = toolCallSchema.safeParse(schema).success;

  async function act(action: unknown): Promise<Outcome> {
    if (!isPlainObject(action)) return lostTurn(hasTools ? "it calls no tool." : "it isn't a JSON object.");
    const reply = await session.ask("step", action);
    const rejection = rejectionIn(reply);
    if (rejection) return rejection;
    const { observation, reward, done } = observedIn(reply);
    return { content: hasTools ? resultTextOf(observation) : textOf(observation), reward: Number(reward ?? 0), done };
  }

  function opening(system: string, content: string): Message[] {
    return [
      { role: "system", content: instruction ?? system },
      { role: "user", content },
    ];
  }

  async function startWithSchema() {
    const { observation } = observedIn(await session.ask("reset", reset));
    return { messages: opening(INSTRUCTIONS.json, textOf(observation)), schema };
  }

  async function startWithTools() {
    // Before the reset, so that it isn't counted as one of the episode's steps.
    const listing = await session.ask("step", { type: "list_tools" });
    if (!rejectionIn(listing)) observedIn(listing);
    let tools = toolsIn(listing);
    const { observation } = observedIn(await session.ask("reset", reset));
    // An environment with an action class of its own, such as FinQA, rejects list_tools.
    if (tools.length === 0) tools = toolsIn(await session.ask("mcp", { jsonrpc: "2.0", id: 1, method: "tools/list" }));
    if (tools.length === 0) throw new Error("its actions are calls of tools, but its server lists none.");
    return { messages: opening(INSTRUCTIONS.tools, textOf(observation, true)), tools, toolChoice: "required" as const };
  }

  return {
    start: hasTools ? startWithTools : startWithSchema,

    async step(reply, message) {
      const calls = message?.tool_calls ?? [];
      const actions =
        calls.length > 0
          ? calls.map(({ function: call }) => ({ type: "call_tool", tool_name: call.name, arguments: call.arguments }))
          : [attempt(() => JSON.parse(reply))[1]];
      const outcomes: Outcome[] = [];
      for (const action of actions) if (!outcomes.at(-1)?.done) outcomes.push(await act(action));
      const { done, failure, feedback } = outcomes.at(-1) ?? {};
      const role = calls.length > 0 ? "tool" : "user";
      const messages = outcomes.map(({ content }): Message => ({ role, content }));
      return { messages, reward: sumBy(outcomes, ({ reward }) => reward), done, failure, feedback };
    },

    close: session.close,
  };
}
