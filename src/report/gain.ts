import { existsSync } from "node:fs";
import { isAbsolute, relative } from "node:path";
import { type Cell, cellsOf } from "../gain/cells.js";
import type { Prediction } from "../gain/prediction.js";
import type { Plan, PlannedPhase } from "../recipe/plan.js";
import { type Conversion, readPhaseRecord } from "../store/records.js";
import { FORMAT_VERSION, type RunFolder } from "../store/run-folder.js";
import { readJsonLines } from "../support/text-files.js";

export interface PhaseGain {
  name: string;
  method: PlannedPhase["method"];
  period: string;
  /** Relative to the run folder, or a Hub id. Null once pruned. */
  checkpoint: string | null;
  conversion: Conversion | null;
  cells: Cell[];
  /** Periods on which the phase can't be evaluated, its checkpoint having been pruned. */
  unavailable: string[];
}

/** gain.json */
export interface Gain {
  formatVersion: number;
  /** False while a phase is still to be evaluated. */
  complete: boolean;
  phases: PhaseGain[];
}

async function gainOfPhase(folder: RunFolder, phase: PlannedPhase, evalSets: string[]): Promise<PhaseGain> {
  const { name, method, period } = phase;
  const cells = cellsOf(await readJsonLines<Prediction>(folder.predictions(name)), period);
  const record = await readPhaseRecord(folder.training(name));
  const source = phase.method === "external" ? phase.checkpoint.source : folder.training(name).model;
  return {
    name,
    method,
    period,
    checkpoint: record?.pruned ? null : isAbsolute(source) ? relative(folder.root, source) : source,
    conversion: record?.conversion ?? null,
    cells,
    unavailable: evalSets.filter((evalSet) => !cells.some((cell) => cell.evalSet === evalSet)),
  };
}

/** Of the phases that have been evaluated. Needs no weights. */
export async function readGain(folder: RunFolder, plan: Plan): Promise<Gain> {
  const evaluated = plan.phases.filter(({ name }) => existsSync(folder.predictions(name)));
  return {
    formatVersion: FORMAT_VERSION,
    complete: evaluated.length === plan.phases.length,
    phases: await Promise.all(evaluated.map((phase) => gainOfPhase(folder, phase, plan.evalSets))),
  };
}
