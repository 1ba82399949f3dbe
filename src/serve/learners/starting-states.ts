// Which state a learner stands on, and whether it may go on there or move to the current one.

import { existsSync } from "node:fs";
import { dirname } from "node:path";
import { isEqual } from "es-toolkit";
import { promptedDigest } from "../../core/plan.js";
import type { LearnerFolder } from "../../store/learners/folder.js";
import type { LearnerRecord } from "../../store/learners/records.js";
import { deletableParts, keepParts, type ModelParts } from "../../store/ownership/kept-models.js";
import { FORMAT_VERSION } from "../../store/run/run-folder.js";
import type { Job } from "../../support/job.js";
import { RequestError } from "../errors.js";
import { keyOf, type ServedState } from "../states/state.js";
import type { Hold, States } from "../states/states.js";
import type { ServedLearnerConfig } from "./config.js";
import type { LearnerContext } from "./learner.js";

/** The other states of the run that is served, if a run is. */
export interface OtherStates {
  includes(record: LearnerRecord): Promise<boolean>;
  /** From the files that the learner keeps, since the run may have pruned them. */
  open(folder: LearnerFolder, record: LearnerRecord): Promise<ServedState>;
}

function configOf({ config }: ServedState): ServedLearnerConfig {
  if (!config) throw new Error("This state was opened with no method to learn by.");
  return config;
}

export function recordFor(name: string, state: ServedState): LearnerRecord {
  const { settings, setup } = configOf(state);
  return { formatVersion: FORMAT_VERSION, name, settings, setup, ...state.origin };
}

function checkFits(name: string, { root }: LearnerFolder, record: LearnerRecord, state: ServedState): void {
  const wanted = recordFor(name, state);
  if (record.name !== name) {
    const message = `The folder of ${name} is that of ${record.name}, as it is a link or this disk ignores case. Use that name.`;
    throw new RequestError(409, "learner_conflict", message);
  }
  const differences: [boolean, string][] = [
    [
      promptedDigest(record.model) !== promptedDigest(wanted.model),
      `began from another state, of ${record.model.keptFrom ?? record.model.source}`,
    ],
    [record.settings.method !== wanted.settings.method, `learns by ${record.settings.method}`],
    [!isEqual(record.setup, wanted.setup), "trains other tensors, as it was made with another rank or other layers"],
  ];
  const [, difference] = differences.find(([differs]) => differs) ?? [];
  if (!difference) return;
  const command = `gainchain serve ${root} --phase start --learn ${record.settings.method} --learners ${dirname(root)}`;
  const advice = `Use another name or --learners folder, delete it, or serve it with the settings that it was made with: ${command}`;
  throw new RequestError(409, "learner_conflict", `The learner ${name} ${difference}. ${advice}`);
}

export class StartingStates {
  private lastKept: ModelParts = new Map();

  constructor(
    private readonly states: States,
    private readonly others: OtherStates,
    private readonly job: Job,
  ) {}

  contextOf(state: ServedState): LearnerContext {
    const { model, files, key } = state;
    return { model, config: configOf(state), folder: files.checkpoint.folder, stateKey: key, job: this.job };
  }

  /** Whether the learner is on another state of the run, and can be replayed on the current one. */
  async isBehind(name: string, record: LearnerRecord): Promise<boolean> {
    const { current } = this.states;
    const fits = record.name === name && record.settings.method === configOf(current).settings.method;
    return fits && keyOf(record) !== current.key && this.others.includes(record);
  }

  /** The state that the learner can go on from. */
  async hold(name: string, folder: LearnerFolder): Promise<Hold> {
    const { states } = this;
    if (!folder.exists) return states.holdCurrent();
    const record = await folder.readRecord();
    const { current } = states;
    const isBehind = await this.isBehind(name, record);
    // The answer was about a state that the server has left meanwhile.
    if (states.current !== current) return this.hold(name, folder);
    const hold = await (isBehind ? states.hold(record, () => this.others.open(folder, record)) : states.holdCurrent());
    try {
      checkFits(name, folder, record, hold.state);
      return hold;
    } catch (error) {
      hold.release();
      throw error;
    }
  }

  /** Has a learner keep a state's files, so that it outlives the run or export that they are in. */
  async keepFiles({ root }: LearnerFolder, { origin, files }: ServedState): Promise<ModelParts> {
    const served = await deletableParts(origin.model.digest, files.checkpoint);
    if (served.size > 0) await files.check();
    // On another disk than the run, this makes one copy for all learners and not one for each.
    const linkable = [...this.lastKept].filter(([digest, folder]) => served.has(digest) && existsSync(folder));
    const kept = await keepParts(root, new Map([...served, ...linkable]));
    this.lastKept = kept;
    return kept;
  }
}
