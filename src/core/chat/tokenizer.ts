// A checkpoint's tokenizer and chat template.

import { join } from "node:path";
import { chunk, range, uniq } from "es-toolkit";
import { Tokenizer } from "tokenizers";
import type { Schema } from "../../engines/contract.js";
import { InputError, messageOf } from "../../support/errors.js";
import { cachedNumbers, sha256 } from "../../support/files/cache.js";
import { at } from "../../support/lists.js";
import { count, shown } from "../../support/words.js";
import { replySchema } from "../schemas/reply-schema.js";
import { ChatTemplate, isFromModel, usableTemplates } from "./chat-template.js";
import type { ChatOptions, Message } from "./messages.js";
import { readGeneration, readTemplates, readTokenizerFiles, type TokenizerFiles } from "./tokenizer-files.js";

/** A shorter text is tokenised in about the time that a file takes to read. */
const CACHED_FROM_CHARS = 2000;
const GAP = " [...] ";
/** A chat template writes its own special tokens, and a second BOS would follow. */
const AS_WRITTEN = { addSpecialTokens: false };

/** By byte, the letter that a byte-level vocabulary has for it. Those that don't print are moved past 255, in order. */
const UNPRINTED_BYTES = [...range(33), ...range(127, 161), 173];
const BYTE_LETTERS = range(256).map((byte) =>
  String.fromCharCode(UNPRINTED_BYTES.includes(byte) ? 256 + UNPRINTED_BYTES.indexOf(byte) : byte),
);

export type Span = [start: number, end: number];

/** With their own templates, these types of model have rows of text with no BOS, as `data.textBos: false` needs. */
const WITHOUT_START = ["llama", "qwen2", "qwen3"];

/** What is used of the `tokenizers` package, whose own declarations don't compile and so mustn't reach ours. */
interface NativeTokenizer {
  encode(
    text: string,
    pair: null,
    options: typeof AS_WRITTEN,
  ): Promise<{ getIds(): number[]; getOffsets(): number[][] }>;
  decode(tokens: number[], skipSpecialTokens: boolean): Promise<string>;
  decodeBatch(lists: number[][], skipSpecialTokens: boolean): Promise<string[]>;
  idToToken(id: number): string | null;
  tokenToId(token: string): number | null;
}

/** The model's template, if rows of text would lack BOS with it. They get BOS once a recipe supplies that template. */
export async function templateForTextBos(folder: string): Promise<string | undefined> {
  const [templates, { modelType, start }] = await Promise.all([readTemplates(folder), readTokenizerFiles(folder)]);
  const template = templates.get("default");
  // A supplied template would take the place of the named ones too.
  const lacksBos = start.length > 0 && WITHOUT_START.includes(modelType) && isFromModel(template);
  return lacksBos && templates.size === 1 ? template : undefined;
}

type Parts = [native: NativeTokenizer, files: Omit<TokenizerFiles, "definition">, hash: string, textStart: number[]];

/** `template` is the one that the model is prompted with, if it has any. */
async function partsOf(folder: string, template: string | undefined): Promise<Parts> {
  const { definition, ...files } = await readTokenizerFiles(folder);
  try {
    const native = Tokenizer.fromString(definition);
    const start = WITHOUT_START.includes(files.modelType) && isFromModel(template) ? [] : files.start;
    // The vocabulary is hashed too, since only tokens that the model has are cached.
    const hash = sha256(definition, String(files.vocabulary));
    return [native, files, hash, start.flatMap((token) => native.tokenToId(token) ?? [])];
  } catch (error) {
    throw new InputError(`${join(folder, "tokenizer.json")} isn't a tokenizer: ${messageOf(error)}.`);
  }
}

export class TextTokenizer {
  /** False for a server, whose callers' texts must leave no trace in the cache. */
  caches = true;

  protected constructor(
    private readonly native: NativeTokenizer,
    private readonly files: Parts[1],
    private readonly hash: string,
    /** Begins every row of plain text. Gemma's scores, for one, are far worse without its BOS. */
    readonly textStart: number[],
  ) {}

