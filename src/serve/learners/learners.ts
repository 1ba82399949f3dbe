// All of a server's learners. Each is made on first use, read from its folder when needed, and let go when idle.

import { basename, join } from "node:path";
import { once, partition } from "es-toolkit";
import pLimit, { type LimitFunction } from "p-limit";
import { LearnerFolder, learnersIn } from "../../store/learners/folder.js";
import type { FeedbackRecord, LearnerRecord } from "../../store/learners/records.js";
import { dropOtherParts, type ModelParts } from "../../store/ownership/kept-models.js";
import { InputError, messageOf } from "../../support/errors.js";
import type { Job } from "../../support/job.js";
import { count, shown } from "../../support/words.js";
import type { Completion } from "../choice.js";
import { RequestError } from "../errors.js";
import type { Listener } from "../model.js";
import type { ServedState } from "../states/state.js";
import type { Hold, States } from "../states/states.js";
import type { Feedback } from "./feedback.js";
import { type Learned, type LearnerContext, ServedLearner } from "./learner.js";
import { ReadWriteLock } from "./lock.js";
import { Moves } from "./moves.js";
import { type Rebuild, rebuild } from "./rebuild.js";
import { type OtherStates, recordFor, StartingStates } from "./starting-states.js";

/** A name is also a folder's, so it has no separator and doesn't begin with a dot. */
const NAME = /^[A-Za-z0-9_][\w.-]{0,63}$/;

export interface StoredLearner {
  name: string;
  folder: LearnerFolder;
  record?: LearnerRecord;
  /** Why there is no record. */
  damage?: string;
}

interface TakenBack {
  numbers: number[];
  /** The ids of the replies that held their text. */
  replies: string[];
}

/** A learner in memory, which holds the state that it stands on. */
interface Opened extends Hold {
  learner: ServedLearner;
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
  opened?: Promise<Opened> | undefined;
  create: (state: ServedState) => Promise<void>;
  /** Rebuilds take turns, since they write to the same folder. */
  inTurn: LimitFunction;
  /** Stops the rebuilds that have been asked for. */
  deletion: AbortController;
  idle?: NodeJS.Timeout;
}

export class Learners {
  /** The least recently used comes first. */
  private readonly entries = new Map<string, Entry>();
  private readonly starting: StartingStates;
  private total = 0;
  readonly moves: Moves;

  constructor(
    readonly root: string,
    private readonly states: States,
    others: OtherStates,
    private readonly job: Job,
  ) {
    this.starting = new StartingStates(states, others, job);
    this.moves = new Moves(this, states, job);
  }

  /** Call once there is a current state, and the folder's lock is held. */
  async start(): Promise<void> {
    const { current } = this.states;
    const stored = await this.list();
    this.total = stored.length;
    // Learners of an earlier release have no links yet, and may not be asked anything before their run is pruned.
    for (const { folder, record } of stored)
      if (record?.model.digest === current.origin.model.digest) await this.starting.keepFiles(folder, current);
    this.moves.start();
  }

  get context(): LearnerContext {
    return this.starting.contextOf(this.states.current);
  }

