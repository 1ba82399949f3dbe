// A served learner's folder. A feedback's state is written first and its line last, so a crash leaves both or neither.

import { existsSync } from "node:fs";
import { mkdir, readdir, rmdir, stat, truncate } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import { keyBy, range } from "es-toolkit";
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
import { appendRecord, type Log, readLog } from "../logs.js";
import { LEDGER_FOLDER } from "../ownership/file-lists.js";
import { Ledger } from "../ownership/ledger.js";
import { FORMAT_VERSION, Folder, ReportFolder } from "../run/run-folder.js";
import type { FeedbackRecord, LearnerRecord, ReplyCost } from "./records.js";

/** No user's file has such a name, so no ledger lists them. */
const REPLY_FILE = /^(chatcmpl-|resp_)[0-9a-f]{32}\.json$/;
const SNAPSHOT = "snapshot.json";
const RESTORE_ADVICE = "Restore it from a copy, or delete the learner.";

/** What a snapshot holds besides the learner's state. Snapshots of release 7ab7e41 have neither field. */
interface Committed {
  /** The log line that commits the state, from which a torn line is restored. */
  feedback?: FeedbackRecord;
  /** The hashes of the state's other files. */
  sha256?: FileHashes;
}

/** A placeholder for a feedback that was learned, but whose log line is lost. */
function lostFeedback(t: number): FeedbackRecord {
  return { t, time: "", id: "", key: "", prompt: "", question: "", output: "", steps: [] };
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

  /** The folder of the state after `t` feedbacks. */
  state(t: number): string {
    return this.path("states", String(t));
  }

  async readRecord(): Promise<LearnerRecord> {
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
    return wasCommitted ? [lostFeedback(latest)] : [];
  }

  private async readHistory(): Promise<Log<FeedbackRecord> & { restored: FeedbackRecord[] }> {
    const log = await readLog<FeedbackRecord>(this.logs.feedback, "t");
    const restored = await this.tornFeedback(log.records.at(-1)?.t ?? 0, log.endsTorn);
    const records = [...log.records, ...restored];
    const byNumber = keyBy(records, ({ t }) => t);
    const history = range(1, 1 + (records.at(-1)?.t ?? 0)).map((t) => byNumber[t] ?? lostFeedback(t));
    return { ...log, records: history, restored };
  }

  /** One record for each feedback that the latest state has learned. */
  async readFeedback(): Promise<FeedbackRecord[]> {
    return (await this.readHistory()).records;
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
      const { records, restored, wholeLines, endsTorn } = await this.readHistory();
      if (restored.length > 0) await writeDurably(this.logs.feedback, wholeLines + jsonLinesText(restored));
      else if (endsTorn) await truncate(this.logs.feedback, Buffer.byteLength(wholeLines));
      const t = records.length;
      await removeHalfWritten(this.replies);
      await removeHalfWritten(dirname(this.state(t)));
      await this.ledger.remove(this.state(t - 1), this.state(t + 1));
      return records;
    });
  }

  /** `saveTensors` writes into the state's folder. */
  commit(
    feedback: FeedbackRecord,
    snapshot: object,
    saveTensors: (folder: string) => Promise<void>,
    job: Job,
  ): Promise<void> {
    return this.locked(job, async () => {
      await this.ledger.replaceFolder(this.state(feedback.t), async (aside) => {
        await saveTensors(aside);
        await writeChecksummed(join(aside, SNAPSHOT), { ...snapshot, feedback, sha256: await hashFiles(aside, job) });
      });
      await sync(this.root);
      const { size } = await stat(this.logs.feedback);
      await appendRecord(this.logs.feedback, feedback, { flush: true }).catch(async (error) => {
        // The caller is told that it failed, so the torn line mustn't be restored.
        await truncate(this.logs.feedback, size);
        throw error;
      });
      await this.ledger.remove(this.state(feedback.t - 1));
    });
  }

  /**
   * The latest state, for use outside the server. Its checkpoint is hard-linked into checkpoints/, where it outlives
   * later feedback. `checkpoint` is undefined where no weight has changed.
   */
  freeze<Snapshot>(job: Job): Promise<{ t: number; snapshot?: Snapshot; checkpoint?: string | undefined }> {
    return this.locked(job, async () => {
      const latest = (await this.readFeedback()).at(-1);
      if (!latest) return { t: 0 };
      const { t } = latest;
      await this.checkState(latest, job);
      const model = join(this.state(t), "model");
      const frozen = this.path("checkpoints", String(t));
      if (existsSync(model) && !existsSync(frozen)) {
        await this.ledger.replaceFolder(frozen, async (aside) => {
          for (const file of await filesUnder(model)) {
            await mkdir(dirname(join(aside, file)), { recursive: true });
            await linkOrCopy(join(model, file), join(aside, file));
          }
        });
      }
      return { t, snapshot: await this.readSnapshot<Snapshot>(t), checkpoint: existsSync(model) ? frozen : undefined };
    });
  }

  addCost(cost: ReplyCost): Promise<void> {
    return appendRecord(this.logs.replies, cost);
  }

  keepReply(id: string, reply: object): Promise<void> {
    return writeChecksummed(join(this.replies, `${id}.json`), reply);
  }

  async readReply<Reply>(id: string): Promise<Reply | undefined> {
    return REPLY_FILE.test(`${id}.json`) ? readChecksummed<Reply>(join(this.replies, `${id}.json`)) : undefined;
  }

  async dropReply(id: string): Promise<void> {
    if (REPLY_FILE.test(`${id}.json`)) await remove(join(this.replies, `${id}.json`));
  }

  /** Removes all that gainchain wrote. The feedback goes first, so a crash half-way leaves an untaught learner. */
  async erase(job: Job): Promise<void> {
    if (!(await this.ledger.owns(this.record)))
      throw new InputError(`gainchain didn't write ${this.record}, so it stays.`);
    await this.locked(job, async () => {
      await writeDurably(this.logs.feedback, "");
      for (const file of await namesIn(this.replies))
        if (REPLY_FILE.test(file) || file.endsWith(ASIDE_SUFFIX)) await remove(join(this.replies, file));
      await removeHalfWritten(dirname(this.state(0)));
      await this.report.ledger.remove(this.root);
      await remove(keptFolder(this.root));
      await this.ledger.remove(...(await this.ledger.files()).filter((file) => file !== this.record), this.record);
    });
    for (const lock of [this.report.lock, this.lock]) await remove(lock);
    // `rmdir` leaves a folder that holds a user's file.
    for (const folder of [this.replies, this.path(LEDGER_FOLDER), this.root]) await rmdir(folder).catch(() => {});
  }

  private locked<Result>(job: Job, work: () => Promise<Result>): Promise<Result> {
    return withLock(this.lock, job, () => {}, work);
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
