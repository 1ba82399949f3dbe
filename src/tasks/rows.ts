// The lines of prepared JSONL, and the rows of tokens that they become.
import type { Example } from "../filings/collect.js";
import { type Job, throwIfStopped } from "../support/job.js";
import { range } from "../support/lists.js";
import { jsonLines } from "../support/text-files.js";
import type { ChatTokenizer, Message } from "./tokenizer.js";

export interface ChatLine
  extends Pick<
    Example,
    "id" | "cik" | "ticker" | "company" | "filingDate" | "labelDate" | "label" | "return" | "trade"
  > {
  /** The last is the right answer. */
  messages: Message[];
}

export interface CorpusLine {
  content_split: string;
}

export interface TokenRow {
  /** Names the row in messages. */
  name: string;
  tokens: Int32Array;
  /** Tokens from this index on carry loss. */
  firstTarget: number;
}

export function promptOf(line: ChatLine): Message[] {
  return line.messages.slice(0, -1);
}

export async function answerTokens(answer: string, tokenizer: ChatTokenizer): Promise<number[]> {
  return [...(await tokenizer.encode(answer)), ...tokenizer.endOfTurn];
}

/** Built on the very prompt that evaluation sends, so whatever the template adds before an answer carries no loss. */
export async function chatRow(line: ChatLine, tokenizer: ChatTokenizer): Promise<TokenRow> {
  const prompt = await tokenizer.encodePrompt(promptOf(line));
  const answer = await answerTokens(line.messages.at(-1)?.content ?? "", tokenizer);
  return { name: line.id, tokens: Int32Array.from(prompt.concat(answer)), firstTarget: prompt.length };
}

/** One end token, then consecutive rows. A last row of one token has nothing to predict, and is left out. */
export async function documentRows(text: string, maxTokens: number, tokenizer: ChatTokenizer): Promise<Int32Array[]> {
  const tokens = Int32Array.from((await tokenizer.encode(tokenizer.asPlainText(text))).concat(tokenizer.endToken));
  return range(Math.ceil((tokens.length - 1) / maxTokens)).map((row) =>
    tokens.subarray(row * maxTokens, (row + 1) * maxTokens),
  );
}

export async function readRows(
  path: string,
  maxTokens: number,
  tokenizer: ChatTokenizer,
  job: Job,
): Promise<TokenRow[]> {
  const rows: TokenRow[] = [];
  for await (const { value, line } of jsonLines<ChatLine | CorpusLine>(path)) {
    throwIfStopped(job);
    if ("messages" in value) rows.push(await chatRow(value, tokenizer));
    else {
      for (const [part, tokens] of (await documentRows(value.content_split, maxTokens, tokenizer)).entries()) {
        rows.push({ name: `line ${line} part ${part + 1}`, tokens, firstTarget: 1 });
      }
    }
  }
  return rows;
}
