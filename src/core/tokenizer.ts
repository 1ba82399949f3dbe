// A checkpoint's tokenizer and chat template.
import { join } from "node:path";
import { chunk, uniq } from "es-toolkit";
import { Tokenizer } from "tokenizers";
import { cachedNumbers, sha256 } from "../support/cache.js";
import { InputError, messageOf } from "../support/errors.js";
import { at } from "../support/lists.js";
import { count, shown } from "../support/words.js";
import { ChatTemplate } from "./chat-template.js";
import type { ChatOptions, Message, Tools } from "./messages.js";
import { readGeneration, readTemplates, readTokenizerFiles, type TokenizerFiles } from "./tokenizer-files.js";

export type { Message, ToolCall, Tools } from "./messages.js";

/** A shorter text is tokenised in about the time that a file takes to read. */
const CACHED_FROM_CHARS = 2000;
const GAP = " [...] ";
/** A chat template writes its own special tokens, and a second BOS would follow. */
const AS_WRITTEN = { addSpecialTokens: false };

export type Span = [start: number, end: number];

type Parts = [native: Tokenizer, files: Omit<TokenizerFiles, "definition">, hash: string];

async function partsOf(folder: string): Promise<Parts> {
  const { definition, ...files } = await readTokenizerFiles(folder);
  try {
    // The vocabulary is hashed too, since only tokens that the model has are cached.
    return [Tokenizer.fromString(definition), files, sha256(definition, String(files.vocabulary))];
  } catch (error) {
    throw new InputError(`${join(folder, "tokenizer.json")} isn't a tokenizer: ${messageOf(error)}.`);
  }
}

export class TextTokenizer {
  protected constructor(
    private readonly native: Tokenizer,
    private readonly files: Parts[1],
    private readonly hash: string,
  ) {}

  static async open(folder: string): Promise<TextTokenizer> {
    return new TextTokenizer(...(await partsOf(folder)));
  }

  /** Refuses a token that was added to the tokenizer and not to the model. */
  embeddable(tokens: number[]): number[] {
    const { vocabulary } = this.files;
    const beyond = tokens.find((id) => id >= vocabulary);
    if (beyond === undefined) return tokens;
    throw new InputError(
      `The token ${shown(this.native.idToToken(beyond))} has the id ${beyond}, but the model's embedding has only ` +
        `${count(vocabulary)} rows. Take the token out of the text, or resize the embedding and save the model again.`,
    );
  }

  async encodeOnce(text: string): Promise<number[]> {
    return this.embeddable((await this.native.encode(text, null, AS_WRITTEN)).getIds());
  }

  /** Tokenises a text in one piece, and finds the tokens that reach into each of `spans`, which are in order. */
  async encodeSpans(text: string, spans: Span[]): Promise<{ tokens: number[]; spans: Span[] }> {
    const edges = spans.flat();
    const numbers = await this.remember(`spans ${edges}`, text, async () => {
      const encoding = await this.native.encode(text, null, AS_WRITTEN);
      const offsets = encoding.getOffsets();
      let [unit, point, token] = [0, 0, 0];
      const found = edges.map((edge, place) => {
        // Offsets count code points, and strings count UTF-16 units.
        for (; unit < edge; point++) unit += (text.codePointAt(unit) ?? 0) > 0xffff ? 2 : 1;
        const isBefore = ([start = 0, end = 0]: number[]): boolean => (place % 2 ? start < point : end <= point);
        while (token < offsets.length && isBefore(at(offsets, token))) token++;
        return token;
      });
      return found.concat(this.embeddable(encoding.getIds()));
    });
    return { tokens: numbers.slice(edges.length), spans: chunk(numbers.slice(0, edges.length), 2) as Span[] };
  }

  /** Through the cache, for a text that will be met again. */
  encode(text: string): Promise<number[]> {
    return this.remember("tokens", text, () => this.encodeOnce(text));
  }

  /** Caches what is computed from a long text with this tokenizer. `purpose` names all else that it depends on. */
  remember(purpose: string, text: string, compute: () => Promise<number[]>): Promise<number[]> {
    return text.length < CACHED_FROM_CHARS
      ? compute()
      : cachedNumbers(sha256(this.hash, sha256(purpose), text), compute);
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
    for (const content of this.files.special) {
      plain = plain.replaceAll(content, () => `${content.slice(0, 1)} ${content.slice(1)}`);
    }
    return plain;
  }
}

export class ChatTokenizer extends TextTokenizer {
  private constructor(
    parts: Parts,
    readonly template: ChatTemplate,
    /** Ends a document in a corpus. */
    readonly endToken: number,
    /** What the template puts after an answer, up to the token that ends the turn. */
    readonly endOfTurn: number[],
    readonly stopTokens: number[],
  ) {
    super(...parts);
  }

  static override async open(folder: string, source = folder): Promise<ChatTokenizer> {
    const parts = await partsOf(folder);
    const [native, files] = parts;
    try {
      const templates = await readTemplates(folder);
      if (!templates.get("default"))
        throw new Error("it has no chat template. Use an instruction-tuned model, or add a chat_template.jinja.");
      const template = new ChatTemplate(templates, files);
      const endToken = native.tokenToId(files.names.eos_token ?? "");
      if (endToken === null) throw new Error("tokenizer_config.json names no eos_token.");
      const endOfTurn = (await native.encode(template.endOfTurn, null, AS_WRITTEN)).getIds();
      const endOfCalls = native.tokenToId(template.endOfCalls() ?? "") ?? [];
      const stops = [endOfTurn.slice(-1), endToken, (await readGeneration(folder)).stopTokens, endOfCalls];
      const tokenizer = new ChatTokenizer(parts, template, endToken, endOfTurn, uniq(stops.flat()));
      tokenizer.embeddable(endOfTurn);
      return tokenizer;
    } catch (error) {
      throw new InputError(`The tokenizer of ${source} can't be used for chat: ${messageOf(error)}`);
    }
  }

  /** The conversation up to where the model's answer begins. */
  renderPrompt(messages: Message[], tools?: Tools, settings?: ChatOptions["chat_template_kwargs"]): string {
    return this.template.render(messages, true, { tools, chat_template_kwargs: settings });
  }

  encodePrompt(messages: Message[], tools?: Tools, settings?: ChatOptions["chat_template_kwargs"]): Promise<number[]> {
    return this.encode(this.renderPrompt(messages, tools, settings));
  }

  /** An answer's tokens as they follow a prompt. On its own, a text may be given a space in front. */
  async encodeAnswer(content: string): Promise<number[]> {
    const { prompt, text } = this.template.answer({ role: "assistant", content });
    const { tokens, spans } = await this.encodeSpans(prompt + text, [[prompt.length, prompt.length + text.length]]);
    return tokens.slice(...at(spans, 0));
  }

  /** What the model must write to take this turn, less its end: with tool calls, as the template spells them. */
  turnText(turn: Message, options?: ChatOptions): string {
    return this.template.answer(turn, options).text;
  }

  get knowsTools(): boolean {
    return this.template.writesCalls();
  }
}
