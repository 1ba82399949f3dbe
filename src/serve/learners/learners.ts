// All of a server's learners. Each is made on first use, read from its folder when needed, and let go when idle.

import { existsSync } from "node:fs";
import { basename, join } from "node:path";
import { isEqual, once } from "es-toolkit";
import pLimit, { type LimitFunction } from "p-limit";
import { promptedDigest } from "../../core/plan.js";
import { LearnerFolder, learnersIn } from "../../store/learners/folder.js";
import type { FeedbackRecord, LearnerRecord } from "../../store/learners/records.js";
import { deletableParts, dropOtherParts, keepParts, type ModelParts } from "../../store/ownership/kept-models.js";
import { FORMAT_VERSION } from "../../store/run/run-folder.js";
import { InputError, messageOf } from "../../support/errors.js";
import { at } from "../../support/lists.js";
import { count, shown } from "../../support/words.js";
import type { Chat, Completion } from "../choice.js";
import { RequestError } from "../errors.js";
import type { ServedFiles } from "../host.js";
import type { Listener } from "../model.js";
import type { Feedback } from "./feedback.js";
import { type Learned, type LearnerContext, ServedLearner } from "./learner.js";
import { ReadWriteLock } from "./lock.js";
import { rebuild } from "./rebuild.js";

/** A name is also a folder's, so it has no separator and doesn't begin with a dot. */
const NAME = /^[A-Za-z0-9_][\w.-]{0,63}$/;

/** A served state that learners begin from. */
export interface StartingState {
  context: LearnerContext;
  origin: Pick<LearnerRecord, "model" | "usage">;
  files: ServedFiles;
}

export interface StoredLearner {
  name: string;
  folder: LearnerFolder;
  record?: LearnerRecord;
  /** Why there is no record. */
  damage?: string;
}

interface RebuildOptions {
  /** One of `states`. By default the one that the learner began from. */
  onto?: StartingState;
  /** Picks the feedback to take back from the whole history. */
  takeBack?: (history: FeedbackRecord[]) => FeedbackRecord[];
}

export function beganFrom(record: LearnerRecord, { origin }: StartingState): boolean {
  return promptedDigest(record.model) === promptedDigest(origin.model);
}

function recordFor(name: string, { context, origin }: StartingState): LearnerRecord {
  const { settings, setup } = context.config;
  return { formatVersion: FORMAT_VERSION, name, settings, setup, ...origin };
}

function checkExists(name: string, { exists }: LearnerFolder): void {
  if (!exists) throw new RequestError(404, "learner_not_found", `There is no learner ${name}.`);
}

/** A learner's place in memory. */
interface Entry {
  folder: LearnerFolder;
  lock: ReadWriteLock;
  /** Requests that hold it or wait for it. */
  busy: number;
  learner?: Promise<ServedLearner> | undefined;
  /** The state that `learner` was opened on. */
  state?: StartingState;
  create: (state: StartingState) => Promise<void>;
  /** Rebuilds take turns, since they write to the same folder. */
  inTurn: LimitFunction;
  /** Stops the rebuilds that have been asked for. */
  deletion: AbortController;
  idle?: NodeJS.Timeout;
}

export class Learners {
  /** The least recently used comes first. */
  private readonly entries = new Map<string, Entry>();
  private lastKept: ModelParts = new Map();

  private constructor(
    private readonly root: string,
    /** New learners begin from the first, and each stored one stays on the one that it began from. */
    public states: StartingState[],
    private total: number,
  ) {}

  static async open(root: string, state: StartingState): Promise<Learners> {
    return new Learners(root, [state], (await learnersIn(root)).length);
  }

  get context(): LearnerContext {
    return at(this.states, 0).context;
  }

  async list(): Promise<StoredLearner[]> {
    const learners: StoredLearner[] = [];
    for (const folder of await learnersIn(this.root)) {
      const read = await folder.readRecord().then(
        (record) => ({ record }),
        (error) => ({ damage: messageOf(error) }),
      );
      learners.push({ name: basename(folder.root), folder, ...read });
    }
    return learners;
  }

  /** Has a learner keep a state's files, so that it outlives the run or export that they are in. */
  private async keepServedState({ root }: LearnerFolder, { origin, files }: StartingState): Promise<ModelParts> {
    const served = await deletableParts(origin.model.digest, files.checkpoint);
    if (served.size > 0) await files.check();
    // On another disk than the run, this makes one copy for all learners and not one for each.
    const linkable = [...this.lastKept].filter(([digest, folder]) => served.has(digest) && existsSync(folder));
    const kept = await keepParts(root, new Map([...served, ...linkable]));
    this.lastKept = kept;
    return kept;
  }

  /** Learners of an earlier release have no links yet, and may not be asked anything before their run is pruned. */
  async keepServedStateForAll(): Promise<void> {
    const state = at(this.states, 0);
    if ((await deletableParts(state.origin.model.digest, state.files.checkpoint)).size === 0) return;
    // A damaged learner is reported when it is asked.
    for (const { folder, record } of await this.list())
      if (record?.model.digest === state.origin.model.digest) await this.keepServedState(folder, state);
  }

  private checkRoom(): void {
    const most = this.context.model.settings.limits.learners;
    if (this.total < most) return;
    const message = `This server keeps ${count(most)} learners at most (limits.learners). Delete one first.`;
    throw new RequestError(429, "too_many_learners", message);
  }

  private creating(name: string, folder: LearnerFolder): Entry["create"] {
    return once(async (state: StartingState) => {
      if (folder.exists) return;
      this.checkRoom();
      this.total++;
      await folder.create(recordFor(name, state)).catch((error) => {
        this.total--;
        if (!(error instanceof InputError)) throw error;
        throw new RequestError(
          409,
          "learner_conflict",
          `${folder.root} holds files that gainchain didn't write. Choose another name.`,
        );
      });
      await this.keepServedState(folder, state);
    });
  }

