import { join } from "node:path";
import { draw } from "../../src/support/random.js";
import { scratch, write, writeLines } from "./files.js";
import { tinyModel } from "./tiny-model.js";

export function tinyFilings(years = [2015, 2016, 2017, 2018], perYear = 16) {
  return years.flatMap((year) =>
    Array.from({ length: perYear }, (_, index) => {
      const rose = draw(year, index) < 0.5;
      return {
        id: `${year}-${index}`,
        cik: String(index + 1),
        ticker: `T${index}`,
        company: `Company ${index}`,
        filingDate: `${year}-03-${String(1 + (index % 28)).padStart(2, "0")}`,
        text: `Report ${year}/${index}. Net sales ${rose ? "rose" : "fell"} during the year.${" Demand was steady.".repeat(index % 3)}`,
        return: rose ? 0.05 : -0.05,
      };
    }),
  );
}

export const lora = (period, more = {}) => ({
  period,
  method: "lora",
  rank: 2,
  learningRate: 0.01,
  saveEvery: 2,
  ...more,
});
export const ttt = (period, more = {}) => ({
  period,
  method: "ttt",
  layers: [0, 2],
  chunk: 8,
  learningRate: 0.002,
  saveEvery: 2,
  ...more,
});

/** A LoRA → TTT → LoRA recipe over a tiny model, written into a folder of its own. */
export function tinyRecipe({ filings = tinyFilings(), model = tinyModel(), data = {}, evaluate = {}, ...rest } = {}) {
  const folder = scratch();
  const recipe = {
    name: "tiny",
    model,
    data: { filings: writeLines(join(folder, "filings.jsonl"), filings), maxTokens: 96, ...data },
    prompt: { system: "", user: "{text}" },
    phases: [lora(2015), ttt(2016), lora(2017)],
    evaluate: { maxNewTokens: 3, ...evaluate },
    ...rest,
  };
  return { folder, recipe, file: write(join(folder, "recipe.json"), recipe), out: join(folder, "run") };
}
