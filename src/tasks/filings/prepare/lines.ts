// Turns one filing into lines of JSONL.

import type { ChatTokenizer } from "../../../core/chat/tokenizer.js";
import type { Line } from "../../../core/manifest.js";
import { answerTokens, type ChatLine, documentRows, openingRow, type TextLine } from "../../../core/rows.js";
import type { Scoring } from "../../../core/scoring.js";
import { digest } from "../../../support/files/hash.js";
import { packageVersion } from "../../../support/places.js";
import { periodOf } from "../dates.js";
import { pickItems, pickSections } from "../items/sections.js";
import type { PriceOutcome } from "../outcome.js";
import { readBody } from "../read/cache-file.js";
import type { DataSettings } from "../settings.js";
import { targetOf } from "../targets.js";
import type { UsableFiling } from "./collect.js";
import { anonymise, companyName, type PromptSettings, promptFor } from "./prompt.js";
import { firstChars, fitPrompt, NoRoomError } from "./truncate.js";

/** A filing that is only asked about has no outcome. */
type Asked = Omit<UsableFiling, keyof PriceOutcome | "textKeys"> &
  Partial<Omit<PriceOutcome, "label">> & { label: string };

type ChatOf = Line & { value: ChatLine };

export class LineMaker {
  /** A cumulative corpus repeats every earlier period's records. */
  private readonly rowLengths = new Map<string, number[]>();

  constructor(
    private readonly data: DataSettings & { maxTokens: number },
    private readonly prompt: PromptSettings,
    readonly scoring: Scoring,
    private readonly tokenizer: ChatTokenizer,
    private readonly tokenizerDigest: string,
  ) {}

  /** A hash of everything that decides a line, besides its filing. */
  get identity(): string {
    return digest([packageVersion, this.data, this.prompt, this.scoring, this.tokenizerDigest]);
  }

  /** One chat, or one for each item with `itemByItem`. `learned` says whether the model is given the answer too. */
  async chats(example: Asked, learned: boolean): Promise<ChatOf[]> {
    const { sections, itemByItem } = this.data;
    const body = await readBody(example.body);
    if (!itemByItem) return [await this.chat(example, pickSections(body, sections, example.form), learned)];
    const items = pickItems(body, sections ?? [], example.form);
    return Promise.all(items.map(({ item, text }) => this.chat(example, text, learned, item)));
  }

  private async chat(example: Asked, picked: string, learned: boolean, item?: string): Promise<ChatOf> {
    const { data, tokenizer } = this;
    const answerLength = async (label: string): Promise<number> => (await answerTokens(label, tokenizer)).length;
    // Always reserves room for the longest label. Otherwise the point of truncation would leak the right one.
    const { labels } = this.scoring.trainingSide ?? this.scoring;
    const reserved = Math.max(...(await Promise.all((labels ?? []).map(answerLength))));
    const whole = this.prompt.anonymous ? anonymise(picked, example) : picked;
    const text = firstChars(whole, data.maxChars);
    const build = (part: string) =>
      promptFor(this.prompt, { ...example, horizon: data.horizon, item }, part, tokenizer);
    const fitted = await fitPrompt(build, text, data.maxTokens - reserved, tokenizer).catch((error) => {
      throw error instanceof NoRoomError ? new NoRoomError(error.needed + reserved) : error;
    });
    const { cik, ticker, company, filingDate, labelDate, label, trade } = example;
    const names = item ? { id: `${example.id}#${item}`, filing: example.id, item } : { id: example.id };
    const messages = [...fitted.messages, { role: "assistant" as const, content: label }];
    return {
      value: { ...names, cik, ticker, company, filingDate, labelDate, label, return: example.return, trade, messages },
      content: digest(learned ? messages : [names.id, fitted.messages]),
      rows: 1,
      rowLengths: [fitted.tokens + (learned ? await answerLength(label) : 0)],
      shortened: fitted.chars < whole.length,
      characters: { whole: whole.length, kept: fitted.chars },
    };
  }

  /** For the target `text`. A filing is trained on whole, and scored on its first row only. */
  async text(example: UsableFiling, learned: boolean): Promise<Line> {
    const { id, cik, ticker, company, filingDate, labelDate } = example;
    const line = await this.corpus(example);
    const value = { id, cik, ticker, company, filingDate, labelDate, ...line.value };
    if (learned) return { ...line, value };
    const opening = await openingRow(value.content_split, this.data.maxTokens, this.tokenizer);
    const scored = line.rows > 1 ? (await this.tokenizer.decode([...opening])).length : Infinity;
    return {
      value,
      content: digest(["opening", id, line.content]),
      rows: 1,
      rowLengths: [opening.length],
      shortened: line.shortened || line.rows > 1,
      characters: { whole: line.characters.whole, kept: Math.min(line.characters.kept, scored) },
    };
  }

  /** What a corpus has of a filing's text, and the two longer texts that it is cut from. */
  private async corpusText(example: UsableFiling) {
    const { corpusText, sections, maxChars } = this.data;
    const read = await readBody(example.body);
    const whole = read.text;
    const picked = corpusText === "excerpt" ? pickSections(read, sections, example.form) : whole;
    return { whole, picked, body: corpusText === "excerpt" ? firstChars(picked, maxChars) : whole };
  }

  /** For the target `text`: the characters that are tokenised. */
  async plainText(example: UsableFiling): Promise<string> {
    return this.tokenizer.asPlainText((await this.corpusText(example)).body);
  }

  /** The label is included only if `knownBy` is given and the label was known by the end of that period. */
  async corpus(example: UsableFiling, knownBy?: string): Promise<Required<Line> & { value: TextLine }> {
    const { data } = this;
    const { whole, picked, body } = await this.corpusText(example);
    const known = knownBy !== undefined && periodOf(example.labelDate, data.period) <= knownBy;
    const facts = [`Company: ${companyName(example)}`, `Filing date: ${example.filingDate}`];
    if (known) facts.push(`${targetOf(data).question?.fact}: ${example.label}`);
    const parts = { none: [body], before: [facts.join("\n"), body], after: [body, facts.join("\n")] };
    const record = parts[data.corpusLabels].join("\n\n");
    const content = digest(record);
    const rowLengths =
      this.rowLengths.get(content) ??
      (await documentRows(record, data.maxTokens, this.tokenizer)).map((row) => row.length);
    this.rowLengths.set(content, rowLengths);
    return {
      value: { content_split: record },
      content,
      rows: rowLengths.length,
      rowLengths,
      shortened: body !== whole,
      characters: { whole: picked.length, kept: body.length },
    };
  }
}

/** How the target's answers are scored. */
export async function filingScoring(data: DataSettings, classes: string[], tokenizer: ChatTokenizer): Promise<Scoring> {
  if (!targetOf(data).question) return { scorer: "loss", labels: null, plainText: true, firstRowOnly: true };
  const scoring: Scoring = { scorer: data.itemByItem ? "items" : "label", labels: classes };
  // Stored answers are keyed by their token limit, which for `direction` is evaluate.maxNewTokens alone.
  if (targetOf(data).labelColumn === "directions") return scoring;
  const lengths = await Promise.all(classes.map(async (label) => (await tokenizer.encode(label)).length));
  return { ...scoring, answerTokens: Math.max(...lengths) };
}
