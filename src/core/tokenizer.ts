// A checkpoint's tokenizer and chat template.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { Template } from "@huggingface/jinja";
import { uniq } from "es-toolkit";
import { Tokenizer } from "tokenizers";
import { z } from "zod";
import { cachedNumbers, sha256 } from "../support/cache.js";
import { InputError, messageOf } from "../support/errors.js";
import { parseJson, readJson, readText } from "../support/text-files.js";

export interface ToolCall {
  type: "function";
  id?: string | undefined;
  function: { name: string; arguments: unknown };
}

export interface Message {
  role: "system" | "user" | "assistant" | "tool";
  content: string;
  tool_calls?: ToolCall[] | undefined;
  tool_call_id?: string | undefined;
  name?: string | undefined;
}

/** JSON schemas of the functions that the assistant may call. */
export type Tools = object[] | undefined;

const TEMPLATE_SETTINGS = {
  enable_thinking: false,
  // Llama 3's own fallback. Left out, its templates write today's date, and a run resumed tomorrow would differ.
  date_string: "26 Jul 2024",
};
/** A shorter text is tokenised in about the time that a file takes to read. */
const CACHED_FROM_CHARS = 2000;
const QUESTION: Message = { role: "user", content: "?" };
const GAP = " [...] ";
const MARK = "gainchain-answer";

const token = z.union([z.string(), z.object({ content: z.string() }).transform(({ content }) => content)]).nullish();
const tokenizerConfig = z.object({
  bos_token: token,
  eos_token: token,
  chat_template: z.union([z.string(), z.array(z.object({ name: z.string(), template: z.string() }))]).nullish(),
});
const generationConfig = z.object({ eos_token_id: z.union([z.int(), z.array(z.int())]).nullish() });
const addedTokens = z.object({
  added_tokens: z.array(z.object({ id: z.int(), content: z.string(), special: z.boolean() })),
});

async function optionalJson(folder: string, file: string): Promise<object> {
  return existsSync(join(folder, file)) ? ((await readJson(join(folder, file))) as object) : {};
}

export class TextTokenizer {
  protected constructor(
    private readonly native: Tokenizer,
    protected readonly special: Map<number, string>,
    private readonly fileHash: string,
  ) {}

  protected static async parts(folder: string): Promise<[Tokenizer, Map<number, string>, string]> {
    const path = join(folder, "tokenizer.json");
    const text = await readText(path);
    const { added_tokens: added = [] } = addedTokens.safeParse(parseJson(text, path)).data ?? {};
    try {
      const native = Tokenizer.fromString(text);
      native.disableTruncation();
      native.disablePadding();
      return [
        native,
        new Map(added.filter(({ special }) => special).map(({ id, content }) => [id, content])),
        sha256(text),
      ];
    } catch (error) {
      throw new InputError(`${path} isn't a tokenizer: ${messageOf(error)}.`);
    }
  }

  static async open(folder: string): Promise<TextTokenizer> {
    return new TextTokenizer(...(await TextTokenizer.parts(folder)));
  }

  /** Adds no special tokens: a chat template writes its own, and a second BOS would follow. */
  async encodeOnce(text: string): Promise<number[]> {
    return (await this.native.encode(text, null, { addSpecialTokens: false })).getIds();
  }

  /** The same through the cache, for a text that will be met again. */
  encode(text: string): Promise<number[]> {
    return this.remember("tokens", text, () => this.encodeOnce(text));
  }

  /** Caches what is computed from a long text with this tokenizer. `purpose` names all else that it depends on. */
  remember(purpose: string, text: string, compute: () => Promise<number[]>): Promise<number[]> {
    return text.length < CACHED_FROM_CHARS
      ? compute()
      : cachedNumbers(sha256(this.fileHash, sha256(purpose), text), compute);
  }

  decode(tokens: number[]): Promise<string> {
    return this.native.decode(tokens, false);
  }

  /** Loses the middle of a text that has more than `most` tokens, since a prompt's question is at one of its ends. */
  async shorten(text: string, most: number): Promise<string> {
    const tokens = await this.encode(text);
    if (tokens.length <= most) return text;
    const room = Math.max(2, most - (await this.encode(GAP)).length);
    const tail = Math.ceil(room / 3);
    const ends = await Promise.all([tokens.slice(0, room - tail), tokens.slice(-tail)].map((end) => this.decode(end)));
    return ends.join(GAP);
  }

