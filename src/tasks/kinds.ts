// The registry of task kinds. A new kind is a folder that exports a `TaskKind`, and an entry in `KINDS`.

import { InputError } from "../support/errors.js";
import type { Job } from "../support/job.js";
import type { Problems } from "../support/problems.js";
import { documentsTask } from "./documents/task.js";
import { filingsTask } from "./filings/task.js";
import type { BaseFolderOf, OpenTask, TaskDraft, TaskKind, TaskSettings } from "./kind.js";
import { resolveStagePaths, stageInputs } from "./stages/settings.js";
import { stagesTask } from "./stages/task.js";

const KINDS = [filingsTask, documentsTask, stagesTask] as const;

const kinds: readonly TaskKind[] = KINDS;

/** The recipe keys that select a kind, each with its schema. */
export const KIND_SETTINGS = Object.fromEntries(
  kinds.flatMap(({ name, settings }) => (settings ? [[name, settings]] : [])),
) as { [Kind in Exclude<(typeof KINDS)[number], { settings: null }> as Kind["name"]]: Kind["settings"] };

function selectedKinds(recipe: TaskSettings): TaskKind[] {
  return kinds.filter(({ name }) => Reflect.get(recipe, name));
}

export function taskKindOf(recipe: TaskSettings): TaskKind {
  return selectedKinds(recipe)[0] ?? (recipe.data.target === "recall" ? documentsTask : filingsTask);
}

export function openTask(draft: TaskDraft, job: Job): OpenTask {
  return taskKindOf(draft.recipe).open(draft, job);
}

export function checkOneKind(recipe: TaskSettings, problems: Problems): void {
  for (const { name } of selectedKinds(recipe).slice(1))
    problems.add([name], `is given, but the recipe has ${taskKindOf(recipe).description}. Keep one.`);
}

/** The kind that a plan's `stream` names. */
export function taskKindNamed(name: string): TaskKind {
  const kind = kinds.find((candidate) => candidate.name === name);
  if (!kind) throw new InputError(`This run is of ${name}, which only a newer gainchain knows. Upgrade gainchain.`);
  return kind;
}

/** Covers every kind, selected or not, since `predict` reads filings with any recipe. */
export function resolveTaskPaths<Recipe extends TaskSettings>(recipe: Recipe, baseFolderOf: BaseFolderOf): Recipe {
  const probes = resolveStagePaths(recipe.probes, "probes", baseFolderOf);
  return kinds.reduce((resolved, kind) => kind.resolvePaths(resolved, baseFolderOf) as Recipe, { ...recipe, probes });
}

export function taskInputs(recipe: TaskSettings): (string | string[] | undefined)[] {
  return [...kinds.flatMap((kind) => kind.inputs(recipe)), ...stageInputs(recipe.probes)];
}
