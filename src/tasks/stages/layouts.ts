// The layouts in which trainers take a row, each read as one chat or one text.
import { isString, omit, pickBy } from "es-toolkit";
import { type ChatOptions, isTrained, type Message, splitThought } from "../../core/chat/messages.js";
import { afterSystem, systemOf } from "../../core/memory.js";
import { at } from "../../support/lists.js";
import { listed, shown } from "../../support/words.js";
import {
  checkNesting,
  type Fields,
  fieldsOf,
  isBlank,
  isFields,
  listOf,
  optionalText,
  parsedIfJson,
  RowFault,
  textOf,
  wrong,
} from "./fields.js";
import { onlyText, promptTurnsOf, refuseMedia, thoughtsIn, toolsOf, turnsOf, withThoughts } from "./turns.js";

const FORMS =
  "A row has messages, or conversations, or prompt and completion, or instruction and output, or question and answer, or text";
const CHAT_FIELDS = ["messages", "conversations", "conversation", "contents"];
const TEXT_FIELDS = ["text", "content_split"];
const PAIRS = [
  ["prompt", "completion"],
  ["instruction", "output"],
  ["input", "output"],
  ["question", "answer"],
];
const SYSTEM_FIELDS = ["system", "system_prompt", "systemInstruction", "system_instruction"];
const PREFERENCE_FIELDS = ["chosen", "rejected", "preferred_output", "non_preferred_output", "rejected_response"];
const ALPACA_FIELDS = ["instruction", "input", "output", "history"];
/** Data sets put what a question depends on in these, and it would be unanswerable without them. */
const CONTEXT_FIELDS = "context contexts passage story article choices options instruction input prompt".split(" ");
/** Whatever the layout, these are read and so don't reach a scorer. */
const READ_FIELDS = [
  ...["id", "prompt", "completion", "tools", "functions", "chat_template_kwargs", "enable_thinking"],
  ...[...CHAT_FIELDS, ...TEXT_FIELDS, ...SYSTEM_FIELDS],
];

export type Chat = ChatOptions & { messages: Message[]; extra: Fields };

/** Whether a value is meant as a row, rightly written or not. A question may be the test of the files beside it. */
export function isLikeRow(value: unknown): boolean {
  const keys = [...CHAT_FIELDS, ...TEXT_FIELDS, "prompt", "instruction"];
  return isFields(value) && keys.some((key) => value[key] !== undefined);
}

function textTurn(role: Message["role"], value: unknown, path: string): Message {
  return { role, content: textOf(value, path) };
}

function completionOf({ completion }: Fields): Message[] {
  return Array.isArray(completion)
    ? turnsOf(completion, "completion")
    : [textTurn("assistant", completion, "completion")];
}

/** As LLaMA-Factory reads it. */
function alpacaTurns(row: Fields): Message[] {
  const history = isBlank(row.history) ? [] : listOf(parsedIfJson(row.history), "history");
  const earlier = history.flatMap((pair, place) => {
    const path = `history.${place}`;
    if (!Array.isArray(pair) || pair.length !== 2) throw wrong(path, pair, "a question and its answer, as a list");
    return [textTurn("user", pair[0], path), textTurn("assistant", pair[1], path)];
  });
  const asked = ["instruction", "input"].map((key) => textOf(row[key] ?? "", key));
  return [
    ...earlier,
    { role: "user", content: asked.filter(Boolean).join("\n") },
    textTurn("assistant", row.output, "output"),
  ];
}

function questionTurns(row: Fields): Message[] {
  const context = CONTEXT_FIELDS.find((key) => !isBlank(row[key]));
  if (context)
    throw new RowFault(`its ${context} wouldn't be shown with its question. Put both in the question, or remove it`);
  return [textTurn("user", row.question, "question"), textTurn("assistant", row.answer, "answer")];
}

/** Undefined if the row is no chat. `used` names the fields that only this layout reads. */
function chatIn(row: Fields): { turns: Message[]; used?: string[] } | undefined {
  const key = CHAT_FIELDS.find(
    (name) => !isBlank(row[name]) && (name === "messages" || Array.isArray(parsedIfJson(row[name]))),
  );
  if (key) {
    const turns = turnsOf(row[key], key, key !== "messages");
    if (isBlank(row.completion)) return { turns };
    const last = turns.at(-1);
    const completion = completionOf(row);
    const asContext = (turn: Message): Message => (turn.role === "assistant" ? { ...turn, weight: 0 } : turn);
    if (last?.role !== "assistant") return { turns: [...turns.map(asContext), ...completion] };
    if (last.content.trim() === completion.at(-1)?.content.trim()) return { turns };
    throw new RowFault(`its completion isn't the last turn of its ${key}, so it has two answers. Remove one`);
  }
  if (row.prompt !== undefined && row.completion !== undefined) {
    const prompt = Array.isArray(row.prompt)
      ? promptTurnsOf(row.prompt, "prompt")
      : [textTurn("user", row.prompt, "prompt")];
    return { turns: [...prompt, ...completionOf(row)] };
  }
  const isAlpaca = row.output !== undefined && (row.instruction ?? row.input) !== undefined;
  if (isAlpaca) return { turns: alpacaTurns(row), used: ALPACA_FIELDS };
  const isDocument = TEXT_FIELDS.some((name) => row[name] !== undefined);
  if (isDocument || row.question === undefined || row.answer === undefined) return undefined;
  return { turns: questionTurns(row), used: ["question", "answer"] };
}