  /** The state that a learner can go on from. Only its method must fit a state that it is to be rebuilt `onto`. */
  private async stateFor(name: string, folder: LearnerFolder, onto?: StartingState): Promise<StartingState> {
    if (!folder.exists) return at(this.states, 0);
    const record = await folder.readRecord();
    const state = onto ?? this.states.find((state) => beganFrom(record, state)) ?? at(this.states, 0);
    const wanted = recordFor(name, state);
    if (record.name !== name) {
      const message = `The folder of ${name} is that of ${record.name}, as it is a link or this disk ignores case. Use that name.`;
      throw new RequestError(409, "learner_conflict", message);
    }
    const differences: [boolean, string][] = [
      [
        !onto && !beganFrom(record, state),
        `began from another state, of ${record.model.keptFrom ?? record.model.source}`,
      ],
      [record.settings.method !== wanted.settings.method, `learns by ${record.settings.method}`],
      [
        !onto && !isEqual(record.setup, wanted.setup),
        "trains other tensors, as it was made with another rank or other layers",
      ],
    ];
    const [, difference] = differences.find(([differs]) => differs) ?? [];
    if (difference) {
      const command = `gainchain serve ${folder.root} --phase start --learn ${record.settings.method} --learners ${this.root}`;
      const advice = `Use another name or --learners folder, delete it, or serve it with the settings that it was made with: ${command}`;
      throw new RequestError(409, "learner_conflict", `The learner ${name} ${difference}. ${advice}`);
    }
    return state;
  }

  private async read(name: string, entry: Entry): Promise<ServedLearner> {
    const { folder } = entry;
    const state = await this.stateFor(name, folder);
    if (folder.exists) await this.keepServedState(folder, state);
    entry.state = state;
    return ServedLearner.open(folder, recordFor(name, state), state.context);
  }

  private learnerAt(name: string, entry: Entry): Promise<ServedLearner> {
    entry.learner ??= this.read(name, entry).catch((error) => {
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
      inTurn: pLimit(1),
      deletion: new AbortController(),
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

  /** Makes the folder of a learner that has been opened, unless it is there. */
  private async create(name: string, entry: Entry): Promise<void> {
    await entry.create(entry.state ?? at(this.states, 0)).catch(async (error) => {
      // The next request starts from whatever reached the disk.
      entry.create = this.creating(name, entry.folder);
      await this.forget(entry);
      throw error;
    });
  }

  /** A request that is refused makes no learner. */
  answer(name: string, id: string, chat: Chat, listener: Listener): Promise<Completion> {
    return this.withEntry(name, (entry) =>
      entry.lock.read(async () => {
        if (!entry.folder.exists) this.checkRoom();
        const onAccepted = async (): Promise<void> => {
          await this.create(name, entry);
          await listener.onAccepted?.();
        };
        return (await this.learnerAt(name, entry)).answer(id, chat, { ...listener, onAccepted });
      }),
    );
  }

  /** Feedback from a log makes the learner, if it is new. */
  learn(name: string, feedback: Feedback): Promise<Learned> {
    return this.withEntry(name, (entry) =>
      entry.lock.write(async () => {
        if (feedback.messages === undefined) checkExists(name, entry.folder);
        const learner = await this.learnerAt(name, entry);
        return learner
          .learn(feedback, () => this.create(name, entry))
          .catch(async (error) => {
            // Only the disk knows whether a commit that failed had got as far as its line.
            if (!(error instanceof RequestError)) await this.forget(entry);
            throw error;
          });
      }),
    );
  }

  feedbackOf(name: string): Promise<FeedbackRecord[]> {
    return this.withEntry(name, ({ folder, lock }) =>
      lock.read(() => {
        checkExists(name, folder);
        return folder.readFeedback();
      }),
    );
  }

  /**
   * Makes a learner again from its feedback, with this server's settings, and returns the numbers that were taken back.
   * The old one answers and learns until the swap, and stays if this fails.
   */
  rebuild(name: string, { onto, takeBack }: RebuildOptions): Promise<number[]> {
    return this.withEntry(name, (entry) => {
      const { folder, lock } = entry;
      const { signal } = entry.deletion;
      const work = async (): Promise<number[]> => {
        checkExists(name, folder);
        const state = await this.stateFor(name, folder, onto);
        const numbers = takeBack?.(await lock.read(() => folder.readHistory())).map(({ t }) => t) ?? [];
        if (!onto && numbers.length === 0) return [];
        const kept = await this.keepServedState(folder, state);
        const record = recordFor(name, state);
        const beforeSwap = (): Promise<void> => this.forget(entry);
        await rebuild({ folder, lock, record, context: state.context, without: new Set(numbers), signal, beforeSwap });
        if (onto) await dropOtherParts(folder.root, kept);
        return numbers;
      };
      return entry.inTurn(work).catch((error) => {
        throw signal.aborted ? new RequestError(404, "learner_not_found", `The learner ${name} was deleted.`) : error;
      });
    });
  }

  delete(name: string): Promise<void> {
    return this.withEntry(name, (entry) => {
      entry.deletion.abort();
      entry.deletion = new AbortController();
      return entry.inTurn(() =>
        entry.lock.write(async () => {
          checkExists(name, entry.folder);
          await this.forget(entry);
          await entry.folder.erase(this.context.job);
          this.total--;
          entry.create = this.creating(name, entry.folder);
        }),
      );
    });
  }
}
