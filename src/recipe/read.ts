import { dirname, parse as parsePath, resolve } from "node:path";
import { z } from "zod";
import type { PlannedModel } from "../core/plan.js";
import { modelSource } from "../hub/models.js";
import { klOf, METHOD_KEYS, writerOf } from "../learn/registry.js";
import { type Defaults, fillDefaults } from "../store/former-defaults.js";
import type { Member } from "../store/run/sweep.js";
import type { Writing } from "../store/run/written.js";
import { InputError } from "../support/errors.js";
import { at } from "../support/lists.js";
import { resolveFrom } from "../support/places.js";
import { isWithin, type Path, Problems } from "../support/problems.js";
import type { Intake } from "../tasks/intake/intake.js";
import { checkOneKind, resolveTaskPaths, taskKindOf } from "../tasks/kinds.js";
import { resolveSource } from "../tasks/sources.js";
import { parseLeniently } from "./lenient.js";
import { applyOverride, setAt } from "./overrides.js";
import { type RawRecipe, readRawRecipe } from "./raw-recipe.js";
import {
  asName,
  decidingKeys,
  type PhaseSettings,
  phaseSchema,
  type Recipe,
  type RecipeInput,
  recipeSchema,
} from "./schema.js";
import { sweepSettings, type Variant, variantsOf } from "./sweep.js";
import { readUserTemplate } from "./user-template.js";

/** A YAML or JSON file's path, or the recipe itself, whose paths are then relative to the working folder. */
export type RecipeSource = string | RecipeInput;

/** A recipe as far as it could be read. It may be used only once `problems` has stayed empty. */
export interface Draft {
  recipe: Recipe;
  /** The readable phases, each with its position in the recipe. */
  entries: { index: number; settings: PhaseSettings }[];
  problems: Problems;
  /** The former defaults that its run keeps, and those of them that the recipe left in force. */
  keptDefaults: Defaults;
  usedDefaults: Defaults;
  /** Where the runs of a sweep keep what they have in common. */
  shared?: string | undefined;
  /** Where a writer's held-out questions come from. Without it, none is written. */
  writing?: Writing | undefined;
  /** For a chain that grows: decides what each period takes. */
  intake?: Intake | undefined;
  /** Called before the data is prepared, if the recipe is sound so far, with the model that is evaluated first. */
  beforeData?: ((stateless: PlannedModel) => Promise<void>) | undefined;
}

const withoutPhases = recipeSchema.extend({ phases: z.array(z.unknown()).default([]) });

/** A copy in which no two keys share an object, as YAML aliases do, since settings are changed in place. */
function copyOf({ value }: RawRecipe) {
  return JSON.parse(JSON.stringify(value ?? null)) ?? {};
}

function covers(paths: Path[], path: Path): boolean {
  return paths.some((section) => isWithin(path, section));
}

