// A served learner's folder. A feedback's state is written first and its line last, so a crash leaves both or neither.
// A rebuilt learner is written beside it, and counts once its swap.json is there. Whoever finds that file ends the swap.

import { existsSync } from "node:fs";
import { mkdir, readdir, readFile, rmdir, stat, truncate } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import { difference, keyBy, range } from "es-toolkit";
import { linkOrCopy } from "../../engines/checkpoint/files.js";
import { keptFolder } from "../../hub/bases.js";
import { InputError } from "../../support/errors.js";
import { readChecksummed, writeChecksummed } from "../../support/files/checksummed.js";
import {
  ASIDE_SUFFIX,
  filesUnder,
  namesIn,
  remove,
  removeHalfWritten,
  sync,
  writeDurably,
} from "../../support/files/durable.js";
import { type FileHashes, findDamage, hashFiles } from "../../support/files/hash.js";
import { withLock } from "../../support/files/lock.js";
import type { Job } from "../../support/job.js";
import { jsonLinesText } from "../../support/json.js";
import { at } from "../../support/lists.js";
import { appendRecord, type Log, readLog } from "../logs.js";
import { LEDGER_FOLDER } from "../ownership/file-lists.js";
import { Ledger } from "../ownership/ledger.js";
import { holdingReport } from "../report-files.js";
import { FORMAT_VERSION, Folder, ReportFolder } from "../run/run-folder.js";
import { blankFeedback, type FeedbackRecord, isStanding, type LearnerRecord, type ReplyCost } from "./records.js";

/** Begins the id of a reply that came from a log. */
export const LOGGED_PREFIX = "logged_";
/** No user's file has such a name, so no ledger lists them. */
const REPLY_FILE = /^(chatcmpl-|resp_|logged_)[0-9a-f]{32}\.json$/;
const SNAPSHOT = "snapshot.json";
const RESTORE_ADVICE = "Restore it from a copy, or delete the learner.";

/** What a snapshot holds besides the learner's state. Snapshots of release 7ab7e41 have neither field. */
interface Committed {
  /** The log line that commits the state, from which a torn line is restored. */
  feedback?: FeedbackRecord;
  /** The hashes of the state's other files. */
  sha256?: FileHashes;
}

/** What goes with the old learner, when a rebuilt one takes its place. */
interface Swap {
  /** Their ids. One that the rebuilt learner has feedback on stays. */
  replies: string[];
  /** The first number whose checkpoint is no longer the learner's. */
  firstStale: number;
}

async function linkFiles(from: string, to: string): Promise<void> {
  for (const file of await filesUnder(from)) {
    await mkdir(dirname(join(to, file)), { recursive: true });
    await linkOrCopy(join(from, file), join(to, file));
  }
}

export class LearnerFolder extends Folder {
  readonly record = this.path("learner.json");
  readonly report = new ReportFolder(this.root);
  /** Held by the server that serves the parent folder. */
  readonly serverLock = serverLockOf(dirname(this.root));
  private readonly logs = { feedback: this.path("feedback.jsonl"), replies: this.path("replies.jsonl") };
  private readonly replies = this.path("replies");
  private readonly ledger = new Ledger(this.root, "learner");
  private readonly lock = this.path(LEDGER_FOLDER, "learner.lock");
  private readonly rebuilt = this.path(LEDGER_FOLDER, "rebuilt");
  private readonly swap = join(this.rebuilt, "swap.json");

  constructor(path: string) {
    super(resolve(path));
  }

  get exists(): boolean {
    return existsSync(this.record);
  }

  /** False if the folder is a link, or is spelt otherwise on a disk that ignores case. */
  private async isNamedAsOnDisk(): Promise<boolean> {
    const entries = await readdir(dirname(this.root), { withFileTypes: true }).catch(() => []);
    return entries.some((entry) => entry.name === basename(this.root) && entry.isDirectory());
  }

  /** The folder of the state after feedback number `t`. */
  state(t: number): string {
    return this.path("states", String(t));
  }

