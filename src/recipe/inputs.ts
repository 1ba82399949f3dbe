// The local files that recipes read, so that no run removes or overwrites one.

import { readdir, realpath } from "node:fs/promises";
import { isAbsolute, join } from "node:path";
import { uniq } from "es-toolkit";
import { isExactState } from "../engines/checkpoint/exact-state.js";
import { checkpointFiles } from "../engines/checkpoint/files.js";
import { readPeftConfig } from "../engines/checkpoint/peft-config.js";
import { namedBase } from "../hub/adapters.js";
import { anchorSourcesOf, localWriterOf } from "../learn/registry.js";
import { ifBadInput } from "../support/errors.js";
import type { Job } from "../support/job.js";
import { taskInputs } from "../tasks/kinds.js";
import { expandSources } from "../tasks/sources.js";
import type { Recipe } from "./schema.js";

/** A recipe's local paths are absolute, which tells them from Hub ids and the names of scorers. */
function local(settings: (string | string[] | undefined)[]): string[] {
  return uniq(settings.flat()).filter((path): path is string => path !== undefined && isAbsolute(path));
}

function sourcesOf(recipe: Recipe): (string | string[] | undefined)[] {
  const modules = recipe.phases.map((phase) => ("module" in phase ? phase.module : undefined));
  return [...taskInputs(recipe), ...modules, ...recipe.phases.map(anchorSourcesOf)];
}

async function realPaths(files: string[]): Promise<Set<string>> {
  return new Set(await Promise.all(files.map((file) => realpath(file).catch(() => file))));
}

export async function filesOfModels(folders: string[]): Promise<Set<string>> {
  const files: string[] = [];
  for (const folder of folders)
    files.push(...(await readdir(folder).catch(() => [])).map((name) => join(folder, name)));
  for (const state of folders.filter(isExactState))
    files.push(...(await checkpointFiles(state).catch(() => [])).map((name) => join(state, name)));
  return realPaths(files);
}

/** The base that an adapter's folder names. An unreadable adapter is reported later, when it is planned. */
function namedBaseOf(folder: string): Promise<string | undefined> {
  return readPeftConfig(folder).then(
    (config) => namedBase(folder, config),
    () => undefined,
  );
}

/** Returns real paths. Inputs that are gone are skipped, since a run resumes without them. */
export async function filesReadBy(recipes: Recipe[], checkpoints: string[], job: Job): Promise<Set<string>> {
  const named = recipes.flatMap(({ model, baseline, phases }) => [model, baseline, ...phases.map(localWriterOf)]);
  const models = local([checkpoints, ...named]);
  const bases = local(await Promise.all(models.map(namedBaseOf)));
  const files = [[...(await filesOfModels([...models, ...bases]))]];
  for (const source of local(recipes.flatMap(sourcesOf))) {
    const expanded = (await expandSources(source, null, job).catch(ifBadInput)) ?? [];
    files.push(expanded.map(({ path }) => path));
  }
  return realPaths(files.flat());
}
