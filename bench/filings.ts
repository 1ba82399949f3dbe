// Filings for a chain that is only timed or compared.
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { range } from "es-toolkit";
import { jsonLinesText } from "../src/support/json.js";
import { draw } from "../src/support/random.js";

const WORDS = "sales costs margin demand rose fell during the year in our markets".split(" ");

export function inventedText(name: string, words: number): string {
  return range(words)
    .map((word) => WORDS[Math.floor(draw(name, word) * WORDS.length)])
    .join(" ");
}

/** Invented filings, no two alike, as a recipe's `data`. Each has more than `maxTokens` tokens, so rows are that long. */
export async function inventedData(
  folder: string,
  years: number[],
  perYear: number,
  maxTokens: number,
): Promise<{ filings: string; maxTokens: number }> {
  const rows = years.flatMap((year) =>
    range(perYear).map((index) => ({
      id: `${year}-${index}`,
      filingDate: `${year}-03-02`,
      text: inventedText(`${year}/${index}`, maxTokens),
      label: index % 2 ? "up" : "down",
    })),
  );
  const filings = join(folder, "filings.jsonl");
  await writeFile(filings, jsonLinesText(rows));
  return { filings, maxTokens };
}