  async readRecord(): Promise<LearnerRecord> {
    await this.awaitSwap();
    const record = await readChecksummed<LearnerRecord>(this.record);
    if (!record) throw new InputError(`${this.record} is damaged. ${RESTORE_ADVICE}`);
    if (record.formatVersion > FORMAT_VERSION)
      throw new InputError(`${this.root} was written by a newer gainchain. Upgrade gainchain.`);
    // A folder that was copied or renamed is a learner of that name.
    return (await this.isNamedAsOnDisk()) ? { ...record, name: basename(this.root) } : record;
  }

  /** The feedback that made a state later than `t`, if that state was committed and only its line is torn. */
  private async tornFeedback(t: number, endsTorn: boolean): Promise<FeedbackRecord[]> {
    const states = await namesIn(dirname(this.state(t)));
    const latest = Math.max(t, ...states.map(Number).filter(Number.isInteger));
    const snapshot = latest > t && (await readChecksummed<Committed>(join(this.state(latest), SNAPSHOT)));
    if (!snapshot) return [];
    // A state is removed only once the next has been committed.
    const wasCommitted = t > 0 ? !existsSync(join(this.state(t), SNAPSHOT)) : latest > 1 && endsTorn;
    if (snapshot.feedback?.t === latest)
      return (endsTorn && latest === t + 1) || wasCommitted ? [snapshot.feedback] : [];
    return wasCommitted ? [blankFeedback(latest)] : [];
  }

  private async readFeedbackLog(): Promise<Log<FeedbackRecord> & { restored: FeedbackRecord[] }> {
    const log = await readLog<FeedbackRecord>(this.logs.feedback, "t");
    const restored = await this.tornFeedback(log.records.at(-1)?.t ?? 0, log.endsTorn);
    const records = [...log.records, ...restored];
    const byNumber = keyBy(records, ({ t }) => t);
    // A feedback whose line is lost was learned all the same.
    const history = range(1, 1 + (records.at(-1)?.t ?? 0)).map((t) => byNumber[t] ?? blankFeedback(t));
    return { ...log, records: history, restored };
  }

  /** One record for each number that has been used, from 1 on. */
  async readHistory(): Promise<FeedbackRecord[]> {
    await this.awaitSwap();
    return (await this.readFeedbackLog()).records;
  }

  /** The feedback that hasn't been taken back. */
  async readFeedback(): Promise<FeedbackRecord[]> {
    return (await this.readHistory()).filter(isStanding);
  }

  async readCosts(): Promise<ReplyCost[]> {
    return (await readLog<ReplyCost>(this.logs.replies, "id")).records;
  }

  async readSnapshot<Snapshot>(t: number): Promise<Snapshot> {
    const path = join(this.state(t), SNAPSHOT);
    const snapshot = await readChecksummed<Snapshot>(path);
    if (!snapshot) throw new InputError(`${path} is missing or damaged. ${RESTORE_ADVICE}`);
    return snapshot;
  }

  /** Throws if a user's file is in the way. */
  async create(record: LearnerRecord): Promise<void> {
    await this.ledger.claim(this.record, ...Object.values(this.logs));
    for (const log of Object.values(this.logs)) await writeDurably(log, "");
    await writeChecksummed(this.record, record);
    await sync(dirname(this.root));
  }

  /** Throws unless the state on disk is the one that this feedback made. */
  async checkState({ t, key }: FeedbackRecord, job: Job): Promise<void> {
    const { feedback, sha256 = {} } = await this.readSnapshot<Committed>(t);
    const isOther = feedback && key && feedback.key !== key;
    const damage = isOther ? `${this.state(t)} is of other feedback` : await findDamage(this.state(t), sha256, job);
    if (damage) throw new InputError(`${damage}. ${RESTORE_ADVICE}`);
  }

