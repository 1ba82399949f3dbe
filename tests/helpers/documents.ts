import { join } from "node:path";
import { range } from "es-toolkit";
import { scratch, write, writeLines } from "./files.js";
import { tinyModel } from "./tiny-model.js";

const GOODS = [
  "lamps",
  "ropes",
  "kettles",
  "anchors",
  "barrels",
  "saddles",
  "candles",
  "ladders",
  "baskets",
  "mirrors",
];

/** An invented note, with one figure for each of `count` goods. */
export const noteOf = (year, count = 3) =>
  `# Harbour stock\n\n${range(count)
    .map((index) => `The harbour shop sold ${year - 1900 + 7 * index} ${GOODS[index]} that spring.`)
    .join(" ")}\n`;

export const questionsOn = (year, count = 3) =>
  range(count).map((index) => ({
    document: `${year}-05-01-stock.md`,
    question: `How many ${GOODS[index]} went in ${year}?`,
    answer: year - 1900 + 7 * index,
  }));

/** A recipe over a tiny model, and a folder of notes that also holds the questions. With `questions: null` it has none. */
export function documentsRecipe({
  years = [2018, 2019],
  files = {},
  questions = years.flatMap((year) => questionsOn(year)),
  documents = {},
  ...rest
} = {}) {
  const folder = scratch();
  const notes = { ...Object.fromEntries(years.map((year) => [`${year}-05-01-stock.md`, noteOf(year)])), ...files };
  for (const [name, content] of Object.entries(notes)) write(join(folder, "notes", name), content);
  if (questions) writeLines(join(folder, "notes", "asked.jsonl"), questions);
  const recipe = {
    model: tinyModel(),
    documents: { files: "notes", ...(questions && { questions: "notes/asked.jsonl" }), ...documents },
    probes: [],
    phases: [{ periods: "all", method: "lora", rank: 2 }],
    evaluate: { maxNewTokens: 3 },
    watch: { settle: 0 },
    ...rest,
  };
  return { folder, recipe, file: write(join(folder, "recipe.json"), recipe), out: join(folder, "run") };
}
