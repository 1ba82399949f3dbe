// What a run would read, for checking before it starts.

import { type RecipeSource, readRecipe } from "../recipe/read.js";
import { InputError } from "../support/errors.js";
import { type Events, eventsOf, type JobOptions } from "../support/job.js";
import type { Direction, Facts } from "../tasks/filings/filing.js";
import { inItemOrder } from "../tasks/filings/items/item-numbers.js";
import { sectionsOf } from "../tasks/filings/items/sections.js";
import { UNLABELLED } from "../tasks/filings/outcome.js";
import { warningsOf } from "../tasks/filings/prepare/collect.js";
import { readBody } from "../tasks/filings/read/cache-file.js";
import { type Surveyed, survey } from "../tasks/filings/read/survey.js";

export interface FilingsOptions extends JobOptions {
  /** Each `PATH` or `TICKER=PATH`. */
  prices?: string[];
  index?: string[];
  /** Its `data` applies, except where the other options replace it. */
  recipe?: RecipeSource;
  /** Changes to the settings, each as `data.key=value`. */
  set?: string[];
}

/** `Label` is that of the default target. Give `string` for any other. */
export interface Filing<Label extends string = Direction> extends Facts {
  id: string;
  return: number | null;
  label: Label | null;
  /** The days of the window's first and last close. */
  startDate: string | null;
  endDate: string | null;
  /** Why a run would leave it out. */
  dropped: string | null;
  file: string;
  /** Within a table, such as "line 3". */
  place: string | null;
  items: string[];
  /** Items that only point to something that wasn't found. They aren't among `items`. */
  pointers: string[];
  chars: number;
  /** Read on request, since all the texts may not fit in memory. */
  content: () => Promise<{ text: string; sections: Record<string, string> }>;
}

export interface FilingsResult<Label extends string = Direction> {
  /** In the order read, less duplicates. */
  filings: Filing<Label>[];
  duplicates: number;
  /** A message for each file or row that `data.skipBad` passed over. */
  skipped: string[];
}

function filingOf<Label extends string>(surveyed: Surveyed): Filing<Label> {
  const { outcome, body, textKeys: _, path, items, pointers = [], ...facts } = surveyed;
  return {
    ...facts,
    return: outcome?.return ?? null,
    label: (outcome?.label as Label | undefined) || null,
    startDate: outcome?.startDate ?? null,
    endDate: outcome?.labelDate ?? null,
    file: path,
    items: inItemOrder(items.split(" ").filter(Boolean), facts.form),
    pointers: inItemOrder(pointers, facts.form),
    content: () => readBody(body).then((read) => ({ text: read.text, sections: sectionsOf(read) })),
  };
}

/** Reads and labels filings as a run would. Needs no model. */
export function filings<Label extends string = Direction>(
  paths: string[],
  options: FilingsOptions = {},
): Events<FilingsResult<Label>> {
  return eventsOf(options, async (job) => {
    if (paths.length === 0 && !options.recipe) throw new InputError("Name the filings, or a recipe with --recipe.");
    const overrides = Object.entries({ filings: paths, prices: options.prices ?? [], index: options.index ?? [] })
      .filter(([, list]) => list.length > 0)
      .map(([key, list]) => `data.${key}=${JSON.stringify(list)}`);
    const source = options.recipe ?? { model: "none", data: { filings: paths } };
    const { recipe, problems } = await readRecipe(source, [...overrides, ...(options.set ?? [])]);
    if (problems.any) throw problems.error();
    if (!recipe.data.filings) throw new InputError("That recipe has no data.filings. Name the filings.");
    const surveyed = await survey(recipe, job);
    // Looking at filings before there are any prices is no mistake.
    const worthSaying = surveyed.filings.filter(({ dropped }) => dropped !== UNLABELLED);
    for (const message of warningsOf({ ...surveyed, filings: worthSaying })) job.emit({ type: "warning", message });
    if (surveyed.filings.length + surveyed.skipped.length === 0)
      throw new InputError(`There is no filing in ${recipe.data.filings}.`);
    const distinct = surveyed.filings.filter(({ dropped }) => dropped !== "duplicate");
    return {
      filings: distinct.map(filingOf<Label>),
      duplicates: surveyed.filings.length - distinct.length,
      skipped: surveyed.skipped.map(({ message }) => message),
    };
  });
}
