// A model's chat templates: from turns to text, and where the assistant's part of that text lies.
import { Template } from "@huggingface/jinja";
import { attempt, isPlainObject, isUndefined, mapValues, memoize, minBy, omitBy } from "es-toolkit";
import { InputError, messageOf } from "../../support/errors.js";
import { replaceNumbers, StandIns } from "../../support/exact-json.js";
import { at } from "../../support/lists.js";
import {
  type ChatOptions,
  type Message,
  probeTool,
  splitThought,
  THINK,
  type ToolCall,
  thinkBlock,
  withoutThought,
} from "./messages.js";
import type { TokenizerFiles } from "./tokenizer-files.js";

/** What every template is told, unless a row says otherwise. */
export const TEMPLATE_SETTINGS = {
  enable_thinking: false,
  // Llama 3's own fallback. Left out, its templates write today's date, and a run resumed tomorrow would differ.
  date_string: "26 Jul 2024",
};
export const QUESTION: Message = { role: "user", content: "?" };

const MARK = "gainchain_mark";
/** Templates differ in how they want a call's arguments, and the content of a turn that only calls. */
const CALL_FORMS = ["", null].flatMap((noContent) => [false, true].map((asJson) => ({ noContent, asJson })));
/** An empty think block, open or closed, at the end of a prompt. */
const OPENED = /<think>\s{0,4}(<\/think>\s{0,4})?$/;

type CallForm = (typeof CALL_FORMS)[number] & {
  /** The template passes an argument through `string`, which makes "None" of null in Python and fails here. */
  spellsNone?: boolean;
};

/** One turn of the assistant's. */
interface TemplateTurn {
  prompt: string;
  /** What the model must write, with the token that ends it. */
  text: string;
}

function sharedLength(a: string, b: string): number {
  let length = 0;
  while (length < a.length && a[length] === b[length]) length++;
  return length;
}

function templateCall({ digits, ...call }: ToolCall, form: CallForm | undefined, standIns: StandIns): object {
  let args = replaceNumbers(call.function.arguments, digits, standIns.for);
  if (form?.spellsNone && isPlainObject(args)) args = mapValues(args, (value) => value ?? standIns.for("None"));
  if (form?.asJson && typeof args !== "string") args = JSON.stringify(args);
  return omitBy({ ...call, function: { ...call.function, arguments: args } }, isUndefined);
}

/** A message as transformers gives it to a template: without empty keys, and with reasoning under both of its names. */
function templateMessage(message: Message, form: CallForm | undefined, standIns: StandIns): object {
  const calls = message.tool_calls?.map((call) => templateCall(call, form, standIns));
  const content = calls && form && !message.content ? form.noContent : message.content;
  const whole = { ...message, content, thinking: message.reasoning_content, tool_calls: calls };
  return omitBy(whole, isUndefined);
}

export class ChatTemplate {
  /** What follows an answer, up to the token that ends the turn. */
  readonly endOfTurn: string;
  /** All that follows an answer in a whole render. */
  private readonly ending: string;
  private readonly parse = memoize((source: string) => new Template(source));
  private readonly callForms = new Map<boolean, CallForm | undefined>();

  constructor(
    readonly sources: Map<string, string>,
    private readonly tokens: Pick<TokenizerFiles, "names" | "special">,
  ) {
    const [, ending = ""] = this.render([QUESTION, { role: "assistant", content: MARK }], false).split(MARK);
    const specialTokens = tokens.special.filter((token) => ending.includes(token));
    const first = minBy(specialTokens, (token) => ending.indexOf(token));
    this.ending = ending;
    this.endOfTurn = first ? ending.slice(0, ending.indexOf(first) + first.length) : (tokens.names.eos_token ?? "");
  }

  /** The template for a chat with tools, if the model has a separate one. */
  toolSource({ tools }: ChatOptions): string | undefined {
    return tools && this.sources.get("tool_use");
  }

  source(options: ChatOptions): string {
    return this.toolSource(options) ?? this.sources.get("default") ?? "";
  }

  /** `prompt` is the template's `add_generation_prompt`. */
  render(messages: Message[], prompt: boolean, options: ChatOptions = {}): string {
    const form = messages.some((turn) => turn.tool_calls) ? this.callForm(options) : undefined;
    try {
      return this.renderWith(form, messages, prompt, options);
    } catch (error) {
      throw new InputError(`The model's chat template refuses the prompt: ${messageOf(error)}`);
    }
  }

  refuses(messages: Message[]): boolean {
    try {
      this.render(messages, true);
      return false;
    } catch (error) {
      if (error instanceof InputError) return true;
      throw error;
    }
  }

