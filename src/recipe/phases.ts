// From a recipe's entries to one named phase per period.
import type { PhaseSetup } from "../engines/contract.js";
import type { ModelConfig } from "../engines/model-config.js";
import { type MethodSettings, methodOf } from "../methods/methods.js";
import { seedFrom } from "../support/random.js";
import type { Path } from "./problems.js";
import type { Draft } from "./read.js";

export interface Phase {
  name: string;
  period: string;
  settings: MethodSettings;
  /** Where the recipe has the phase, and where it has its period. */
  path: Path;
  periodPath: Path;
}

export function freeName(wanted: string, taken: readonly { name: string }[]): string {
  // Some file systems don't tell letter cases apart.
  const isTaken = (name: string): boolean => taken.some((other) => other.name.toLowerCase() === name.toLowerCase());
  let name = wanted;
  for (let number = 2; isTaken(name); number++) name = `${wanted}-${number}`;
  return name;
}

export function expandPhases({ entries, problems }: Draft): Phase[] {
  const phases: Phase[] = [];
  for (const { index, settings: entry } of entries) {
    const { period: single, periods, name: given, ...settings } = entry;
    const path = ["phases", index];
    const periodPath = [...path, periods ? "periods" : "period"];
    if (single && periods) problems.add(path, "has both period and periods. Keep one.");
    if (settings.epochs && settings.steps) problems.add(path, "has both epochs and steps. Keep one.");
    if (!single && !periods && !problems.has(periodPath))
      problems.add(periodPath, "is missing. Give period or periods.");
    for (const period of periods ?? (single ? [single] : [])) {
      const wanted = given && !periods ? given : `${period}-${given ?? settings.method}`;
      const name = freeName(wanted, phases);
      if (given && name !== wanted)
        problems.add([...path, "name"], `is ${given}, as is an earlier phase's. Change one.`);
      const latest = phases.at(-1)?.period ?? period;
      if (period < latest) {
        problems.add(
          periodPath,
          `has ${period} after ${latest}, so the phase would know its own future. Reorder them.`,
        );
      }
      phases.push({ name, period, settings, path, periodPath });
    }
  }
  return phases;
}

/** What each phase attaches in the chain, and what it would attach alone on the base model. */
export function setUpPhases(
  phases: Phase[],
  model: ModelConfig,
  { recipe, problems }: Draft,
): { chained: PhaseSetup; alone: PhaseSetup }[] {
  let inherited = model.ttt;
  return phases.map(({ settings, path }, position) => {
    const problem = (key: string, message: string): void => problems.add([...path, key], message);
    const chained = {
      ...methodOf(settings).setup(settings, { model, inherited, problem }),
      seed: seedFrom(recipe.trainingSeed ?? recipe.seed, "phase", position),
    };
    inherited = chained.ttt;
    // A TTT phase keeps its layers when it runs alone. Any other has only those of the base model.
    return { chained, alone: settings.method === "ttt" ? chained : { ...chained, ttt: model.ttt } };
  });
}
