// All of a server's learners. Each is made on first use, read from its folder when needed, and let go when idle.

import { existsSync } from "node:fs";
import { join } from "node:path";
import { isEqual, once } from "es-toolkit";
import { promptedDigest } from "../../core/plan.js";
import { LearnerFolder, learnersIn } from "../../store/learners/folder.js";
import type { FeedbackRecord, LearnerRecord } from "../../store/learners/records.js";
import { deletableParts, keepParts, type ModelParts } from "../../store/ownership/kept-models.js";
import { FORMAT_VERSION } from "../../store/run/run-folder.js";
import { InputError } from "../../support/errors.js";
import { count, shown } from "../../support/words.js";
import type { Chat, Completion } from "../choice.js";
import { RequestError } from "../errors.js";
import type { ServedFiles } from "../host.js";
import type { Listener } from "../model.js";
import type { Feedback } from "./feedback.js";
import { type LearnerContext, ServedLearner } from "./learner.js";

/** A name is also a folder's, so it has no separator and doesn't begin with a dot. */
const NAME = /^[A-Za-z0-9_][\w.-]{0,63}$/;

/** A learner answers many requests at once, but learns alone. Requests are served in the order that they came. */
class ReadWriteLock {
  private readonly readers = new Set<Promise<unknown>>();
  private lastWrite: Promise<unknown> = Promise.resolve();

  read<Result>(work: () => Promise<Result>): Promise<Result> {
    const result = this.lastWrite.then(work);
    const ended: Promise<unknown> = result.catch(() => {}).then(() => this.readers.delete(ended));
    this.readers.add(ended);
    return result;
  }

  write<Result>(work: () => Promise<Result>): Promise<Result> {
    const result = Promise.all([this.lastWrite, ...this.readers]).then(work);
    this.lastWrite = result.catch(() => {});
    return result;
  }
}

/** A learner's place in memory. */
interface Entry {
  folder: LearnerFolder;
  lock: ReadWriteLock;
  /** Requests that hold it or wait for it. */
  busy: number;
  learner?: Promise<ServedLearner> | undefined;
  create: () => Promise<void>;
  idle?: NodeJS.Timeout;
}

export class Learners {
  /** The least recently used comes first. */
  private readonly entries = new Map<string, Entry>();
  private lastKept: ModelParts = new Map();

  private constructor(
    private readonly root: string,
    readonly context: LearnerContext,
    private readonly origin: Pick<LearnerRecord, "model" | "usage">,
    private readonly files: ServedFiles,
    private total: number,
  ) {}

  static async open(
    root: string,
    context: LearnerContext,
    origin: Pick<LearnerRecord, "model" | "usage">,
    files: ServedFiles,
  ): Promise<Learners> {
    return new Learners(root, context, origin, files, (await learnersIn(root)).length);
  }

  private recordFor(name: string): LearnerRecord {
    const { settings, setup } = this.context.config;
    return { formatVersion: FORMAT_VERSION, name, settings, setup, ...this.origin };
  }

  /** Has a learner keep the served state's files, so that it outlives the run or export that they are in. */
  private async keepServedState({ root }: LearnerFolder): Promise<void> {
    const served = await deletableParts(this.origin.model.digest, this.files.checkpoint);
    if (served.size > 0) await this.files.check();
    // On another disk than the run, this makes one copy for all learners and not one for each.
    const linkable = [...this.lastKept].filter(([, folder]) => existsSync(folder));
    this.lastKept = await keepParts(root, new Map([...served, ...linkable]));
  }

  /** Learners of an earlier release have no links yet, and may not be asked anything before their run is pruned. */
  async keepServedStateForAll(): Promise<void> {
    if ((await deletableParts(this.origin.model.digest, this.files.checkpoint)).size === 0) return;
    for (const folder of await learnersIn(this.root)) {
      // A damaged learner is reported when it is asked.
      const record = await folder.readRecord().catch(() => undefined);
      if (record?.model.digest === this.origin.model.digest) await this.keepServedState(folder);
    }
  }

  private checkRoom(): void {
    const most = this.context.model.settings.limits.learners;
    if (this.total < most) return;
    const message = `This server keeps ${count(most)} learners at most (limits.learners). Delete one first.`;
    throw new RequestError(429, "too_many_learners", message);
  }