  /** The text that opens the next question. It is a stop string where no special token ends an answer. */
  nextQuestion(): string | undefined {
    const chat: Message[] = [QUESTION, { role: "assistant", content: MARK }, { role: "user", content: MARK }];
    const [, between = ""] = this.refuses(chat) ? [] : this.render(chat, true).split(MARK);
    return this.tokens.special.some((token) => between.includes(token)) ? undefined : between.trimEnd() || undefined;
  }

  /** Whether the template writes tool calls, or would silently leave them out. */
  writesCalls(options: ChatOptions = {}): boolean {
    return this.callForm(options) !== undefined;
  }

  /** The last of `messages`, as the template's render of them all has it. */
  turn(messages: Message[], options: ChatOptions = {}): TemplateTurn {
    const before = messages.slice(0, -1);
    const last = at(messages, messages.length - 1);
    if (splitThought(last).thought) return this.thinkingTurn(before, last, options);
    const prompt = this.render(before, true, options);
    return { prompt, text: this.textAfter(prompt, messages, options) ?? this.textAlone(withoutThought(last), options) };
  }

  /** The turn that ends a chat of one question, less its end. */
  answer(turn: Message, options: ChatOptions = {}): TemplateTurn {
    const { prompt, text } = this.turn([QUESTION, turn], options);
    const end = [this.endOfTurn, ...this.tokens.special].find((token) => text.endsWith(token)) ?? "";
    return { prompt, text: text.slice(0, text.length - end.length) };
  }

  /** The special token that ends a turn of tool calls, if the template writes them. */
  endOfCalls(): string | undefined {
    const form = this.callForm({});
    const text = form && this.probeCall(form, {}).trimEnd();
    return text?.includes(this.ending.trim(), text.lastIndexOf(MARK))
      ? undefined
      : this.tokens.special.find((token) => text?.endsWith(token));
  }

  private renderWith(form: CallForm | undefined, messages: Message[], prompt: boolean, options: ChatOptions): string {
    const standIns = new StandIns();
    const text = this.parse(this.source(options)).render({
      ...{ ...TEMPLATE_SETTINGS, bos_token: "", ...this.tokens.names, ...options.chat_template_kwargs },
      messages: messages.map((message) => templateMessage(message, form, standIns)),
      tools: options.tools ?? null,
      documents: options.chat_template_kwargs?.documents ?? null,
      add_generation_prompt: prompt,
    });
    return standIns.restore(text);
  }

  /** Empty if the template refuses a call in this form. */
  private probeCall(form: CallForm, { tools }: ChatOptions, value: string | null = `${MARK}_value`): string {
    const call = { name: `${MARK}_name`, arguments: { value } };
    const turn: Message = {
      role: "assistant",
      content: "",
      tool_calls: [{ type: "function", id: "123456789", function: call }],
    };
    const [, text] = attempt(() =>
      this.renderWith(form, [QUESTION, turn], false, { tools: tools && [probeTool("f")] }),
    );
    return text ?? "";
  }

  private callForm(options: ChatOptions): CallForm | undefined {
    const hasTools = options.tools !== undefined;
    if (!this.callForms.has(hasTools)) {
      const texts = CALL_FORMS.map((form) => this.probeCall(form, options));
      const writing = (part: string) => CALL_FORMS.find((_, place) => at(texts, place).includes(`${MARK}_${part}`));
      const form = writing("value") ?? writing("name");
      this.callForms.set(hasTools, form && { ...form, spellsNone: !this.probeCall(form, options, null) });
    }
    return this.callForms.get(hasTools);
  }

  /** Ends where the model is to stop, which is before the line end that many templates put after a turn. */
  private ended(text: string): string {
    const { ending, endOfTurn } = this;
    if (ending && text.endsWith(ending)) return text.slice(0, -ending.length) + endOfTurn;
    const trimmed = text.trimEnd();
    return ending && this.tokens.special.some((token) => trimmed.endsWith(token)) ? trimmed : text + endOfTurn;
  }

  /** Undefined if the whole render doesn't begin with `prompt`. */
  private textAfter(prompt: string, messages: Message[], options: ChatOptions): string | undefined {
    const whole = this.render(messages, false, options);
    return whole.startsWith(prompt) ? this.ended(whole.slice(prompt.length)) : undefined;
  }

  /**
   * For a template whose prompt isn't the start of its whole render, as when only the prompt has a think block. The turn
   * must still follow that prompt, since it is what the model will be sent.
   */
  private textAlone(turn: Message, options: ChatOptions): string {
    const continued = this.textAfter(this.render([QUESTION], true, options), [QUESTION, turn], options);
    if (continued !== undefined) return continued;
    const [opening = ""] = this.render([QUESTION, { role: "assistant", content: MARK }], false, options).split(MARK);
    const whole = this.render([QUESTION, turn], false, options);
    return this.ended(whole.slice(sharedLength(whole, opening)));
  }

