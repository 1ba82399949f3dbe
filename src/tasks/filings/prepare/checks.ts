// Validates the prompt, target and classes that a recipe asks of its filings.

import { group } from "d3-array";
import { omit, uniq } from "es-toolkit";
import type { ChatTokenizer } from "../../../core/chat/tokenizer.js";
import type { Scoring } from "../../../core/scoring.js";
import { digest } from "../../../support/files/hash.js";
import { at } from "../../../support/lists.js";
import { listed, shown } from "../../../support/words.js";
import type { TaskRequest } from "../../kind.js";
import { earliestLabel } from "../../scoring/matching.js";
import { ABSTAIN, faultsOfClasses } from "../../scoring/scorer.js";
import type { DataSettings } from "../settings.js";
import { targetOf } from "../targets.js";
import { type PromptSettings, promptSettings } from "./prompt.js";
import type { FileRequest } from "./write-jsonl.js";

type Asking = Pick<TaskRequest, "recipe" | "problems">;

const MOST_NAMED = 5;

function named(labels: string[]): string {
  const more = labels.length > MOST_NAMED ? [`${labels.length - MOST_NAMED} more`] : [];
  return listed([...labels.slice(0, MOST_NAMED).map(shown), ...more]);
}

/** The classes of the recipe's target, given the labels that its filings have. Empty where nothing is asked. */
export function classesFor(data: DataSettings, seen: string[]): string[] {
  return targetOf(data).question?.classes(data, seen) ?? [];
}

export function checkPrompt(prompt: PromptSettings, { recipe, problems }: Asking): void {
  const { itemByItem, sections } = recipe.data;
  if (!targetOf(recipe.data).question) return;
  const wording = prompt.system + prompt.user;
  const problem = (message: string): void => problems.add(["prompt", "user"], message);
  if (!wording.includes("{text}")) problem("has no {text}, so the model would never see the filing. Add it.");
  if (!itemByItem && wording.includes("{item}"))
    problem("has {item}, which needs data.itemByItem. Set that, or remove it.");
  if (itemByItem && !wording.toLowerCase().includes(ABSTAIN))
    problem(`never offers "${ABSTAIN}", as data.itemByItem needs. Add the word.`);
  if (itemByItem && !sections)
    problems.add(["data", "itemByItem"], "needs data.sections, the items to ask about, such as [1, 1A, 7].");
}

/** Reports settings that would mislead if ignored as problems. Returns warnings about settings that are merely unused. */
export function checkTargetSettings(prompt: PromptSettings, classes: string[], { recipe, problems }: Asking): string[] {
  const { data } = recipe;
  const { question, reads } = targetOf(data);
  const name = data.target ?? "direction";
  const needLabels = {
    shuffleLabels: data.shuffleLabels,
    itemByItem: data.itemByItem,
    corpusLabels: data.corpusLabels !== "none",
  };
  for (const [key, isSet] of Object.entries(question ? {} : needLabels)) {
    if (isSet) problems.add(["data", key], `needs labels, and the target ${name} has none. Remove it.`);
  }
  const unused = [
    ...(["classes", "labels"] as const).filter((key) => data[key] && key !== reads).map((key) => `data.${key}`),
    ...(!question && digest(omit(prompt, ["template"])) !== digest(promptSettings.parse({})) ? ["prompt"] : []),
  ];
  const wording = `${prompt.system} ${prompt.user}`;
  const asksAnother = !classes.some((label) => earliestLabel(wording, [label])) && question && data.target;
  const warnings = unused.map((key) => `${key} isn't used by the target ${name}.`);
  if (asksAnother)
    warnings.push(`The prompt names none of the classes, ${named(classes)}. Does it ask for the target ${name}?`);
  return warnings;
}

export async function checkClasses(
  scoring: Scoring,
  seen: string[],
  tokenizer: ChatTokenizer,
  { recipe: { data }, problems }: Asking,
): Promise<void> {
  if (targetOf(data).reads !== "labels") return;
  const path = data.labels ? ["data", "labels"] : ["data", "columns", "label"];
  const distinct = uniq(seen);
  if (distinct.length === 1) {
    const remedy = "Name a column with two or more in data.columns.label.";
    problems.add(path, `gives every filing the one class ${named(distinct)}, so there is nothing to learn. ${remedy}`);
  }
  for (const fault of await faultsOfClasses(scoring, tokenizer)) {
    const remedy = "Rename the class, or list each once in data.labels, which matches in any letter case.";
    problems.add(path, `has classes that can't be scored. ${fault} ${remedy}`);
  }
}

/** A model can't learn a class that it isn't shown, and balanced accuracy leaves out one that isn't asked. */
export function missingClassWarnings(requests: FileRequest[], classes: string[]): string[] {
  const sides = [
    { kind: "train", filings: "training", effect: "phases there are never shown" },
    { kind: "eval", filings: "held-out", effect: "held-out cells there leave out" },
  ];
  return sides.flatMap(({ kind, filings, effect }) => {
    const lacking = requests.flatMap((file) => {
      const present = new Set(file.examples.map(({ label }) => label));
      const missing = classes.filter((label) => !present.has(label));
      return file.kind === kind && present.size > 0 && missing.length > 0 ? { period: file.period, missing } : [];
    });
    return [...group(lacking, ({ missing }) => named(missing))].map(([missing, files]) => {
      const those = at(files, 0).missing.length === 1 ? "that class" : "those classes";
      return `The ${filings} filings of ${listed(files.map(({ period }) => period))} lack ${missing}, so ${effect} ${those}.`;
    });
  });
}
