// A generated data set in the layout of financial-reports-sec: shards with one company a line.
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { range } from "es-toolkit";
import { at } from "../src/support/lists.js";
import { draw } from "../src/support/random.js";

export const YEARS = range(10).map((index) => 2011 + index);

const SHARDS = 10;
const WORDS =
  "sales costs margin demand the of and in our increased decreased compared with fiscal year primarily due to customers products markets risk may could".split(
    " ",
  );
const SENTENCES = range(5000).map((sentence) => {
  const words = range(20).map((word) => at(WORDS, Math.floor(draw(sentence, word) * WORDS.length)));
  return `The ${words.join(" ")} by $${sentence} million — or “more”.`;
});
/** Sentences in each item, for about 200 kB a filing, as in the real data set. */
const ITEMS = { "1": 300, "1A": 400, "7": 400, "8": 200 };

function company(cik: number): string {
  const filings = YEARS.map((year) => {
    const start = Math.floor(draw(cik, year) * SENTENCES.length);
    const report = Object.entries(ITEMS).map(([item, count]) => [
      `section_${item}`,
      [
        `Company ${cik} in ${year}.`,
        ...range(count).map((index) => at(SENTENCES, (start + 7 * index + count) % SENTENCES.length)),
      ],
    ]);
    const ret = draw(cik, year, "return") / 5 - 0.1;
    const labels = { "30d": ret > 0 ? "positive" : "negative" };
    const returns = { "30d": { ret } };
    return { filingDate: `${year}-03-02`, form: "10-K", report: Object.fromEntries(report), labels, returns };
  });
  return `${JSON.stringify({ cik, name: `Synthetic ${cik}`, tickers: [`S${cik}`], filings })}\n`;
}

export async function writeDataSet(folder: string, bytes: number): Promise<void> {
  let cik = 0;
  function* shard(): Generator<Buffer> {
    for (let written = 0; written < bytes / SHARDS; ) {
      const line = Buffer.from(company(++cik));
      written += line.length;
      yield line;
    }
  }
  for (const number of range(SHARDS)) await writeFile(join(folder, `shard_${number}.jsonl`), shard());
}
