// Makes each finished phase's whole checkpoint while the chain goes on. Nothing in the chain waits for one.

import { hasWeights, type PlannedPhase, trainingsOf } from "../core/plan.js";
import { EngineCrashError, type WholeRequest, type WholeWritten } from "../engines/contract.js";
import { loadingOf } from "../hub/bases.js";
import { leaveWhole } from "../store/run/deployed/latest.js";
import { diskToTrain, freeBytes, roomForWhole } from "../store/run/disk.js";
import type { PhaseRecord } from "../store/run/records.js";
import type { TrainingFolder } from "../store/run/run-folder.js";
import {
  findWhole,
  hasExactState,
  isEvictable,
  removeWhole,
  type WholeRecord,
  writeWhole,
} from "../store/run/whole-checkpoint.js";
import { codeOf } from "../support/errors.js";
import type { FileHashes } from "../support/files/hash.js";
import { type Job, throwIfStopped } from "../support/job.js";
import { LIMITS } from "../support/limits.js";
import { listed } from "../support/words.js";
import type { Context } from "./context.js";
import type { TrainingWork } from "./train.js";

type Work = Pick<TrainingWork, "label" | "training" | "folder">;

function roundingText({ distance }: WholeRecord): string {
  return distance ? `Rounding put its changed weights ${(100 * distance).toPrecision(2)}% from the exact state's.` : "";
}

export class WholeCheckpoints {
  /** The whole checkpoints on disk, oldest first. */
  private present: (Work & { sha256: FileHashes })[] = [];
  private readonly writing = new Map<string, { cancel: AbortController; ended: Promise<void> }>();
  /** The labels of those that the disk has no room for, by folder. */
  private readonly withoutRoom = new Map<string, string>();
  /** Not worth writing, unless a later phase is refused and so leaves one in place. */
  private readonly toBePruned = new Map<string, { work: Work; digest: string }>();
  private queue = Promise.resolve();
  private failure?: unknown;

  constructor(
    private readonly context: Context,
    /** The room that these phases need is left free, until each has been added. */
    private readonly unfinished: Set<PlannedPhase>,
  ) {}

  /** Whether any is written in the background. */
  get isWriting(): boolean {
    return this.writing.size + this.toBePruned.size > 0;
  }

  /** Evicts the oldest checkpoints until `bytes` are free beyond what training needs. Says whether they are. */
  async makeRoom(bytes = 0): Promise<boolean> {
    const { folder, recipe } = this.context;
    const needed = bytes + diskToTrain([...this.unfinished], recipe);
    while ((await freeBytes(folder)) < needed) if (!(await this.evictOldest())) return false;
    return true;
  }

  private async evictOldest(): Promise<boolean> {
    for (let oldest = this.present.shift(); oldest; oldest = this.present.shift()) {
      if (!(await isEvictable(oldest.folder))) continue;
      const message = `Deleting ${oldest.folder.model} to make room. Its exact state stays.`;
      this.context.job.emit({ type: "info", message });
      await this.remove(oldest.folder);
      this.withoutRoom.set(oldest.folder.root, oldest.label);
      return true;
    }
    return false;
  }

  private async remove(files: TrainingFolder): Promise<void> {
    await leaveWhole(this.context.folder, files, this.context.job);
    await removeWhole(files);
  }

  private async writeInSubprocess(request: WholeRequest, job: Job, restarts: number): Promise<WholeWritten> {
    const { writeWholeAside } = await import("../engines/torch/export.js");
    return writeWholeAside(request, job, this.context.folder.kernelLog).catch((error) => {
      if (!(error instanceof EngineCrashError) || restarts === 0) throw error;
      return this.writeInSubprocess(request, job, restarts - 1);
    });
  }

