import { join } from "node:path";
import { isEqual } from "es-toolkit";
import { z } from "zod";
import { SCORERS } from "../../core/scoring.js";
import { packageFolder, resolveFrom } from "../../support/places.js";
import type { Path } from "../../support/problems.js";
import { environmentKeys } from "../environments/settings.js";
import { labelList } from "../scoring/scorer.js";
import { paths, resolveSource } from "../sources.js";

const PATH_KEYS = ["train", "eval", "task", "scorer"] as const;

export const MODULE = /\.[cm]?[jt]s$/;

const NAME = {
  error: 'must be letters, digits, "-" and "_", beginning with a letter or digit, since it names a folder',
};
const SCORER = { error: `must be one of ${SCORERS.join(", ")}, or the path of a .js or .mjs file` };

export const stageName = z
  .union([z.int().min(0, NAME), z.string().regex(/^[A-Za-z0-9][\w-]{0,79}$/, NAME)], NAME)
  .transform(String);

export const stageSettings = z.strictObject({
  name: stageName.describe("What phases and the report call it."),
  train: paths
    .optional()
    .describe("Chats or texts as JSON or JSONL, or text files: a file, a folder, a glob or a list."),
  eval: paths.optional().describe("The same, held out. Needed unless there is a `task` or an `environment`."),
  task: z
    .string()
    .regex(MODULE, "must be the path of a .js or .mjs file")
    .optional()
    .describe("A module of your own that gives the rows, and may score them."),
  scorer: z
    .union([z.enum(SCORERS, SCORER), z.string().regex(MODULE, SCORER)], SCORER)
    .optional()
    .describe(`One of ${SCORERS.join(", ")}, or a module of your own. By default exact, and loss for plain text.`),
  schema: z
    .record(z.string(), z.unknown())
    .optional()
    .describe("A JSON schema that every reply is held to. The exact scorer then compares values, and not text."),
  labels: labelList.optional().describe("For the label and choice scorers. By default those that the rows have."),
  ...environmentKeys,
});

export type StageSettings = z.output<typeof stageSettings> & {
  /** In place of `evaluate.replyWords`. Only the general probe has it. */
  replyWords?: number;
};

/** The probe that ships with gainchain. Recipes store only its name, since the package may move. */
export const GENERAL_PROBE = { name: "general" };

const GENERAL_PROBE_SETTINGS: StageSettings = {
  ...GENERAL_PROBE,
  eval: join(packageFolder, "recipes", "data", "general.jsonl"),
  scorer: "contains",
  replyWords: 24,
};

// As a string first, so that a mapping's mistakes are reported key by key.
const generalProbe = z
  .string()
  .pipe(z.literal(GENERAL_PROBE.name, { error: `must be ${GENERAL_PROBE.name}, or a mapping with name and eval` }))
  .meta({ const: GENERAL_PROBE.name })
  .transform((name) => ({ name }));

export const probeSettings = z.union([stageSettings.omit({ train: true }), generalProbe]);

/** A recipe's stages and then its probes, each with its place in the recipe. */
export function stageEntries(recipe: { stages?: StageSettings[] | undefined; probes: StageSettings[] }) {
  const probes = recipe.probes.map((probe) => (isEqual(probe, GENERAL_PROBE) ? GENERAL_PROBE_SETTINGS : probe));
  return Object.entries({ stages: recipe.stages ?? [], probes }).flatMap(([key, list]) =>
    list.map((settings, index) => ({ settings, path: [key, index] })),
  );
}

export function resolveStagePaths(
  stages: StageSettings[],
  listKey: "stages" | "probes",
  baseFolderOf: (...place: Path) => string,
): StageSettings[] {
  return stages.map((stage, index) => {
    const folderOf = (...keys: Path): string => baseFolderOf(listKey, index, ...keys);
    const resolved = PATH_KEYS.flatMap((key) => {
      const value = stage[key];
      if (!value || (key === "scorer" && !MODULE.test(String(value)))) return [];
      const resolve = (source: string): string => resolveSource(folderOf(key), source);
      return [[key, Array.isArray(value) ? value.map(resolve) : resolve(value)]];
    });
    const { environment } = stage;
    if (typeof environment === "string")
      resolved.push(["environment", resolveFrom(folderOf("environment"), environment)]);
    else if (environment && "checkout" in environment) {
      environment.checkout = resolveFrom(folderOf("environment", "checkout"), environment.checkout);
      if (environment.python?.includes("/"))
        environment.python = resolveFrom(folderOf("environment", "python"), environment.python);
    }
    return { ...stage, ...Object.fromEntries(resolved) };
  });
}

export function stageInputs(stages: StageSettings[]): (string | string[] | undefined)[] {
  return stages.flatMap((stage) => [
    ...PATH_KEYS.map((key) => stage[key]),
    typeof stage.environment === "string" ? stage.environment : undefined,
  ]);
}
