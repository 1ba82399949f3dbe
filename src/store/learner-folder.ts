// A served learner's folder. A feedback's state is written first and its line last, so a crash leaves both or neither.

import { existsSync } from "node:fs";
import { appendFile, mkdir, readdir, readFile, rmdir, truncate } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { linkOrCopy } from "../engines/checkpoint-files.js";
import { readChecksummed, writeChecksummed } from "../support/checksummed.js";
import { ASIDE_SUFFIX, filesUnder, remove, removeHalfWritten, sync, writeDurably } from "../support/durable.js";
import { InputError, ifMissing } from "../support/errors.js";
import type { Job } from "../support/job.js";
import { jsonLinesText } from "../support/json.js";
import { withLock } from "../support/lock.js";
import { parseJson } from "../support/text-files.js";
import { LEDGER_FOLDER } from "./file-lists.js";
import type { FeedbackRecord, LearnerRecord, ReplyCost } from "./learner-records.js";
import { Ledger } from "./ledger.js";
import { FORMAT_VERSION, ReportFolder } from "./run-folder.js";

/** No user's file has such a name, so no ledger lists them. */
const REPLY_FILE = /^(chatcmpl-|resp_)[0-9a-f]{32}\.json$/;
const SNAPSHOT = "snapshot.json";

/** Less a last line that a crash cut short. */
async function wholeLines(path: string): Promise<string> {
  const text = (await readFile(path, "utf8").catch(ifMissing)) ?? "";
  return text.slice(0, text.lastIndexOf("\n") + 1);
}

async function readLog<Line>(path: string): Promise<Line[]> {
  const lines = (await wholeLines(path)).split("\n").slice(0, -1);
  return lines.map((line, place) => parseJson(line, `${path}, line ${place + 1}`) as Line);
}

export class LearnerFolder {
  readonly root: string;
  readonly record: string;
  readonly report: ReportFolder;
  /** Held by the server of the folder above. */
  readonly serverLock: string;
  private readonly logs: Record<"feedback" | "replies", string>;
  private readonly replies: string;
  private readonly ledger: Ledger;

  constructor(path: string) {
    this.root = resolve(path);
    this.record = join(this.root, "learner.json");
    this.report = new ReportFolder(this.root);
    this.serverLock = serverLockOf(dirname(this.root));
    this.logs = { feedback: join(this.root, "feedback.jsonl"), replies: join(this.root, "replies.jsonl") };
    this.replies = join(this.root, "replies");
    this.ledger = new Ledger(this.root, "learner");
  }

  get exists(): boolean {
    return existsSync(this.record);
  }

  /** After `t` feedbacks. */
  state(t: number): string {
    return join(this.root, "states", String(t));
  }

  async readRecord(): Promise<LearnerRecord> {
    const record = await readChecksummed<LearnerRecord>(this.record);
    if (!record) throw new InputError(`${this.record} is damaged. Restore it from a copy, or delete the learner.`);
    if (record.formatVersion > FORMAT_VERSION)
      throw new InputError(`${this.root} was written by a newer gainchain. Upgrade gainchain.`);
    return record;
  }

  readFeedback(): Promise<FeedbackRecord[]> {
    return readLog(this.logs.feedback);
  }

  readCosts(): Promise<ReplyCost[]> {
    return readLog(this.logs.replies);
  }

  async readSnapshot<Snapshot>(t: number): Promise<Snapshot> {
    const path = join(this.state(t), SNAPSHOT);
    const snapshot = await readChecksummed<Snapshot>(path);
    if (!snapshot)
      throw new InputError(`${path} is missing or damaged. Restore it from a copy, or delete the learner.`);
    return snapshot;
  }

  /** Throws if a user's file is in the way. */
  async create(record: LearnerRecord): Promise<void> {
    await this.ledger.claim(this.record, ...Object.values(this.logs));
    for (const log of Object.values(this.logs)) await writeDurably(log, "");
    await writeChecksummed(this.record, record);
    await sync(dirname(this.root));
  }

  /** Takes away what a crash or a failed call left. `t` is the number of feedbacks. */
  async repair(t: number): Promise<void> {
    for (const log of Object.values(this.logs))
      await truncate(log, Buffer.byteLength(await wholeLines(log))).catch(ifMissing);
    await removeHalfWritten(this.replies);
    await removeHalfWritten(dirname(this.state(t)));
    await this.ledger.remove(this.state(t - 1), this.state(t + 1));
  }

  /** `saveTensors` writes into the state's folder. */
  commit(
    feedback: FeedbackRecord,
    snapshot: object,
    saveTensors: (folder: string) => Promise<void>,
    job: Job,
  ): Promise<void> {
    return this.holding(job, async () => {
      await this.ledger.replaceFolder(this.state(feedback.t), async (aside) => {
        await saveTensors(aside);
        await writeChecksummed(join(aside, SNAPSHOT), snapshot);
      });
      await sync(this.root);
      await appendFile(this.logs.feedback, jsonLinesText([feedback]), { flush: true });
      await this.ledger.remove(this.state(feedback.t - 1));
    });
  }

  /**
   * The latest state, for use outside the server. Its checkpoint is linked to a place of its own, which outlives later
   * feedback. `checkpoint` is undefined where no weight has changed.
   */
  freeze<Snapshot>(job: Job): Promise<{ t: number; snapshot?: Snapshot; checkpoint?: string | undefined }> {
    return this.holding(job, async () => {
      const t = (await this.readFeedback()).length;
      if (t === 0) return { t };
      const [model, frozen] = [join(this.state(t), "model"), join(this.root, "checkpoints", String(t))];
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
    return appendFile(this.logs.replies, jsonLinesText([cost]));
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

  /** Removes all that gainchain wrote. The feedback goes first, so a crash half-way leaves a learner that knows nothing. */
  async erase(job: Job): Promise<void> {
    if (!(await this.ledger.owns(this.record)))
      throw new InputError(`gainchain didn't write ${this.record}, so it stays.`);
    await this.holding(job, async () => {
      await writeDurably(this.logs.feedback, "");
      for (const file of (await readdir(this.replies).catch(ifMissing)) ?? [])
        if (REPLY_FILE.test(file) || file.endsWith(ASIDE_SUFFIX)) await remove(join(this.replies, file));
      await removeHalfWritten(dirname(this.state(0)));
      await this.report.ledger.remove(this.root);
      await this.ledger.remove(...(await this.ledger.files()).filter((file) => file !== this.record), this.record);
    });
    for (const lock of [this.report.lock, this.lock]) await remove(lock);
    // Each stays if it holds a user's file.
    for (const folder of [this.replies, join(this.root, LEDGER_FOLDER), this.root]) await rmdir(folder).catch(() => {});
  }

  private get lock(): string {
    return join(this.root, LEDGER_FOLDER, "learner.lock");
  }

  private holding<Result>(job: Job, work: () => Promise<Result>): Promise<Result> {
    return withLock(this.lock, job, () => {}, work);
  }
}

export function serverLockOf(learners: string): string {
  return join(learners, LEDGER_FOLDER, "server.lock");
}

/** The learners in a folder of them. */
export async function learnersIn(folder: string): Promise<LearnerFolder[]> {
  const names = (await readdir(folder).catch(ifMissing)) ?? [];
  return names
    .sort()
    .map((name) => new LearnerFolder(join(folder, name)))
    .filter(({ exists }) => exists);
}
