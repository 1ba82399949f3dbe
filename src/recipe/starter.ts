// A first recipe for a user's own filings, fitted to what they hold and to this machine.

import { maxBy, sumBy, uniq } from "es-toolkit";
import { expectedDevice } from "../engines/hardware/device.js";
import { InputError, ifBadInput } from "../support/errors.js";
import type { Job } from "../support/job.js";
import { count, counted, listed } from "../support/words.js";
import { isAnnual } from "../tasks/filings/filing.js";
import { itemNumberOf } from "../tasks/filings/items/item-numbers.js";
import { collectionOf, warningsOf } from "../tasks/filings/prepare/collect.js";
import { excerptKeysOf, withoutSeen } from "../tasks/filings/prepare/overlap.js";
import { splitByPeriod } from "../tasks/filings/prepare/period-split.js";
import { type Survey, survey } from "../tasks/filings/read/survey.js";
import type { DataSettings } from "../tasks/filings/settings.js";
import { readRecipe } from "./read.js";
import type { Recipe, RecipeInput } from "./schema.js";

/** The first size whose `gpuBytes` the machine has is used. On a CPU, the caps keep a run to minutes. */
const SIZES = [
  { gpuBytes: 38e9, model: "Qwen/Qwen3-8B", learningRate: 1e-4, maxTokens: 4096, filings: 500, phases: 12 },
  { gpuBytes: 10e9, model: "Qwen/Qwen3-1.7B", learningRate: 2e-4, maxTokens: 2048, filings: 500, phases: 12 },
  {
    gpuBytes: 0,
    model: "HuggingFaceTB/SmolLM2-135M-Instruct",
    learningRate: 5e-4,
    maxTokens: 256,
    filings: 60,
    phases: 3,
  },
] as const;
const CHARACTERS_A_TOKEN = 4;
const MDA_ITEM = "7";
/** The share of filings that must have an item or a label, for a recipe to rest on it. */
const MIN_COVERAGE = 0.7;
const HELD_OUT_SHARES = [0.15, 0.3, 0.5];

export type Sources = Pick<NonNullable<RecipeInput["data"]>, "filings" | "prices" | "index">;

export interface Starter {
  recipe: RecipeInput;
  /** Why settings are as they are, by their dotted keys. */
  reasons: Record<string, string>;
  description: string;
}

export async function sizeFor({ engine }: Recipe, job: Job) {
  const { device } = await expectedDevice(engine, job);
  return {
    size: SIZES.find(({ gpuBytes }) => gpuBytes <= (device.kind === "gpu" ? device.bytes : 0)) ?? SIZES[2],
    reason: `to suit this machine's ${device.kind === "gpu" ? "GPU" : "CPU"}; any Hub id or folder will do`,
  };
}

function usableIn({ filings }: Survey): Survey["filings"] {
  return filings.filter(({ dropped }) => !dropped);
}

/** The first question that most filings can answer. Only a table's row can carry a label of its own. */
async function questionFor(base: Recipe, job: Job): Promise<{ target: DataSettings["target"]; surveyed: Survey }> {
  // Which filings repeat a training one depends on the split, which is chosen later.
  const surveyFor = (target: DataSettings["target"]) =>
    survey({ ...base, data: { ...base.data, target, allowOverlap: true } }, job);
  const asText = await surveyFor("text");
  const mayHaveLabels = base.data.prices || asText.filings.some(({ place }) => place !== null);
  for (const target of mayHaveLabels ? (["direction", "column"] as const) : []) {
    // The files have been read once, so what is refused now is labels of another kind.
    const surveyed = await surveyFor(target).catch(ifBadInput);
    if (surveyed && usableIn(surveyed).length >= Math.max(1, MIN_COVERAGE * usableIn(asText).length))
      return { target, surveyed };
  }
  const message = `The prices cover too few of the filings, so the recipe learns their text. "gainchain filings" shows what is missing.`;
  if (base.data.prices) job.emit({ type: "warning", message });
  return { target: "text", surveyed: asText };
}

