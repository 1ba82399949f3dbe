// What follows from a phase being accepted: RUN/latest moves, the user's command runs, and the result says so.

import { intersection, union, without } from "es-toolkit";
import { isTrained } from "../core/plan.js";
import { acceptedFolder, checkpointOwner, pointLatest } from "../store/run/deployed/latest.js";
import { type Pending, readPending, writePending } from "../store/run/deployed/pending.js";
import { untilRollback } from "../store/run/deployed/rollback.js";
import { type FinishedPhase, finishedPhases, isAccepted, namesOf } from "../store/run/records.js";
import { TIMEOUT_ADVICE } from "../support/limits.js";
import { runProgram } from "../support/process/program.js";
import { briefly } from "../support/words.js";
import type { Context } from "./context.js";
import type { WholeCheckpoints } from "./whole-checkpoints.js";

/** What is new since the last command that ran the chain to its end. */
export interface RunOutcome {
  /** `refused` if there are new phases, and none of them was accepted. */
  outcome: "accepted" | "refused" | "nothing-new";
  /** The new phases, by name. */
  accepted: string[];
  refused: string[];
  /** Why `onAccept` failed, each time that it did. */
  onAcceptFailures: string[];
}

export function outcomeOf(phases: Omit<RunOutcome, "outcome">): RunOutcome {
  if (phases.accepted.length > 0) return { outcome: "accepted", ...phases };
  return { outcome: phases.refused.length > 0 ? "refused" : "nothing-new", ...phases };
}

const idsOf = (phases: FinishedPhase[]): string[] => phases.map(({ record }) => record.id);

export class Acceptances {
  /** The phases that the chain has passed so far. */
  readonly chain: FinishedPhase[] = [];
  /** By the training's id. */
  private readonly failures = new Map<string, string>();

  private constructor(
    private readonly context: Context,
    private readonly command: string | undefined,
    private readonly finishedAtStart: number,
    private pending: Pending,
  ) {}

  static async open(context: Context, command: string | undefined): Promise<Acceptances> {
    const { folder, plan } = context;
    const ids = plan.phases.filter(isTrained).map(({ training }) => training.id);
    const { length: finished } = await finishedPhases(folder, plan);
    const stored = await readPending(folder);
    const unreported = union(intersection(stored.unreported, ids), ids.slice(finished));
    const unannounced = union(intersection(stored.unannounced, ids), command ? unreported : []);
    await writePending(folder, { unreported, unannounced });
    return new Acceptances(context, command, finished, { unreported, unannounced });
  }

  /** A resumed chain passes its finished phases again, and nothing may go back to those. */
  private get hasCaughtUp(): boolean {
    return this.chain.length >= this.finishedAtStart;
  }

  /** The accepted phases for which the command hasn't yet succeeded. */
  private get due(): FinishedPhase[] {
    return this.chain.filter((phase) => isAccepted(phase) && this.pending.unannounced.includes(phase.record.id));
  }

  /** Call before earlier checkpoints are pruned. */
  async add(phase: FinishedPhase, wholes: WholeCheckpoints): Promise<void> {
    const { folder, plan } = this.context;
    this.chain.push(phase);
    if (!this.hasCaughtUp) return;
    const owner = checkpointOwner(this.chain);
    // A state that nothing will read before the next replaces it isn't worth holding up the chain for.
    const willBeRead = this.command || phase.planned === plan.phases.at(-1);
    if (owner && willBeRead) await wholes.written(folder.training(owner.planned.name));
    await pointLatest(folder, this.chain, this.context.job);
  }

  /** Runs the command for each phase that it is due for, in order. */
  async announce(): Promise<void> {
    const { command } = this;
    if (!command || !this.hasCaughtUp) return;
    // The command would deploy over the state that the user went back to. It stays due.
    if ((await untilRollback(this.context.folder, this.chain)).length < this.chain.length) return;
    for (const phase of this.due.filter(({ record }) => !this.failures.has(record.id))) {
      const upToPhase = this.chain.slice(0, this.chain.indexOf(phase) + 1);
      const failure = await this.runCommand(command, phase.planned.name, upToPhase);
      if (failure) {
        this.failures.set(phase.record.id, failure);
        this.context.job.emit({ type: "warning", message: failure });
      } else {
        // An earlier one that failed isn't tried again, since that would deploy an older state over this one.
        await this.store({ unannounced: without(this.pending.unannounced, ...idsOf(upToPhase)) });
      }
    }
  }

  /** Call last, when nothing else can fail. */
  async finish(): Promise<RunOutcome> {
    await this.announce();
    if (!this.command && this.due.length > 0) {
      const message = `The command of an earlier --on-accept is still due for ${briefly(namesOf(this.due))}. Give it again to run it.`;
      this.context.job.emit({ type: "warning", message });
    }
    const added = this.chain.filter(({ record }) => this.pending.unreported.includes(record.id));
    await this.store({ unreported: [], unannounced: idsOf(this.due) });
    return outcomeOf({
      accepted: namesOf(added.filter(isAccepted)),
      refused: namesOf(added.filter((phase) => !isAccepted(phase))),
      onAcceptFailures: [...this.failures.values()],
    });
  }

  private async store(change: Partial<Pending>): Promise<void> {
    this.pending = { ...this.pending, ...change };
    await writePending(this.context.folder, this.pending);
  }

  /** Returns why it failed, if it did. Names and paths go in the environment, so the shell never parses them. */
  private async runCommand(command: string, name: string, chain: FinishedPhase[]): Promise<string | undefined> {
    const { folder, job } = this.context;
    const show = (line: string): void => {
      if (line) job.emit({ type: "info", message: line });
    };
    show(`Running the --on-accept command for ${name}`);
    const { failed, hang, exitCode, signal, spawnError, output } = await runProgram("/bin/sh", ["-c", command], {
      signal: job.signal,
      wait: "userCode",
      env: { GAINCHAIN_RUN: folder.root, GAINCHAIN_PHASE: name, GAINCHAIN_MODEL: acceptedFolder(folder, chain) },
      onLine: show,
    });
    if (!failed) return undefined;
    const ending = exitCode === undefined ? (signal ?? spawnError) : `status ${exitCode}`;
    const cause = hang ? `${hang} ${TIMEOUT_ADVICE}` : `It ended with ${ending}.`;
    const lastLine = output && ` Its last line: ${output.split("\n").at(-1)}`;
    return `The --on-accept command failed for ${name}, which stays accepted. ${cause}${lastLine}`;
  }
}
