// The learners that come along to a run's state are those that began from another state of the same run.

import { sep } from "node:path";
import { promptedDigest } from "../../core/plan.js";
import type { OtherStates } from "../../serve/learners/starting-states.js";
import type { States } from "../../serve/states/states.js";
import type { LearnerRecord } from "../../store/learners/records.js";
import { finishedPhases, readRunRecord } from "../../store/run/records.js";
import { RunFolder } from "../../store/run/run-folder.js";
import { LEARNER_START, openSource } from "../deploy/source.js";
import type { Usage } from "../deploy/usage.js";
import { type Opening, openState } from "./open-state.js";

async function isOfRun(learner: LearnerRecord, run: RunFolder, follows: boolean): Promise<boolean> {
  const { model } = learner;
  // The place says so even after the phase has been replaced.
  if (learner.run?.root === run.root || (model.keptFrom ?? model.source).startsWith(run.phases + sep)) return true;
  // The content says so even after the run has been moved or forked.
  const plan = (await readRunRecord(run))?.plan;
  if (!plan) return false;
  const finished = await finishedPhases(run, plan);
  if (finished.some(({ record }) => record.id === learner.run?.id || record.digest === model.digest)) return true;
  // A following server may have begun with the base model, and answered this learner from it.
  if (follows && promptedDigest(model) === promptedDigest(plan.model)) return true;
  // Release 7ab7e41 recorded no run, and a state with no weights of its own names only the base model.
  const lastPhase = (learner.usage as Usage | null)?.lineage.phases.at(-1)?.name;
  const isOnBase = !learner.run && model.digest === plan.model.digest;
  return isOnBase && finished.some(({ planned }) => planned.name === lastPhase);
}

/** `root` is the folder of all the learners. */
export function otherStatesOf(states: States, root: string, follows: boolean, opening: Opening): OtherStates {
  return {
    async includes(learner) {
      const { run } = states.current.origin;
      return run !== undefined && isOfRun(learner, new RunFolder(run.root), follows);
    },
    async open(folder, { model, usage, run }) {
      const source = await openSource(folder.root, { phase: LEARNER_START }, opening.job);
      // Other learners may share the state, and stay on it after this one has moved or been deleted.
      return openState(source, { model, usage, ...(run && { run }) }, opening, root);
    },
  };
}