  /** Completes or rolls back what a crash or a failed call left, and returns the committed feedback. */
  repair(job: Job): Promise<FeedbackRecord[]> {
    return this.locked(job, async () => {
      const { records, restored, wholeLines, endsTorn } = await this.readFeedbackLog();
      if (restored.length > 0) await writeDurably(this.logs.feedback, wholeLines + jsonLinesText(restored));
      else if (endsTorn) await truncate(this.logs.feedback, Buffer.byteLength(wholeLines));
      const t = records.length;
      await removeHalfWritten(this.replies);
      // A logged reply is written before its feedback, which may then have failed.
      const logged = (await this.replyIds()).filter((id) => id.startsWith(LOGGED_PREFIX));
      await this.dropUntaught(logged, records);
      await removeHalfWritten(dirname(this.state(t)));
      await this.ledger.remove(this.state(t - 1), this.state(t + 1));
      return records;
    });
  }

  /** `saveTensors` writes into the state's folder. Only a rebuild, which a crash discards, may commit several lines. */
  commit(
    lines: FeedbackRecord[],
    snapshot: object,
    saveTensors: (folder: string) => Promise<void>,
    job: Job,
  ): Promise<void> {
    const feedback = at(lines, lines.length - 1);
    return this.locked(job, async () => {
      await this.ledger.replaceFolder(this.state(feedback.t), async (aside) => {
        await saveTensors(aside);
        await writeChecksummed(join(aside, SNAPSHOT), { ...snapshot, feedback, sha256: await hashFiles(aside, job) });
      });
      await sync(this.root);
      const { size } = await stat(this.logs.feedback);
      for (const line of lines.slice(0, -1)) await appendRecord(this.logs.feedback, line);
      await appendRecord(this.logs.feedback, feedback, { flush: true }).catch(async (error) => {
        // The caller is told that it failed, so the torn line mustn't be restored.
        await truncate(this.logs.feedback, size);
        throw error;
      });
      await this.ledger.remove(this.state(feedback.t - lines.length));
    });
  }

  /** An untaught learner, which can take this one's place. */
  async beginRebuild(record: LearnerRecord, job: Job): Promise<LearnerFolder> {
    await this.checkOwned();
    await this.endRebuild(job);
    const rebuilt = new LearnerFolder(this.rebuilt);
    await rebuilt.create(record);
    return rebuilt;
  }

  /** The rebuilt learner must have a line for each of this one's. */
  async swapInRebuilt(swap: Swap, job: Job): Promise<void> {
    await sync(dirname(this.rebuilt));
    // A report that is being written has read the old learner.
    await holdingReport(this.report, job, () =>
      this.locked(job, async () => {
        await writeChecksummed(this.swap, swap);
        await this.finishSwap();
      }),
    );
  }

  /** Removes a rebuilt learner that wasn't swapped in. */
  endRebuild(job: Job): Promise<void> {
    return this.locked(job, () => remove(this.rebuilt));
  }

  /** Can be run again after a crash at any point, since the rebuilt learner's files are only read until the end. */
  private async finishSwap(): Promise<void> {
    if (!existsSync(this.swap)) return;
    const swap = await readChecksummed<Swap>(this.swap);
    if (!swap) throw new InputError(`${this.swap} is damaged. ${RESTORE_ADVICE}`);
    const rebuilt = new LearnerFolder(this.rebuilt);
    const states = this.path("states");
    const checkpoints = this.path("checkpoints");
    for (const folder of [this.root, states, checkpoints, this.replies, this.report.charts])
      await removeHalfWritten(folder);

    const stale = (await namesIn(checkpoints)).filter((t) => Number(t) >= swap.firstStale);
    await this.ledger.remove(states, ...stale.map((t) => join(checkpoints, t)));
    await this.report.ledger.remove(this.root);
    const history = await rebuilt.readHistory();
    await this.dropUntaught(swap.replies, history);

    const t = history.length;
    if (t > 0) await this.ledger.replaceFolder(this.state(t), (aside) => linkFiles(rebuilt.state(t), aside));
    await writeDurably(this.logs.feedback, await readFile(rebuilt.logs.feedback));
    await writeDurably(this.record, await readFile(rebuilt.record));
    for (const folder of [checkpoints, this.replies].filter(existsSync)) await sync(folder);

    // If this file came back after a power cut, the swap would undo later feedback.
    await remove(this.swap);
    await sync(this.rebuilt);
    await remove(this.rebuilt);
  }