  get count(): number {
    return this.total;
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

  private checkRoom(): void {
    const most = this.context.model.settings.limits.learners;
    if (this.total < most) return;
    const message = `This server keeps ${count(most)} learners at most (limits.learners). Delete one first.`;
    throw new RequestError(429, "too_many_learners", message);
  }

  private creating(name: string, folder: LearnerFolder): Entry["create"] {
    return once(async (state: ServedState) => {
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
      await this.starting.keepFiles(folder, state);
    });
  }

  private async open(name: string, folder: LearnerFolder): Promise<Opened> {
    const hold = await this.starting.hold(name, folder);
    const { state } = hold;
    try {
      if (folder.exists) await this.starting.keepFiles(folder, state);
      const learner = await ServedLearner.open(folder, recordFor(name, state), this.starting.contextOf(state));
      return { ...hold, learner };
    } catch (error) {
      hold.release();
      throw error;
    }
  }

  private opened(name: string, entry: Entry): Promise<Opened> {
    entry.opened ??= this.open(name, entry.folder).catch((error) => {
      entry.opened = undefined;
      throw error;
    });
    return entry.opened;
  }

  /** Runs `work` with the learner's state on the device. Callers must hold one of its locks. */
  private async using<Result>(name: string, entry: Entry, work: (opened: Opened) => Promise<Result>): Promise<Result> {
    const opened = await this.opened(name, entry);
    return this.states.use(opened.state, () => work(opened));
  }

  /** The learner's next request reads it from the disk. */
  private async forget(entry: Entry): Promise<void> {
    const { opened } = entry;
    entry.opened = undefined;
    await opened?.then(({ learner, release }) => learner.leaveEngine().finally(release)).catch(() => {});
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
        if (entry.opened && folder.exists)
          entry.idle = setTimeout(() => this.evict(name, entry), 1000 * idleSeconds).unref();
        else this.evict(name, entry);
      }
      for (const [otherName, other] of this.entries)
        if (this.entries.size > learnersInMemory && other.busy === 0) this.evict(otherName, other);
    }
  }

  /** A learner whose earlier state can't be loaded beside the current one is moved before it is used. */
  private withUsable<Result>(name: string, work: (entry: Entry) => Promise<Result>): Promise<Result> {
    const { states } = this;
    return this.withEntry(name, async (entry) => {
      if (states.holdsOneAtATime) await states.settled();
      const loadsItsState = async (): Promise<boolean> => {
        const { state } = await this.opened(name, entry);
        if (state === states.current) return true;
        if (states.holdsOneAtATime) return false;
        await states.use(state, () => state.model.host.start());
        return true;
      };
      const isUsable = !entry.folder.exists || (await entry.lock.read(loadsItsState).catch(() => false));
      if (!isUsable) await this.moves.moveNow(name);
      return work(entry);
    });
  }

  /** Makes the folder of a learner that has been opened, unless it is there. */
  private async create(name: string, entry: Entry, state: ServedState): Promise<void> {
    await entry.create(state).catch(async (error) => {
      // The next request starts from whatever reached the disk.
      entry.create = this.creating(name, entry.folder);
      await this.forget(entry);
      throw error;
    });
  }

  /** A request that is refused makes no learner. */
  answer(
    name: string,
    listener: Listener,
    reply: (learner: ServedLearner, listener: Listener) => Promise<Completion>,
  ): Promise<Completion> {
    return this.withUsable(name, (entry) =>
      entry.lock.read(async () => {
        if (!entry.folder.exists) this.checkRoom();
        return this.using(name, entry, ({ learner, state }) => {
          const onAccepted = async (stateName: string): Promise<void> => {
            await this.create(name, entry, state);
            await listener.onAccepted?.(stateName);
          };
          return reply(learner, { ...listener, onAccepted });
        });
      }),
    );
  }

  /** Feedback from a log makes the learner, if it is new. */
  learn(name: string, feedback: Feedback): Promise<Learned> {
    return this.withUsable(name, (entry) =>
      entry.lock.write(async () => {
        if (feedback.messages === undefined) checkExists(name, entry.folder);
        return this.using(name, entry, ({ learner, state }) =>
          learner.learn(feedback, () => this.create(name, entry, state)),
        ).catch(async (error) => {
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

  /** Runs `work` after the rebuilds before it. Deleting the learner stops it. */
  private inTurn<Result>(name: string, entry: Entry, work: (signal: AbortSignal) => Promise<Result>): Promise<Result> {
    const { signal } = entry.deletion;
    return entry.inTurn(work, signal).catch((error) => {
      throw signal.aborted ? new RequestError(404, "learner_not_found", `The learner ${name} was deleted.`) : error;
    });
  }

  /**
   * Makes a learner again from its feedback, on `state` and with this server's settings. The old one answers and learns
   * until the swap, and stays if this fails.
   */
  private rebuild(
    name: string,
    entry: Entry,
    state: ServedState,
    options: Pick<Rebuild, "without" | "signal" | "onNearlyDone">,
  ) {
    const { folder, lock } = entry;
    return rebuild({
      ...options,
      folder,
      lock,
      record: recordFor(name, state),
      context: this.starting.contextOf(state),
      onDevice: (work) => this.states.use(state, work),
      beforeSwap: () => this.forget(entry),
    });
  }

  /** `select` picks from the whole history. */
  takeBack(name: string, select: (history: FeedbackRecord[]) => FeedbackRecord[]): Promise<TakenBack> {
    return this.withUsable(name, (entry) =>
      this.inTurn(name, entry, async (signal) => {
        const { folder, lock } = entry;
        checkExists(name, folder);
        const { state, release } = await this.starting.hold(name, folder);
        try {
          const numbers = select(await lock.read(() => folder.readHistory())).map(({ t }) => t);
          if (numbers.length === 0) return { numbers, replies: [] };
          const replies = await this.rebuild(name, entry, state, { without: new Set(numbers), signal });
          return { numbers, replies };
        } finally {
          release();
        }
      }),
    );
  }

  /** Those that are in memory come first, since they keep their earlier state on the device. */
  async findBehind(): Promise<string[]> {
    // A learner's first request may be about to make its folder, on the state before this one.
    for (const [name, { folder }] of [...this.entries]) {
      if (folder.exists) continue;
      await this.withEntry(name, (entry) => entry.lock.write(() => this.forget(entry)));
    }
    const names: string[] = [];
    for (const { name, record } of await this.list())
      if (record && (await this.starting.isBehind(name, record))) names.push(name);
    return partition(names, (name) => this.entries.has(name)).flat();
  }

  move(name: string, stop: AbortSignal): Promise<void> {
    const isBehind = async ({ folder }: Entry): Promise<boolean> => {
      // A damaged learner is reported when it is asked.
      const record = await folder.readRecord().catch(() => undefined);
      return record !== undefined && this.starting.isBehind(name, record);
    };
    const replay = async (entry: Entry, signal: AbortSignal): Promise<void> => {
      const { state, release } = await this.states.holdCurrent();
      try {
        let kept: ModelParts = new Map();
        // No earlier, or a learner whose replay always fails would keep every later checkpoint from being pruned.
        const onNearlyDone = async (): Promise<void> => {
          kept = await this.starting.keepFiles(entry.folder, state);
        };
        await this.rebuild(name, entry, state, { without: new Set(), signal, onNearlyDone });
        await dropOtherParts(entry.folder.root, kept);
      } finally {
        release();
      }
    };
    return this.withEntry(name, (entry) =>
      this.inTurn(name, entry, async (deleted) => {
        // The server may move on during a replay.
        while (await isBehind(entry)) await replay(entry, AbortSignal.any([deleted, stop]));
      }),
    );
  }

  delete(name: string): Promise<void> {
    return this.withEntry(name, (entry) => {
      entry.deletion.abort();
      entry.deletion = new AbortController();
      return entry.inTurn(() =>
        entry.lock.write(async () => {
          checkExists(name, entry.folder);
          await this.forget(entry);
          await entry.folder.erase(this.job);
          this.total--;
          this.moves.behind.delete(name);
          entry.create = this.creating(name, entry.folder);
        }),
      );
    });
  }
}
