// Migrations of what earlier releases stored. Files are migrated as they are read.

import { mapValues } from "es-toolkit";
import type { FileSummary } from "../core/manifest.js";
import type { ChainPlan } from "../core/plan.js";
import type { Prediction } from "../gain/prediction.js";
import { type Defaults, fillDefaults, formerDefaultsOf } from "./former-defaults.js";

/** This former default isn't kept, since it sent OpenAI's key to any endpoint. */
export function dropDefaultKeyVariable(value: unknown): void {
  if (typeof value !== "object" || value === null) return;
  if ("retries" in value && "keyVariable" in value && value.keyVariable === "OPENAI_API_KEY") delete value.keyVariable;
  for (const inner of Object.values(value)) dropDefaultKeyVariable(inner);
}

/** A record that lists no kept defaults was made with the former ones. Its recipes get the settings added since. */
export function migrateDefaults(record: { keptDefaults?: Defaults }, recipes: object[]): Defaults {
  if (record.keptDefaults) return record.keptDefaults;
  dropDefaultKeyVariable(record);
  for (const recipe of recipes) fillDefaults(recipe, formerDefaultsOf(recipe));
  return Object.assign({}, ...recipes.map(formerDefaultsOf));
}

/** Drops the derived `upShare`. Before there were other classes, that was all that a file of filings had. */
export function migrateSummary({ upShare, ...summary }: FileSummary & { upShare?: number | null }): FileSummary {
  if (summary.classCounts || upShare == null) return summary;
  const up = Math.round(upShare * summary.filings);
  return { ...summary, classCounts: { up, down: summary.filings - up } };
}

export function migratePlan(plan: ChainPlan): ChainPlan {
  return { ...plan, data: { ...plan.data, files: mapValues(plan.data.files, migrateSummary) } };
}

/** Before there were other classes, a prediction had only `pUp`, and its samples' answers followed from its reward. */
export function migratePrediction<Stored extends Prediction>(prediction: Stored & { pUp?: number | null }): Stored {
  const { probabilities, pUp, outputs, label, reward, parsed } = prediction;
  if (probabilities || pUp == null) return prediction;
  const up = label === "up" ? reward : parsed - reward;
  const said = outputs && { said: { up, down: parsed - up } };
  return { ...prediction, probabilities: { up: pUp, down: 1 - pUp }, ...said };
}
