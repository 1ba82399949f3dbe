// From a recipe's entries to one named phase per period.

import { sumBy } from "es-toolkit";
import { PLACE_KEYS } from "../../core/periods.js";
import { type PlannedWriter, trainsFastWeights } from "../../core/plan.js";
import type { PhaseSetup } from "../../engines/contract.js";
import { lacked } from "../../engines/primitives.js";
import { type Method, type MethodContext, setupOf } from "../../learn/method.js";
import { isOnline, type MethodSettings, methodOf } from "../../learn/registry.js";
import type { Job } from "../../support/job.js";
import { LIMITS } from "../../support/limits.js";
import type { Path } from "../../support/problems.js";
import { seedFrom } from "../../support/random.js";
import { findModule, type UserModule } from "../../support/user-code/module.js";
import { count } from "../../support/words.js";
import type { OpenTask } from "../../tasks/kind.js";
import { taskKindOf } from "../../tasks/kinds.js";
import type { Draft } from "../read.js";
import type { PhaseSettings } from "../schema.js";
import { type Candidate, candidatesOf } from "./candidates.js";

export interface Phase {
  name: string;
  period: string;
  settings: Candidate["settings"];
  candidates: Candidate[];
  writer?: PlannedWriter;
  /** Where the recipe has the phase, and where it has its period. */
  path: Path;
  periodPath: Path;
}

export function freeName(wanted: string, taken: readonly { name: string }[]): string {
  // Some file systems don't tell letter cases apart.
  const names = new Set(taken.map(({ name }) => name.toLowerCase()));
  let name = wanted;
  for (let number = 2; names.has(name.toLowerCase()); number++) name = `${wanted}-${number}`;
  return name;
}

/** An entry of the recipe, with `all` replaced by periods. */
interface ListedEntry {
  index: number;
  settings: PhaseSettings & { periods?: string[] | undefined; stages?: string[] | undefined };
}

/** Consecutive entries with `all` take turns in each period, since a chain never goes back in time. */
async function listPeriods({ recipe, entries, problems }: Draft, sources: OpenTask): Promise<ListedEntry[]> {
  const [, plural] = taskKindOf(recipe).keys;
  const takesAll = (position: number): boolean => entries[position]?.settings[plural] === "all";
  const listed: Draft["entries"] = [];
  let waiting: Draft["entries"] = [];
  for (const [position, entry] of entries.entries()) {
    if (!takesAll(position)) {
      listed.push(entry);
      continue;
    }
    waiting.push(entry);
    if (takesAll(position + 1)) continue;
    const periods = await sources.periods();
    if (periods.length === 0)
      problems.add(["phases", entry.index, plural], "is all, but there is nothing to train on.");
    for (const period of periods)
      listed.push(...waiting.map(({ index, settings }) => ({ index, settings: { ...settings, [plural]: [period] } })));
    waiting = [];
  }
  return listed as ListedEntry[];
}

export async function expandPhases(draft: Draft, sources: OpenTask): Promise<Phase[]> {
  const { recipe, problems } = draft;
  const phases: Phase[] = [];
  const task = taskKindOf(recipe);
  const [singular, plural] = task.keys;
  const entries = await listPeriods(draft, sources);
  const total = sumBy(entries, ({ settings }) => settings[plural]?.length ?? 1);
  if (total > LIMITS.phases) {
    problems.add(
      ["phases"],
      `makes ${count(total)} phases, but the limit is ${count(LIMITS.phases)}. Use longer periods.`,
    );
    throw problems.error();
  }
  for (const { index, settings: entry } of entries) {
    const { period: _period, periods: _periods, stage: _stage, stages: _stages, name: userName, ...settings } = entry;
    const path = ["phases", index];
    const problem = problems.within(path);
    const single = entry[singular];
    const periods = entry[plural];
    const periodKey = periods ? plural : singular;
    const periodPath = [...path, periodKey];
    const misplaced = PLACE_KEYS.find((key) => entry[key] && key !== singular && key !== plural);
    if (misplaced)
      problem(misplaced, `is given, but the recipe has ${task.description}. Use ${singular} or ${plural}.`);
    else if (!single && !periods && !problems.has(periodPath) && !problems.has([...path, plural]))
      problem(periodKey, `is missing. Give ${singular} or ${plural}.`);
    if (single && periods) problems.add(path, `has both ${singular} and ${plural}. Keep one.`);
    const candidates = candidatesOf(settings, path, problems);
    if (candidates.some(({ settings }) => "steps" in settings && settings.steps && settings.epochs))
      problems.add(path, "has both epochs and steps. Keep one.");
    for (const key of isOnline(settings) ? ["steps", "choose", "patience"] : []) {
      if (Reflect.get(settings, key))
        problem(key, "can't be set in an online phase, which takes its rows as they come. Remove one of them.");
    }
    for (const period of periods ?? (single ? [single] : [])) {
      const named = task.periodNamed(period, recipe);
      if ("fault" in named) {
        problem(periodKey, `has ${period}, but ${named.fault}`);
        continue;
      }
      const wanted = userName && !periods ? userName : `${period}-${userName ?? settings.method}`;
      const name = freeName(wanted, phases);
      if (userName && name !== wanted) problem("name", `is ${userName}, as is an earlier phase's. Change one.`);
      const latest = phases.at(-1)?.period ?? period;
      if (task.isBefore(period, latest, recipe))
        problem(periodKey, `has ${period} after ${latest}, so the phase would know its own future. Reorder them.`);
      if (isOnline(settings) && phases.some((earlier) => earlier.period === period))
        problem("online", `is true, but an earlier phase has already seen the rows of ${period}. Put this one first.`);
      phases.push({ name, period, settings, candidates, path, periodPath });
    }
  }
  return phases;
}

export interface MethodPhase extends Phase {
  method: Method<MethodSettings>;
  module: UserModule | undefined;
}

/** Leaves out a phase whose module can't be used, which is then a problem. */
export async function withMethods(phases: Phase[], { problems }: Draft, job: Job): Promise<MethodPhase[]> {
  const usable: MethodPhase[] = [];
  for (const phase of phases) {
    await problems.catching([...phase.path, "module"], async () => {
      const module = "module" in phase.settings ? await findModule(phase.settings.module, job) : undefined;
      usable.push({ ...phase, module, method: await methodOf(phase.settings, module, job) });
    });
  }
  return usable;
}

/** What a phase attaches in the chain, where it finds the TTT layers `inherited`, and alone on the base model. */
export function setupsOf(
  { method, settings, path }: MethodPhase,
  { position, ...context }: { position: number } & Omit<MethodContext, "problem">,
  { recipe, problems }: Draft,
): Record<"chained" | "alone", PhaseSetup> {
  const problem = problems.within(path);
  for (const primitive of method.primitives?.(settings) ?? []) {
    const need = lacked(primitive, recipe.engine.kind);
    if (need) problem("method", `is ${settings.method}, and with these settings needs ${need}`);
  }
  const chained = {
    ...setupOf(method, settings, { ...context, problem }),
    seed: seedFrom(recipe.trainingSeed ?? recipe.seed, "phase", position),
  };
  // Alone, a phase keeps the TTT layers that it chose to train. Any other phase has only the base model's.
  const choosesLayers = chained.tensors === "all" || trainsFastWeights(chained);
  return { chained, alone: choosesLayers ? chained : { ...chained, ttt: context.model.ttt } };
}

/** The phase once for each of its candidates. */
export function variantsOfPhase(phase: MethodPhase): MethodPhase[] {
  return phase.candidates.map(({ settings }) => ({ ...phase, settings }));
}