  private async make(work: Work, digest: string, inBackground: boolean, job: Job): Promise<void> {
    const { label, training, folder } = work;
    const { session, plan, recipe } = this.context;
    throwIfStopped(job);
    const existing = await findWhole(folder, digest, job);
    if (existing && !existing.damage) return void this.present.push({ ...work, sha256: existing.sha256 });
    if (existing) job.emit({ type: "warning", message: `${existing.damage}. Writing it again from the exact state.` });
    await this.remove(folder);

    const fill = async (aside: string): Promise<WholeWritten> => {
      const { base = "" } = await loadingOf(folder.exact, job, plan.model);
      const request = { state: folder.exact, base, folder: aside };
      const byEngine = async () => (await session.started()).writeWhole?.(request, job);
      const result = inBackground ? undefined : await session.supervise(`writing ${folder.model}`, byEngine);
      return result ?? this.writeInSubprocess(request, job, recipe.engine.restarts);
    };
    while (await this.makeRoom(roomForWhole(training))) {
      try {
        const record = await writeWhole(folder, digest, this.present.at(-1), fill, job);
        this.present.push({ ...work, sha256: record.sha256 });
        return job.emit({ type: "info", message: `Wrote ${folder.model}. ${roundingText(record)}`.trim() });
      } catch (error) {
        // A quota doesn't show in the free space.
        if (!["ENOSPC", "EDQUOT"].includes(codeOf(error) ?? "")) throw error;
        if (!(await this.evictOldest())) break;
      }
    }
    this.withoutRoom.set(folder.root, label);
  }

  private enqueue(work: Work, digest: string): void {
    const { job } = this.context;
    const cancel = new AbortController();
    const signal = AbortSignal.any([job.signal, cancel.signal]);
    this.queue = this.queue
      .then(() => this.make(work, digest, true, { ...job, signal }))
      .catch((error) => {
        if (!signal.aborted) this.failure ??= error;
      });
    this.writing.set(work.folder.root, { cancel, ended: this.queue });
  }

  /** Returns at once, unless the checkpoint is so small that another process would take longer to start. */
  async add(phase: PlannedPhase, work: Work, record: PhaseRecord): Promise<void> {
    const { plan, recipe, job } = this.context;
    if (work.training === trainingsOf(phase).at(-1)?.training) this.unfinished.delete(phase);
    const { digest } = record;
    if (!digest || record.pruned || !hasExactState(record)) return;
    // Another engine reads the whole checkpoint in the state's place, so the chain has to wait for it.
    if (work.training.estimate.checkpointBytes < LIMITS.backgroundWriteBytes || recipe.engine.kind !== "torch") {
      await this.queue;
      return this.make(work, digest, false, job);
    }
    const { keep } = recipe.checkpoints;
    const later = plan.phases.slice(plan.phases.indexOf(phase) + 1).filter(hasWeights);
    if (keep === "all" || later.length < keep) this.enqueue(work, digest);
    else this.toBePruned.set(work.folder.root, { work, digest });
  }

  /** Waits for this folder's checkpoint, even if it would have been pruned unwritten. */
  async written({ root }: TrainingFolder): Promise<void> {
    const skipped = this.toBePruned.get(root);
    this.toBePruned.delete(root);
    if (skipped) this.enqueue(skipped.work, skipped.digest);
    await this.writing.get(root)?.ended;
  }

  /** Call before the folder is pruned. */
  async forget({ root }: TrainingFolder): Promise<void> {
    const writing = this.writing.get(root);
    writing?.cancel.abort();
    await writing?.ended;
    this.present = this.present.filter(({ folder }) => folder.root !== root);
    this.withoutRoom.delete(root);
    this.toBePruned.delete(root);
  }

  /** Waits until all are written. */
  async finish(): Promise<void> {
    const { job } = this.context;
    for (const { work, digest } of this.toBePruned.values()) this.enqueue(work, digest);
    await this.queue;
    if (this.writing.size > 0) throwIfStopped(job);
    if (this.failure) throw this.failure;
    if (this.withoutRoom.size === 0) return;
    const message =
      `The disk has no room for the whole checkpoint of ${listed([...this.withoutRoom.values()])}. Nothing is lost: ` +
      'resuming with more room writes it, and so does "gainchain export --format merged".';
    job.emit({ type: "warning", message });
  }

  async close(): Promise<void> {
    for (const { cancel } of this.writing.values()) cancel.abort();
    await this.queue;
  }
}