  static async open(folder: string): Promise<TextTokenizer> {
    return new TextTokenizer(...(await partsOf(folder, undefined)));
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
      let unit = 0;
      let point = 0;
      let token = 0;
      const tokenIndexes = edges.map((edge, place) => {
        // Offsets count code points, and strings count UTF-16 units.
        for (; unit < edge; point++) unit += (text.codePointAt(unit) ?? 0) > 0xffff ? 2 : 1;
        const isBefore = ([start = 0, end = 0]: number[]): boolean => (place % 2 ? start < point : end <= point);
        while (token < offsets.length && isBefore(at(offsets, token))) token++;
        return token;
      });
      return tokenIndexes.concat(this.embeddable(encoding.getIds()));
    });
    return { tokens: numbers.slice(edges.length), spans: chunk(numbers.slice(0, edges.length), 2) as Span[] };
  }

  /** Like `encodeOnce` but cached, for a text that will be met again. */
  encode(text: string): Promise<number[]> {
    return this.remember("tokens", text, () => this.encodeOnce(text));
  }

  /** Caches what is computed from a long text with this tokenizer. `purpose` names all else that it depends on. */
  remember(purpose: string, text: string, compute: () => Promise<number[]>): Promise<number[]> {
    return text.length < CACHED_FROM_CHARS || !this.caches
      ? compute()
      : cachedNumbers(sha256(this.hash, sha256(purpose), text), compute);
  }

  decode(tokens: number[]): Promise<string> {
    return this.native.decode(tokens, false);
  }

  decodeBatch(lists: number[][]): Promise<string[]> {
    return this.native.decodeBatch(lists, false);
  }

  /** The raw bytes of a token that is only part of a character. Undefined if the vocabulary doesn't spell them out. */
  bytesOf(token: number): number[] | undefined {
    const spelling = this.native.idToToken(token) ?? "";
    const [, hex] = spelling.match(/^<0x([\dA-F]{2})>$/) ?? [];
    const bytes = hex ? [Number.parseInt(hex, 16)] : [...spelling].map((letter) => BYTE_LETTERS.indexOf(letter));
    return bytes.includes(-1) ? undefined : bytes;
  }

  /** Truncates the middle of a text that has more than `most` tokens, since a prompt's question is at one of its ends. */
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
  /** What a base model would write to ask itself the next question. */
  readonly nextQuestion: string | undefined;
  private readonly vocabulary: Schema["vocabulary"];

  private constructor(
    parts: Parts,
    folder: string,
    readonly template: ChatTemplate,
    /** Ends a document in a corpus. */
    readonly endToken: number,
    /** What the template puts after an answer, up to the token that ends the turn. */
    readonly endOfTurn: number[],
    readonly stopTokens: number[],
    /** Whether a system message goes before the first question, since the template has no place for one. */
    readonly foldsSystem: boolean,
    /** The recipe's template, which takes the place of the model's own. */
    readonly recipeTemplate: string | undefined,
  ) {
    super(...parts);
    this.nextQuestion = template.nextQuestion();
    const definition = async (): Promise<string> => (await readTokenizerFiles(folder)).definition;
    this.vocabulary = { definition, endToken: at(stopTokens, 0) };
  }

  /** `source` names the model in messages. */
  static override async open(folder: string, source = folder, recipeTemplate?: string): Promise<ChatTokenizer> {
    const modelTemplates = await readTemplates(folder);
    const parts = await partsOf(folder, recipeTemplate === undefined ? modelTemplates.get("default") : undefined);
    const [native, files] = parts;
    const encode = async (text: string): Promise<number[]> => (await native.encode(text, null, AS_WRITTEN)).getIds();
    try {
      const { stopTokens } = await readGeneration(folder);
      const configured = stopTokens.map((id) => native.idToToken(id) ?? "");
      const end = files.names.eos_token ?? configured.find((token) => files.special.includes(token)) ?? "\n";
      const { sources, foldsSystem } = usableTemplates(modelTemplates, recipeTemplate, files, end);
      const template = new ChatTemplate(sources, { ...files, names: { ...files.names, eos_token: end } });
      const endToken = (await encode(end)).at(-1);
      if (endToken === undefined) throw new Error("it has no end token. Name an eos_token in tokenizer_config.json.");
      const endOfTurn = await encode(template.endOfTurn);
      const endOfCalls = native.tokenToId(template.endOfCalls() ?? "") ?? [];
      const stops = uniq([endOfTurn.slice(-1), endToken, stopTokens, endOfCalls].flat());
      const tokenizer = new ChatTokenizer(
        parts,
        folder,
        template,
        endToken,
        endOfTurn,
        stops,
        foldsSystem,
        recipeTemplate,
      );
      tokenizer.embeddable(endOfTurn);
      return tokenizer;
    } catch (error) {
      const subject = recipeTemplate === undefined ? "for chat" : "with prompt.template";
      throw new InputError(`The tokenizer of ${source} can't be used ${subject}: ${messageOf(error)}`);
    }
  }

  /** The text of a sampled reply. A base model may go on to ask itself the next question, which is no part of it. */
  async decodeReply(tokens: number[]): Promise<string> {
    const text = await this.decode(tokens.filter((id) => !this.stopTokens.includes(id)));
    return this.nextQuestion ? at(text.split(this.nextQuestion, 1), 0) : text;
  }

  /** The conversation up to where the model's answer begins. */
  renderPrompt(messages: Message[], options?: ChatOptions): string {
    return this.template.render(messages, true, options);
  }

  encodePrompt(messages: Message[], options?: ChatOptions): Promise<number[]> {
    return this.encode(this.renderPrompt(messages, options));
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

  /** A JSON schema, as an engine takes it. */
  schemaOf(schema: object, stringTokens?: number): Schema {
    return { json: replySchema(schema).grammar, stringTokens, vocabulary: this.vocabulary };
  }
}