async function draftOf(
  raw: RawRecipe,
  file: string | undefined,
  overrides: readonly string[],
  variant: Variant,
  keptDefaults: Defaults,
): Promise<Draft> {
  const value = copyOf(raw);
  const swept = variant.changes.map(([key, setting]) => ({
    key,
    paths: setAt(value, key, setting, (what) => new InputError(`sweep has ${key}, but ${what}.`)),
  }));
  const set = typeof value === "object" ? overrides.flatMap((override) => applyOverride(value, override)) : [];
  const usedDefaults = typeof value === "object" ? fillDefaults(value, keptDefaults) : {};
  const sweptAs = (path: Path): Path | undefined =>
    swept.filter(({ paths }) => covers(paths, path)).map(({ key }) => ["sweep", key])[0];
  const wasSet = (path: Path): boolean => covers(set, path) || covers(set, sweptAs(path) ?? []);
  const problems = new Problems(`${file ?? "The recipe"}${variant.name && `, as ${variant.name},`}`, (path) =>
    wasSet(path) ? undefined : raw.lineOf(sweptAs(path) ?? path),
  );
  for (const { key } of swept.filter(({ paths }) => paths.some((path) => covers(set, path)))) {
    problems.add(["sweep", key], "is also given by --set, which would make its variants the same. Keep one.");
  }

  const entries = (Array.isArray(value.phases) ? (value.phases as unknown[]) : []).flatMap((entry, index) => {
    const settings = parseLeniently(phaseSchema, entry, ["phases", index], problems, METHOD_KEYS);
    return settings ? [{ index, settings }] : [];
  });
  const parsed = parseLeniently(withoutPhases, value, [], problems);
  if (!parsed) throw problems.error();
  const { seeds: _seeds, sweep: _sweep, ...rest } = parsed;

  // A path typed on the command line is relative to where it was typed.
  const home = (...path: Path): string => resolve(file === undefined || wasSet(path) ? "." : dirname(file));
  checkOneKind(rest, problems);
  const task = taskKindOf(rest);
  if (value.probes === undefined) rest.probes = task.defaultProbes ?? [];
  const decides = entries.some(({ settings }) => decidingKeys(settings).length > 0);
  if (decides && task.defaultValidation) rest.data.validation ??= task.defaultValidation;
  for (const { index, settings } of entries) {
    const kl = klOf(settings);
    if (kl?.anchors !== undefined && typeof kl.anchors !== "number") {
      const folder = home("phases", index, "kl", "anchors");
      kl.anchors = [kl.anchors].flat().map((path) => resolveSource(folder, path));
    }
    // The model that acts is the one that reflects, unless another is named.
    const periods = task.keys.flatMap((key) => settings[key] ?? []);
    const actor = task.actorOf?.(settings[task.keys[1]] === "all" ? "all" : periods, rest);
    if (actor && "reflector" in settings) settings.reflector = { endpoint: actor, ...settings.reflector };
    const writer = writerOf(settings);
    if (writer && !writer.url) writer.model = modelSource(writer.model, home("phases", index, "writer", "model"));
    if ("module" in settings) settings.module = resolveFrom(home("phases", index, "module"), settings.module);
  }
  await readUserTemplate(rest.prompt, home("prompt", "template"), problems);
  const recipe: Recipe = {
    ...resolveTaskPaths(rest, home),
    name: rest.name ?? asName(parsePath(file ?? "run").name),
    model: modelSource(rest.model, home("model")),
    ...(rest.baseline && { baseline: modelSource(rest.baseline, home("baseline")) }),
    phases: entries.map(({ settings }) => settings),
  };
  return { recipe, entries, problems, keptDefaults, usedDefaults };
}

export interface MemberDraft extends Omit<Member, "recipe"> {
  draft: Draft;
}

/** `members` is null for a recipe of one run. Otherwise `draft` is the first member's. */
export interface Drafts {
  draft: Draft;
  members: MemberDraft[] | null;
}

export async function readRecipes(
  source: RecipeSource,
  overrides: readonly string[] = [],
  keptDefaults: Defaults = {},
): Promise<Drafts> {
  const file = typeof source === "string" ? source : undefined;
  const raw = await readRawRecipe(source);
  const { seeds, sweep } = copyOf(raw);
  const sweepKeys = { seeds, sweep };
  for (const override of overrides.filter((text) => /^(seeds|sweep)\b/.test(text))) applyOverride(sweepKeys, override);
  const problems = new Problems(file ?? "The recipe", raw.lineOf);
  const settings = parseLeniently(sweepSettings, sweepKeys, [], problems) ?? {};
  const variants = variantsOf(settings, problems);
  if (problems.any) throw problems.error();

  const reading = variants.flatMap((variant) =>
    (settings.seeds ?? [undefined]).map(async (seed): Promise<MemberDraft> => {
      const draft = await draftOf(raw, file, overrides, variant, keptDefaults);
      if (seed !== undefined) draft.recipe.trainingSeed = seed;
      const folder = [variant.name, seed === undefined ? "" : `seed-${seed}`].filter(Boolean).join("_");
      return { folder, variant: variant.name || draft.recipe.name, draft };
    }),
  );
  const members = await Promise.all(reading);
  const { draft, folder } = at(members, 0);
  return { draft, members: folder ? members : null };
}

/** For a sweep, returns its first run. */
export async function readRecipe(
  source: RecipeSource,
  overrides: readonly string[] = [],
  keptDefaults: Defaults = {},
): Promise<Draft> {
  return (await readRecipes(source, overrides, keptDefaults)).draft;
}
