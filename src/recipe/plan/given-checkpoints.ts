// A plan that trains nothing, for checkpoints made elsewhere.

import { basename, dirname } from "node:path";
import type { PlannedPhase } from "../../core/plan.js";
import { controlsNeeding } from "../../evaluate/controls/registry.js";
import { modelSource, withoutRevision } from "../../hub/models.js";
import type { GivenCheckpoints } from "../../store/run/records.js";
import { InputError } from "../../support/errors.js";
import { at } from "../../support/lists.js";
import { counted, shown } from "../../support/words.js";
import { openTask, taskKindOf } from "../../tasks/kinds.js";
import { asName, type Recipe } from "../schema.js";
import { checkNeedsDocuments } from "./check-documents.js";
import { type InspectedModel, inspectModel } from "./inspect-model.js";
import { inspectModels, type Planner, prepareData } from "./make-plan.js";
import { expandPhases, freeName, type Phase } from "./phases.js";
import { withWriters, writerForTask } from "./writers.js";

function nameOf(source: string): string {
  const name = basename(withoutRevision(source));
  return asName(["exact", "model", "adapter"].includes(name) ? basename(dirname(source)) : name);
}

function periodsOf({ checkpoints, periods }: GivenCheckpoints, phases: Phase[], recipe: Recipe): string[] {
  if (periods) {
    if (periods.length !== checkpoints.length) {
      throw new InputError(
        `Got ${counted(periods.length, "period")} for ${counted(checkpoints.length, "checkpoint")}.`,
      );
    }
    return periods.map((period) => {
      const named = taskKindOf(recipe).periodNamed(period, recipe);
      if ("fault" in named) throw new InputError(`--periods has ${shown(period)}, but ${named.fault}`);
      return named.period;
    });
  }
  return checkpoints.map((source, position) => {
    const phase = phases.find(({ name }) => name === nameOf(source)) ?? phases[position];
    if (phase) return phase.period;
    throw new InputError(`No phase of the recipe says what period ${source} was trained on. Give it with --periods.`);
  });
}

export function withSources(external: GivenCheckpoints): GivenCheckpoints {
  if (external.checkpoints.length === 0) throw new InputError("Name at least one checkpoint.");
  return { ...external, checkpoints: external.checkpoints.map((name) => modelSource(name, ".")) };
}

export function planCheckpoints(external: GivenCheckpoints): Planner {
  return async (draft, folder, pinned, job) => {
    const sources = openTask(draft, job);
    const recipePhases = await withWriters(await expandPhases(draft, sources), draft, pinned, job);
    const periods = periodsOf(external, recipePhases, draft.recipe);
    checkNeedsDocuments(draft, []);
    const { model, baseline } = await inspectModels(draft, pinned, job);
    const inspected: InspectedModel[] = [];
    for (const source of external.checkpoints) inspected.push(await inspectModel(source, draft.recipe, pinned, job));
    // The recipe's periods are included, so that the periods evaluated by default are those of its run.
    const stops = [...periods, ...recipePhases.map(({ period }) => period)].map((period) => ({
      period,
      periodPath: [],
      source: null,
    }));
    const prepared = await prepareData(
      folder,
      draft,
      { sources, stops, anchors: [], write: writerForTask(recipePhases, draft) },
      [model, baseline, ...inspected],
      job,
    );
    if (!model || !baseline) throw draft.problems.error();

    const phases: PlannedPhase[] = [];
    for (const [position, { planned: checkpoint }] of inspected.entries()) {
      const name = freeName(nameOf(checkpoint.source), phases);
      phases.push({ name, period: at(periods, position), method: "external", checkpoint });
    }
    for (const control of controlsNeeding("training", draft.recipe.evaluate)) {
      prepared.warnings.push(`The ${control} control needs training, so it is left out here.`);
    }
    return { model: model.planned, baseline: baseline.planned, phases, ...prepared };
  };
}