  /** Breaks up what would be read as a special token, so that a filing can't end a turn or a document. */
  asPlainText(text: string): string {
    let plain = text;
    for (const content of this.special.values()) {
      plain = plain.replaceAll(content, () => `${content.slice(0, 1)} ${content.slice(1)}`);
    }
    return plain;
  }

  protected idOf(content: string): number | null {
    return this.native.tokenToId(content);
  }
}

export class ChatTokenizer extends TextTokenizer {
  /** Ends a document in a corpus. */
  endToken = 0;
  /** What the template puts after an answer, up to the token that ends the turn. */
  endOfTurn: number[] = [];
  stopTokens: number[] = [];
  private render: (messages: Message[], prompt: boolean, tools?: Tools) => string = () => "";

  static override async open(folder: string, source = folder): Promise<ChatTokenizer> {
    const tokenizer = new ChatTokenizer(...(await TextTokenizer.parts(folder)));
    try {
      await tokenizer.configure(folder);
    } catch (error) {
      throw new InputError(`The tokenizer of ${source} can't be used for chat: ${messageOf(error)}`);
    }
    return tokenizer;
  }

  private async configure(folder: string): Promise<void> {
    const { chat_template: configured, ...names } = tokenizerConfig.parse({
      ...(await optionalJson(folder, "special_tokens_map.json")),
      ...(await optionalJson(folder, "tokenizer_config.json")),
    });
    const file = join(folder, "chat_template.jinja");
    const inConfig = Array.isArray(configured)
      ? configured.find(({ name }) => name === "default")?.template
      : configured;
    const text = existsSync(file) ? await readText(file) : inConfig;
    if (!text)
      throw new Error("it has no chat template. Use an instruction-tuned model, or add a chat_template.jinja.");
    const template = new Template(text);
    const settings = { ...TEMPLATE_SETTINGS, bos_token: names.bos_token ?? "", eos_token: names.eos_token ?? "" };
    this.render = (messages, prompt, tools) =>
      template.render({ ...settings, messages, add_generation_prompt: prompt, ...(tools && { tools }) });

    const endToken = this.idOf(names.eos_token ?? "");
    if (endToken === null) throw new Error("tokenizer_config.json names no eos_token.");
    const [, ending = ""] = this.render([QUESTION, { role: "assistant", content: MARK }], false).split(MARK);
    const after = await this.encode(ending);
    const end = after.findIndex((id) => this.special.has(id));
    const generation = generationConfig.parse(await optionalJson(folder, "generation_config.json"));
    this.endToken = endToken;
    this.endOfTurn = end < 0 ? [endToken] : after.slice(0, end + 1);
    this.stopTokens = uniq([...this.endOfTurn.slice(-1), endToken, ...[generation.eos_token_id ?? []].flat()]);
  }

  private rendered(messages: Message[], prompt: boolean, tools: Tools): string {
    try {
      return this.render(messages, prompt, tools);
    } catch (error) {
      throw new InputError(`The model's chat template refuses the prompt: ${messageOf(error)}`);
    }
  }

  /** The conversation up to where the model's answer begins. */
  renderPrompt(messages: Message[], tools?: Tools): string {
    return this.rendered(messages, true, tools);
  }

  encodePrompt(messages: Message[], tools?: Tools): Promise<number[]> {
    return this.encode(this.renderPrompt(messages, tools));
  }

  /** What the model must write to take this turn, less its end: with tool calls, as the template spells them. */
  turnText(turn: Message): string {
    if (!turn.tool_calls) return turn.content;
    const [opening = "", ending = ""] = this.rendered(
      [QUESTION, { role: "assistant", content: MARK }],
      false,
      undefined,
    ).split(MARK);
    const whole = this.rendered([QUESTION, turn], false, undefined);
    return whole.slice(whole.startsWith(opening) ? opening.length : whole.length, whole.length - ending.length);
  }

  /** Whether the template writes tool calls, or would leave them out without a word. */
  get knowsTools(): boolean {
    const call: ToolCall = { type: "function", id: "123456789", function: { name: MARK, arguments: {} } };
    return this.turnText({ role: "assistant", content: "", tool_calls: [call] }).includes(MARK);
  }
}