  /** Templates look for reasoning in the content, or in a field, or nowhere. It is written once in each case. */
  private thinkingTurn(before: Message[], turn: Message, rowOptions: ChatOptions): TemplateTurn {
    const options = {
      ...rowOptions,
      chat_template_kwargs: { enable_thinking: true, ...rowOptions.chat_template_kwargs },
    };
    const { thought, answer } = splitThought(turn);
    const bare = withoutThought(turn);
    const asked = this.render(before, true, options);
    const [opened = "", closed] = asked.slice(-40).match(OPENED) ?? [];
    const prompt = closed ? asked.slice(0, -opened.length) : asked;
    const plain = splitThought({ role: "assistant", content: this.textAlone(bare, options) }).answer;
    const closings = (text: string): number => text.split(THINK.close).length - 1;
    const forms = [turn, { ...bare, reasoning_content: thought }, { ...bare, content: thinkBlock(thought) + answer }];
    for (const form of forms) {
      const text = this.textAfter(prompt, [...before, form], options) ?? "";
      const isWhole = text.includes(thought) && text.length >= thought.length + plain.trim().length;
      if (isWhole && closings(text) <= 1 + closings(thought)) return { prompt, text };
    }
    const block = thinkBlock(thought);
    return { prompt, text: block.slice(closed ? 0 : sharedLength(block, opened)) + plain };
  }
}

// A model is prompted with the recipe's template, the model's, or a plain one. Each rule below is written into the
// template itself, so that stock transformers follows it too once the template is handed on.

type Tokens = Pick<TokenizerFiles, "names" | "special" | "start">;

const SUPPLIED = "{# Supplied by gainchain. #}\n";
const SYSTEM_MARK = "gainchain_system";

const SYSTEM_IN_FIRST_TURN = `{% if messages[0].role == 'system' %}
{% if messages | length > 1 and messages[1].role == 'user' %}
{% set messages = [{'role': 'user', 'content': messages[0].content + '\\n\\n' + messages[1].content}] + messages[2:] %}
{% else %}
{% set messages = [{'role': 'user', 'content': messages[0].content}] + messages[1:] %}
{% endif %}
{% endif %}
`;

/**
 * The space after "Answer:" belongs to the answer, as vocabularies join it to the next word. Earlier answers have no end
 * token, which a base model takes for the start of an unrelated document.
 */
function plainTemplate({ start }: Tokens): string {
  return `{{ ${JSON.stringify(start.join(""))} }}{% for message in messages %}
{% if message.role == 'system' %}
{{ message.content + '\\n\\n' }}{% elif message.role == 'assistant' %}
{{ 'Answer: ' + message.content | trim }}{{ eos_token if loop.last and not add_generation_prompt else '\\n\\n' }}{% else %}
{{ 'Question: ' + message.content + '\\n\\n' }}{% endif %}
{% endfor %}
{% if add_generation_prompt %}Answer:{% endif %}`;
}

/** Whether the model came with the template, as against getting it from a recipe or by default. */
export function isFromModel(source: string | undefined): boolean {
  return Boolean(source) && !source?.includes(SUPPLIED);
}

function writesSystem(source: string, tokens: Tokens): boolean {
  const template = new ChatTemplate(new Map([["default", source]]), tokens);
  const chat = [{ role: "system" as const, content: SYSTEM_MARK }, QUESTION];
  return !template.refuses(chat) && template.render(chat, true).includes(SYSTEM_MARK);
}

/** `end` stands for an `eos_token` that the tokenizer doesn't name. `foldsSystem` says if the system message is moved. */
export function usableTemplates(
  modelTemplates: Map<string, string>,
  recipeTemplate: string | undefined,
  tokens: Tokens,
  end: string,
): { sources: Map<string, string>; foldsSystem: boolean } {
  const sources = new Map(recipeTemplate === undefined ? modelTemplates : []);
  let source = sources.get("default") || SUPPLIED + (recipeTemplate ?? plainTemplate(tokens));
  const namingEnd = `{% set eos_token = ${JSON.stringify(end)} %}\n`;
  if (!tokens.names.eos_token && source.includes("eos_token") && !source.includes(namingEnd))
    source = namingEnd + source;
  const foldsSystem = !writesSystem(source, tokens);
  if (foldsSystem && !source.includes(SYSTEM_IN_FIRST_TURN)) source = SYSTEM_IN_FIRST_TURN + source;
  return { sources: sources.set("default", source), foldsSystem };
}