/** The longest periods of which two can be used, and the smallest held-out share that keeps the most of them. */
function periodsFor(surveyed: Survey, { data, seed }: Recipe) {
  for (const period of ["year", "quarter", "month"] as const) {
    const choices = HELD_OUT_SHARES.map((heldOut) => {
      const { examples } = collectionOf({
        ...surveyed,
        filings: withoutSeen(surveyed.filings, { ...data, heldOut }, seed),
      });
      const usable = [...splitByPeriod(examples, { ...data, period, heldOut }, seed)].filter(([, sets]) =>
        [sets.labelled, sets.filed, sets.heldOut].every(({ length }) => length > 0),
      );
      return { period, heldOut, names: usable.map(([name]) => name) };
    });
    const best = maxBy(choices, ({ names }) => names.length);
    if (best && best.names.length > 1) return best;
  }
  const { length } = surveyed.filings;
  throw new InputError(
    `A chain needs two periods that each have a filing to train on and one with another text to hold out, and ${counted(length, "usable filing")} ${length === 1 ? "doesn't" : "don't"} give that. ` +
      'Add companies or years. "gainchain filings" shows what is read.',
  );
}

export async function starterFor(sources: Sources, job: Job): Promise<Starter> {
  const { recipe: base, problems } = await readRecipe({ model: "none", data: { ...sources, forms: "all" } });
  if (problems.any) throw problems.error();
  const { target, surveyed: whole } = await questionFor(base, job);
  for (const message of warningsOf(whole)) job.emit({ type: "warning", message });
  // Most amendments only add Part III.
  const originals = usableIn(whole).filter(({ form }) => !form?.endsWith("/A"));
  const discussing = originals.filter(({ items, form }) =>
    items.split(" ").includes(itemNumberOf(MDA_ITEM, form) ?? "none"),
  );
  const hasSections = discussing.length >= MIN_COVERAGE * originals.length;
  const filings = hasSections ? discussing : originals;

  const { size, reason } = await sizeFor(base, job);
  const maxChars = size.maxTokens * CHARACTERS_A_TOKEN;
  const textSettings = target === "text" && { corpusText: "excerpt" as const, maxChars };
  const excerpt = { ...(hasSections && { sections: [MDA_ITEM] }), ...textSettings };
  const keyed: Survey["filings"] = [];
  for (const filing of filings) {
    const keys = await excerptKeysOf(filing.body, filing.form, { ...base.data, target, ...excerpt });
    keyed.push({ ...filing, textKeys: [...filing.textKeys, ...keys] });
  }
  const { period, heldOut, names } = periodsFor({ ...whole, filings: keyed }, base);
  const periods = names.slice(-size.phases - 1).map((name) => (period === "year" ? Number(name) : name));
  const forms = uniq(filings.flatMap(({ form }) => form ?? [])).sort();
  const data = {
    ...sources,
    ...(!forms.every(isAnnual) && { forms }),
    target,
    ...(hasSections && { sections: [Number(MDA_ITEM)] }),
    period,
    heldOut,
    train: size.filings,
    eval: Math.ceil(size.filings / 3),
    ...textSettings,
    maxTokens: size.maxTokens,
  };
  const asked =
    {
      text: "predicts the text of later filings, which needs no prices or labels",
      column: "predicts each filing's own label",
    }[target as string] ?? "predicts whether the stock rises in the 30 days after a filing";
  const meanLength = sumBy(filings, ({ chars }) => chars) / filings.length;
  return {
    recipe: {
      model: size.model,
      data,
      phases: [{ periods: periods.slice(0, -1), method: "lora", rank: 16, learningRate: size.learningRate }],
      evaluate: { periods: periods.slice(1), ...(target !== "text" && { controls: ["bag-of-words" as const] }) },
      checkpoints: { handOver: "adapter" },
    },
    reasons: {
      model: reason,
      "data.target": asked,
      "data.sections": `management's discussion, which ${count(discussing.length)} of ${counted(originals.length, "filing")} have`,
      "data.period": `${names[0]} to ${names.at(-1)} can be used`,
      "data.heldOut": "the share of each period that is never trained on",
      "data.train": "most filings a period; remove this and the next to use them all",
      "data.maxChars": `of each filing, which has ${count(meanLength)} on average`,
      "data.maxTokens": "of one row",
      "checkpoints.handOver": "a phase stores only what it changed",
    },
    description: `It learns from ${listed(periods.slice(0, -1).map(String))} with ${size.model}, and ${asked}.`,
  };
}
