// A list of turns, in any trainer's words, as messages.
import { uniq } from "es-toolkit";
import { type Message, splitThought, THINK } from "../../core/chat/messages.js";
import { type Content, carriesLoss, contentOf, onlyText, refuseMedia } from "./content.js";
import {
  type Fields,
  fieldsOf,
  isBlank,
  isFields,
  listOf,
  optionalText,
  parsedIfJson,
  RowFault,
  wrong,
} from "./fields.js";
import { callsOf } from "./tools.js";

/** A `call` is a turn of the assistant's whose content is its calls, as JSON. */
type Speaker = Message["role"] | "call";

function speakers(names: Partial<Record<Speaker, string[]>>): [string, Speaker][] {
  return Object.entries(names).flatMap(([speaker, own]) =>
    own.map((name): [string, Speaker] => [name, speaker as Speaker]),
  );
}

const ROLES = new Map(
  speakers({
    system: ["system", "developer"],
    user: ["user"],
    assistant: ["assistant", "model"],
    tool: ["tool", "function", "ipython", "observation", "tool_response", "function_response"],
    call: ["function_call", "tool_call"],
  }),
);
const SHAREGPT_ROLES = new Map([...ROLES, ...speakers({ user: ["human"], assistant: ["gpt", "chatgpt", "bot"] })]);
const REASONING_FIELDS = ["reasoning_content", "thinking", "reasoning"];
const PARTIAL_LOSS = ["train_detail", "training_detail", "loss_scale"];

function speakerOf(turn: Fields, path: string, isShareGpt: boolean): Speaker {
  const key = turn.role === undefined && turn.from !== undefined ? "from" : "role";
  const [name, takesAny] = [turn[key], isShareGpt || key === "from"];
  const speaker = typeof name === "string" && (takesAny ? SHAREGPT_ROLES : ROLES).get(name.toLowerCase());
  if (speaker) return speaker;
  const usual = takesAny ? "system, human, gpt, function_call or observation" : "system, user, assistant or tool";
  throw wrong(`${path}.${key}`, name, usual);
}

function saidBy(speaker: Speaker, turn: Fields, path: string): Content {
  const keys = ["content", "value", "parts", "text", "refusal"];
  const key = keys.find((name) => !isBlank(turn[name])) ?? keys.find((name) => turn[name] !== undefined);
  const [given, own] = [turn[key ?? ""], `${path}.${key}`];
  if (!key && speaker === "user") throw new RowFault(`${path}.content is missing or null, but must be text`);
  if (speaker === "call") {
    const split = typeof given === "string" && splitThought({ role: "assistant", content: given });
    const hasThought = split && parsedIfJson(given) === given;
    const calls = callsOf(hasThought ? split.answer.replace(/<\/?tool_call>/g, "") : given, own);
    return { text: "", thoughts: hasThought ? [split.thought] : [], calls, results: [] };
  }
  const isPart = (item: unknown): boolean => isFields(item) && ("text" in item || "type" in item);
  const isData = isFields(given) || (Array.isArray(given) && !given.some(isPart));
  return contentOf(speaker === "tool" && isData ? JSON.stringify(given) : given, own);
}

/** The reasoning in an object's fields. Servers give the same text under two names. */
export function thoughtsIn(fields: Fields, prefix: string): string[] {
  return uniq(REASONING_FIELDS.map((key) => onlyText(fields[key], prefix + key))).filter((text) => text.trim());
}

export function withThoughts(turn: Message, thoughts: string[], path: string): Message {
  const thought = thoughts.filter((text) => text.trim()).join("\n\n");
  if (!thought) return turn;
  const own = splitThought(turn);
  if (own.thought && own.thought !== thought.trim())
    throw new RowFault(`${path} has reasoning in two places, and they differ. Keep one`);
  return {
    ...turn,
    content: turn.content.includes(THINK.close) ? own.answer : turn.content,
    reasoning_content: thought,
  };
}

function messagesOf(given: unknown, path: string, isShareGpt: boolean): Message[] {
  const turn = fieldsOf(given, path);
  const speaker = speakerOf(turn, path, isShareGpt);
  const role = speaker === "call" ? "assistant" : speaker;
  refuseMedia(turn, `${path}.`);
  const partial = PARTIAL_LOSS.find((key) => !isBlank(turn[key]));
  if (partial)
    throw new RowFault(`it has ${path}.${partial}, but a turn is trained on in full or not at all. Use weight`);

  const said = saidBy(speaker, turn, path);
  const calls = said.calls.concat(
    ...["tool_calls", "function_call"].map((key) => callsOf(turn[key], `${path}.${key}`)),
  );
  const thoughts = uniq(said.thoughts.concat(thoughtsIn(turn, `${path}.`)));
  const isTrained = carriesLoss(turn, path);
  if (role !== "assistant" && (calls.length > 0 || thoughts.length > 0))
    throw new RowFault(`${path} has tool calls or reasoning, which only the assistant's turns can`);
  if (role !== "assistant" && isTrained)
    throw new RowFault(`${path} is marked to be trained on, but only the assistant's turns are. Remove the mark`);
  if (said.results.length > 0 && (role === "assistant" || role === "system"))
    throw new RowFault(`${path} holds a tool's result, which belongs in a turn of the user's or the tool's`);

  const message: Message = {
    role,
    content: said.text,
    tool_calls: calls.length > 0 ? calls : undefined,
    tool_call_id: optionalText(turn.tool_call_id, `${path}.tool_call_id`),
    name: optionalText(turn.name, `${path}.name`),
    ...(role === "assistant" && isTrained === false && { weight: 0 }),
  };
  return said.results.length > 0 && !said.text
    ? said.results
    : [...said.results, withThoughts(message, thoughts, path)];
}

export function turnsOf(value: unknown, path: string, isShareGpt = false): Message[] {
  return listOf(parsedIfJson(value), path).flatMap((turn, place) => messagesOf(turn, `${path}.${place}`, isShareGpt));
}

/** As context, where the assistant's turns carry no loss unless they say that they do. */
export function promptTurnsOf(value: unknown, path: string): Message[] {
  return listOf(value, path).flatMap((turn, place) => {
    const own = `${path}.${place}`;
    const isTrained = carriesLoss(fieldsOf(turn, own), own);
    return messagesOf(turn, own, false).map((one) =>
      one.role === "assistant" && !isTrained ? { ...one, weight: 0 } : one,
    );
  });
}