  private creating(name: string, folder: LearnerFolder): Entry["create"] {
    return once(async () => {
      if (folder.exists) return;
      this.checkRoom();
      this.total++;
      await folder.create(this.recordFor(name)).catch((error) => {
        this.total--;
        if (!(error instanceof InputError)) throw error;
        throw new RequestError(
          409,
          "learner_conflict",
          `${folder.root} holds files that gainchain didn't write. Choose another name.`,
        );
      });
      await this.keepServedState(folder);
    });
  }

  private async read(name: string, folder: LearnerFolder): Promise<ServedLearner> {
    const wanted = this.recordFor(name);
    const record = folder.exists ? await folder.readRecord() : wanted;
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
    if (difference) {
      const command = `gainchain serve ${folder.root} --phase start --learn ${record.settings.method} --learners ${this.root}`;
      const advice = `Use another name or --learners folder, delete it, or serve it with the settings that it was made with: ${command}`;
      throw new RequestError(409, "learner_conflict", `The learner ${name} ${difference}. ${advice}`);
    }
    if (folder.exists) await this.keepServedState(folder);
    return ServedLearner.open(folder, wanted, this.context);
  }

  private learnerAt(name: string, entry: Entry): Promise<ServedLearner> {
    entry.learner ??= this.read(name, entry.folder).catch((error) => {
      entry.learner = undefined;
      throw error;
    });
    return entry.learner;
  }

  /** The learner's next request reads it from the disk. */
  private async forget(entry: Entry): Promise<void> {
    const { learner } = entry;
    entry.learner = undefined;
    await learner?.then((loaded) => loaded.leaveEngine()).catch(() => {});
  }

  private evict(name: string, entry: Entry): void {
    clearTimeout(entry.idle);
    this.entries.delete(name);
    void this.forget(entry);
  }

  private async withEntry<Result>(name: string, work: (entry: Entry) => Promise<Result>): Promise<Result> {
    if (!NAME.test(name)) {
      const rule = 'A name has up to 64 letters, digits, "_", "-" and ".", and begins with neither of the last two.';
      throw new RequestError(400, "invalid_learner", `${shown(name)} can't name a learner. ${rule}`);
    }
    const folder = new LearnerFolder(join(this.root, name));
    const entry = this.entries.get(name) ?? {
      folder,
      lock: new ReadWriteLock(),
      busy: 0,
      create: this.creating(name, folder),
    };
    this.entries.delete(name);
    this.entries.set(name, entry);
    clearTimeout(entry.idle);
    entry.busy++;
    try {
      return await work(entry);
    } finally {
      const { idleSeconds, learnersInMemory } = this.context.model.settings.limits;
      if (--entry.busy === 0) {
        if (entry.learner && folder.exists)
          entry.idle = setTimeout(() => this.evict(name, entry), 1000 * idleSeconds).unref();
        else this.evict(name, entry);
      }
      for (const [otherName, other] of this.entries)
        if (this.entries.size > learnersInMemory && other.busy === 0) this.evict(otherName, other);
    }
  }

  /** Runs `work` under the write lock of a learner that must exist. */
  private writing<Result>(name: string, work: (entry: Entry) => Promise<Result>): Promise<Result> {
    return this.withEntry(name, (entry) =>
      entry.lock.write(() => {
        if (entry.folder.exists) return work(entry);
        throw new RequestError(404, "learner_not_found", `There is no learner ${name}.`);
      }),
    );
  }

  /** A request that is refused makes no learner. */
  answer(name: string, id: string, chat: Chat, listener: Listener): Promise<Completion> {
    return this.withEntry(name, (entry) =>
      entry.lock.read(async () => {
        if (!entry.folder.exists) this.checkRoom();
        const onAccepted = async (): Promise<void> => {
          await entry.create().catch(async (error) => {
            // The next request starts from whatever reached the disk.
            entry.create = this.creating(name, entry.folder);
            await this.forget(entry);
            throw error;
          });
          await listener.onAccepted?.();
        };
        return (await this.learnerAt(name, entry)).answer(id, chat, { ...listener, onAccepted });
      }),
    );
  }

  learn(name: string, feedback: Feedback): Promise<{ record: FeedbackRecord; isRepeat: boolean }> {
    return this.writing(name, async (entry) =>
      (await this.learnerAt(name, entry)).learn(feedback).catch(async (error) => {
        // Only the disk knows whether a commit that failed had got as far as its line.
        if (!(error instanceof RequestError)) await this.forget(entry);
        throw error;
      }),
    );
  }

  delete(name: string): Promise<void> {
    return this.writing(name, async (entry) => {
      await this.forget(entry);
      await entry.folder.erase(this.context.job);
      this.total--;
      entry.create = this.creating(name, entry.folder);
    });
  }
}