function withSystem(turns: Message[], row: Fields): Message[] {
  const inTurns = systemOf(turns);
  const texts = SYSTEM_FIELDS.map((key) => {
    const value = row[key];
    return onlyText(isFields(value) ? (value.parts ?? value.content ?? value) : value, key);
  });
  const added = [...new Set(texts)].filter((text) => text.trim() && text.trim() !== inTurns.trim());
  if (added.length === 0) return turns;
  const content = [...added, inTurns].filter(Boolean).join("\n\n");
  return [{ role: "system", content }, ...afterSystem(turns)];
}

function templateSettingsOf(row: Fields): Fields | undefined {
  const kwargs = parsedIfJson(row.chat_template_kwargs);
  const settings = {
    ...(row.enable_thinking !== undefined && { enable_thinking: row.enable_thinking }),
    ...(isBlank(kwargs) ? {} : fieldsOf(kwargs, "chat_template_kwargs")),
  };
  const reserved = ["messages", "tools", "add_generation_prompt"].find((key) => key in settings);
  if (reserved)
    throw new RowFault(`chat_template_kwargs sets ${reserved}, which is taken from the row itself. Remove it`);
  return isBlank(settings) ? undefined : settings;
}

/** Marks on a whole row that say not to learn its answer, or to learn it more or less than others. */
function refuseRatings(row: Fields, answer: string): void {
  const rename = "If the field means something else, rename it";
  const isBad = row.kto_tag === false || (row.label === false && !/^\W*(false|no|0)\b/i.test(answer));
  if (isBad)
    throw new RowFault(
      `its ${row.kto_tag === false ? "kto_tag" : "label"} is false, which marks an answer to avoid. Keep only the good rows. ${rename}`,
    );
  const key = ["weight", "sample_weight"].find((name) => typeof row[name] === "number" && row[name] !== 1);
  if (key)
    throw new RowFault(
      `its ${key} is ${shown(row[key])}, but all rows count the same. Remove or repeat the row. ${rename}`,
    );
}

/** A pair is taken only where the row also has the chosen answer as its last turn, as sets made for both uses do. */
function refusePair(row: Fields, last: Message | undefined): void {
  if (!PREFERENCE_FIELDS.some((key) => row[key] !== undefined)) return;
  const chosen: unknown = [row.chosen ?? last?.content].flat().at(-1);
  if (last?.role === "assistant" && last.content === (isFields(chosen) ? (chosen.content ?? chosen.value) : chosen))
    return;
  throw new RowFault(
    "it is a pair of a chosen and a rejected answer, which no method here learns from. Give the chosen one as completion",
  );
}

/** Says what the row lacks. Nulls are read as absent, so they are looked for in the row as it was written. */
function inNoLayout(raw: Fields): RowFault {
  const begun = PAIRS.find((pair) => pair.some((key) => raw[key] != null));
  const wanted = begun ?? [...CHAT_FIELDS, ...TEXT_FIELDS, ...PAIRS.flat()];
  const blank = wanted.filter(
    (key) => raw[key] === null || (CHAT_FIELDS.includes(key) && key in raw && isBlank(raw[key])),
  );
  if (blank.length > 0)
    return new RowFault(
      `${listed(blank.map((key) => `its ${key} is ${shown(raw[key])}`))}. Fill in the row, or remove it`,
    );
  return new RowFault(`its fields are ${Object.keys(raw).join(", ").slice(0, 200) || "none"}. ${FORMS}`);
}

function documentIn(row: Fields, raw: Fields): { text: string } {
  const key = TEXT_FIELDS.find((name) => row[name] !== undefined);
  if (!key) throw inNoLayout(raw);
  if (typeof row[key] !== "string") throw wrong(key, row[key], "text");
  const text = row[key].replace(/\r\n?/g, "\n").trim();
  if (!text) throw new RowFault("its text is empty");
  return { text };
}

export function readRow(value: unknown): { id: string | undefined } & (Chat | { text: string }) {
  checkNesting(value);
  if (!isFields(value)) throw new RowFault(`it is ${shown(value)}, but must be an object. ${FORMS}`);
  const row = fieldsOf(value, "the row");
  const id = optionalText(row.id, "id");
  const chat = chatIn(row);
  if (chat || row.text === undefined) refusePair(row, chat?.turns.at(-1));
  if (!chat) return { id, ...documentIn(row, value) };

  refuseMedia(row, "");
  const messages = withSystem(chat.turns.slice(0, chat.turns.findLastIndex(isTrained) + 1), row);
  const last = messages.at(-1);
  if (last?.role !== "assistant" || !(splitThought(last).answer.trim() || last.tool_calls))
    throw new RowFault("it has no answer: the assistant's last turn is missing, empty or marked to carry no loss");
  const opening = messages.findIndex((turn) => turn.role === "user" || turn.role === "tool" || isTrained(turn));
  if (at(messages, opening).role === "assistant") throw new RowFault("the assistant speaks before any question");
  refuseRatings(row, last.content);
  // At the top level of a row, a reasoning field that isn't a string is a switch or metadata.
  const thoughts = thoughtsIn(pickBy(row, isString), "");
  const isOpenAi = row.messages !== undefined || row.prompt !== undefined;
  const tools = [...toolsOf(row.tools, "tools", !isOpenAi), ...toolsOf(row.functions, "functions", true)];
  return {
    id,
    messages: messages.with(-1, withThoughts(last, thoughts, "the row")),
    tools: tools.length > 0 ? tools : undefined,
    chat_template_kwargs: templateSettingsOf(row),
    extra: omit(value, [...READ_FIELDS, ...(chat.used ?? [])]),
  };
}