  private async awaitSwap(): Promise<void> {
    if (existsSync(this.swap)) await this.locked({ signal: new AbortController().signal }, async () => {});
  }

  /**
   * The latest state, for use outside the server. Its checkpoint is hard-linked into checkpoints/, where it outlives
   * later feedback. `checkpoint` is undefined where no weight has changed.
   */
  freeze<Snapshot>(job: Job): Promise<{ t: number; snapshot?: Snapshot; checkpoint?: string | undefined }> {
    return this.locked(job, async () => {
      const latest = (await this.readHistory()).at(-1);
      if (!latest) return { t: 0 };
      const { t } = latest;
      await this.checkState(latest, job);
      const model = join(this.state(t), "model");
      const frozen = this.path("checkpoints", String(t));
      if (existsSync(model) && !existsSync(frozen))
        await this.ledger.replaceFolder(frozen, (aside) => linkFiles(model, aside));
      return { t, snapshot: await this.readSnapshot<Snapshot>(t), checkpoint: existsSync(model) ? frozen : undefined };
    });
  }

  addCost(cost: ReplyCost): Promise<void> {
    return appendRecord(this.logs.replies, cost);
  }

  keepReply(id: string, reply: object): Promise<void> {
    return writeChecksummed(join(this.replies, `${id}.json`), reply);
  }

  /** Of every reply that is on disk. */
  async replyIds(): Promise<string[]> {
    return (await namesIn(this.replies)).filter((file) => REPLY_FILE.test(file)).map((file) => basename(file, ".json"));
  }

  async readReply<Reply>(id: string): Promise<Reply | undefined> {
    return REPLY_FILE.test(`${id}.json`) ? readChecksummed<Reply>(join(this.replies, `${id}.json`)) : undefined;
  }

  /** A reply with feedback is part of a lesson, which may have to be learned again, so it stays. */
  async dropUntaught(ids: string[], history: FeedbackRecord[]): Promise<void> {
    const taught = history.map(({ id }) => id);
    for (const file of difference(ids, taught).map((id) => `${id}.json`))
      if (REPLY_FILE.test(file)) await remove(join(this.replies, file));
  }

  private async checkOwned(): Promise<void> {
    if (!(await this.ledger.owns(this.record)))
      throw new InputError(`gainchain didn't write ${this.record}, so it stays.`);
  }

  /** Removes all that gainchain wrote. The feedback goes first, so a crash half-way leaves an untaught learner. */
  async erase(job: Job): Promise<void> {
    await this.checkOwned();
    await this.locked(job, async () => {
      await writeDurably(this.logs.feedback, "");
      for (const file of await namesIn(this.replies))
        if (REPLY_FILE.test(file) || file.endsWith(ASIDE_SUFFIX)) await remove(join(this.replies, file));
      await removeHalfWritten(dirname(this.state(0)));
      await this.report.ledger.remove(this.root);
      await remove(keptFolder(this.root));
      await remove(this.rebuilt);
      await this.ledger.remove(...(await this.ledger.files()).filter((file) => file !== this.record), this.record);
    });
    for (const lock of [this.report.lock, this.lock]) await remove(lock);
    // `rmdir` leaves a folder that holds a user's file.
    for (const folder of [this.replies, this.path(LEDGER_FOLDER), this.root]) await rmdir(folder).catch(() => {});
  }

  private locked<Result>(job: Pick<Job, "signal">, work: () => Promise<Result>): Promise<Result> {
    const afterSwap = (): Promise<Result> => this.finishSwap().then(work);
    return withLock(this.lock, job, () => {}, afterSwap);
  }
}

export function serverLockOf(learners: string): string {
  return join(learners, LEDGER_FOLDER, "server.lock");
}

/** The learners in a folder of them. */
export async function learnersIn(folder: string): Promise<LearnerFolder[]> {
  const learners = (await namesIn(folder)).sort().map((name) => new LearnerFolder(join(folder, name)));
  return learners.filter(({ exists }) => exists);
}
