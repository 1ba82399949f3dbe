import { existsSync } from "node:fs";
import { dirname, parse as parsePath, resolve } from "node:path";
import { isMap, isNode, isScalar, LineCounter, parseDocument } from "yaml";
import { z } from "zod";
import { splitTicker } from "../filings/prices/read.js";
import { isDataset } from "../hub/datasets.js";
import { modelSource } from "../hub/models.js";
import { InputError, messageOf } from "../support/errors.js";
import { resolveFrom } from "../support/places.js";
import { readText } from "../support/text-files.js";
import { parseLeniently } from "./lenient.js";
import { applyOverride } from "./overrides.js";
import { type Path, Problems } from "./problems.js";
import { asName, type PhaseSettings, phaseSchema, type Recipe, type RecipeInput, recipeSchema } from "./schema.js";

/** A YAML or JSON file's path, or the recipe itself, whose paths are then relative to the working folder. */
export type RecipeSource = string | RecipeInput;

/** A recipe as far as it could be read. It may be used only once `problems` has stayed empty. */
export interface Draft {
  recipe: Recipe;
  /** The readable phases, each with its position in the recipe. */
  entries: { index: number; settings: PhaseSettings }[];
  problems: Problems;
}

interface Written {
  value: unknown;
  lineOf: (path: Path) => number | undefined;
}

const withoutPhases = recipeSchema.extend({ phases: z.array(z.unknown()).default([]) });

async function readFile(file: string): Promise<Written> {
  const lineCounter = new LineCounter();
  const document = parseDocument(await readText(file), { lineCounter, merge: true });
  const lineOf = (path: Path): number | undefined => {
    if (path.length === 0) return undefined;
    const owner = document.getIn(path.slice(0, -1), true);
    const node = isMap(owner)
      ? owner.items.find(({ key }) => isScalar(key) && key.value === path.at(-1))?.key
      : document.getIn(path, true);
    return isNode(node) && node.range ? lineCounter.linePos(node.range[0]).line : lineOf(path.slice(0, -1));
  };
  try {
    if (document.errors[0]) throw document.errors[0];
    return { value: document.toJS(), lineOf };
  } catch (error) {
    throw new InputError(`${file} isn't valid YAML or JSON. ${messageOf(error).trim()}`);
  }
}

export async function readRecipe(source: RecipeSource, overrides: readonly string[] = []): Promise<Draft> {
  const file = typeof source === "string" ? source : undefined;
  const written: Written = file === undefined ? { value: source, lineOf: () => undefined } : await readFile(file);
  // A copy in which no two keys share an object, as YAML aliases do, since settings are changed in place.
  const value = JSON.parse(JSON.stringify(written.value ?? {}));
  const set = typeof value === "object" ? overrides.map((override) => applyOverride(value, override)) : [];
  const wasSet = (path: Path): boolean => set.some((keys) => keys.every((key, depth) => path[depth] === key));
  const problems = new Problems(file ?? "The recipe", (path) => (wasSet(path) ? undefined : written.lineOf(path)));

  const entries = (Array.isArray(value.phases) ? (value.phases as unknown[]) : []).flatMap((entry, index) => {
    const settings = parseLeniently(phaseSchema, entry, ["phases", index], problems);
    return settings ? [{ index, settings }] : [];
  });
  const rest = parseLeniently(withoutPhases, value, [], problems);
  if (!rest) throw problems.error();

  // A path typed on the command line is relative to where it was typed.
  const home = (...path: Path): string => resolve(file === undefined || wasSet(path) ? "." : dirname(file));
  const located = (key: "filings" | "index" | "prices"): string[] =>
    [rest.data[key] ?? []].flat().map((written, at) => {
      const folder = home("data", key, at);
      const isPlain = key !== "prices" || existsSync(resolveFrom(folder, written));
      const { ticker, path } = isPlain ? { ticker: undefined, path: written } : splitTicker(written);
      return (ticker ? `${ticker}=` : "") + (isDataset(path) ? path : resolveFrom(folder, path));
    });
  const { index, prices } = rest.data;
  const recipe: Recipe = {
    ...rest,
    name: rest.name ?? asName(parsePath(file ?? "run").name),
    model: modelSource(rest.model, home("model")),
    ...(rest.baseline && { baseline: modelSource(rest.baseline, home("baseline")) }),
    data: {
      ...rest.data,
      filings: located("filings"),
      ...(index && { index: located("index") }),
      ...(prices && { prices: located("prices") }),
    },
    phases: entries.map(({ settings }) => settings),
  };
  return { recipe, entries, problems };
}
