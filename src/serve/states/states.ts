// The states that a server has open: the current one, and earlier ones for as long as a learner is still on them.

import { type EngineInfo, OutOfMemoryError } from "../../engines/contract.js";
import { StoppedError } from "../../support/errors.js";
import type { Job } from "../../support/job.js";
import { Device } from "./device.js";
import { keyOf, type Origin, type ServedState } from "./state.js";

/** Keeps a state open until it is released. */
export interface Hold {
  state: ServedState;
  release(): void;
}

interface Shared {
  state: Promise<ServedState>;
  holds: number;
}

export class States {
  private readonly device = new Device();
  private readonly shared = new Map<string, Shared>();
  /** Every state that is open. One that nobody holds stays here until its last request has ended. */
  private readonly opened = new Set<ServedState>();
  private served?: Hold;
  private loading?: Promise<unknown> | undefined;
  private isReloading = false;
  private isShutDown = false;

  constructor(
    /** The user's limit on the states in the device's memory. */
    private readonly mostLoaded: number | undefined,
    private readonly job: Job,
  ) {}

  get current(): ServedState {
    if (!this.served) throw new Error("No state is served yet.");
    return this.served.state;
  }

  /** How many have a running kernel. */
  get loaded(): number {
    return [...this.opened].filter(({ model }) => model.host.isLoaded).length;
  }

  get holdsOneAtATime(): boolean {
    return this.device.places === 1;
  }

  /** `open` is called unless that state is open already. It loads nothing. */
  async hold(origin: Origin, open: () => Promise<ServedState>): Promise<Hold> {
    const key = keyOf(origin);
    const shared = this.shared.get(key) ?? { state: this.opening(open), holds: 0 };
    this.shared.set(key, shared);
    shared.holds++;
    const state = await shared.state.catch((error) => {
      if (this.shared.get(key) === shared) this.shared.delete(key);
      throw error;
    });
    const release = (): void => {
      if (--shared.holds > 0) return;
      this.shared.delete(key);
      // Its requests may take long to end. If it fails to close, shutting down tries again.
      this.device
        .evict(state.model.host)
        .then(() => this.close(state))
        .catch(() => {});
    };
    return { state, release };
  }

  holdCurrent(): Promise<Hold> {
    const { current } = this;
    return this.hold(current.origin, async () => current);
  }

  /** Runs `work` with a held state on the device. */
  async use<Result>(state: ServedState, work: () => Promise<Result>): Promise<Result> {
    while (this.wouldDisturbLoading(state)) await this.loading;
    return this.device.use(state.model.host, work);
  }

  /** The same with whichever state is current when the device is free for it. */
  async useCurrent<Result>(work: (state: ServedState) => Promise<Result>): Promise<Result> {
    while (this.wouldDisturbLoading(this.current)) await this.loading;
    const { current } = this;
    return this.device.use(current.model.host, () => work(current));
  }

  /** Waits for a move that is under way. */
  async settled(): Promise<void> {
    while (this.loading) await this.loading;
  }

  /** Loads a state and makes it the current one. If that fails, the one before stays, and `next` is released. */
  async moveTo(next: Hold): Promise<EngineInfo> {
    const previous = this.served;
    const move = this.load(next.state).then((info) => {
      this.served = next;
      this.device.favourite = next.state.model.host;
      return info;
    });
    this.loading = Promise.allSettled([move]).then(() => (this.loading = undefined));
    try {
      const info = await move;
      previous?.release();
      return info;
    } catch (error) {
      next.release();
      if (previous) this.reload();
      throw error;
    }
  }

  /** Starts the current state's kernel if it has none, so that no request has to. A request reports any failure. */
  reload(): void {
    if (this.isReloading) return;
    this.isReloading = true;
    const start = this.useCurrent(({ model }) => model.host.start());
    void Promise.allSettled([start]).then(() => (this.isReloading = false));
  }

  async shutDown(): Promise<void> {
    this.isShutDown = true;
    await Promise.allSettled([...this.shared.values()].map(({ state }) => state));
    await Promise.all([...this.opened].map((state) => this.close(state)));
  }

  private async opening(open: () => Promise<ServedState>): Promise<ServedState> {
    if (this.isShutDown) throw new StoppedError();
    const state = await open();
    this.opened.add(state);
    return state;
  }

  private async close(state: ServedState): Promise<void> {
    await state.model.host.shutDown();
    await state.close();
    this.opened.delete(state);
  }

  private wouldDisturbLoading({ model }: ServedState): boolean {
    return this.loading !== undefined && !this.device.holds(model.host);
  }

  private async load({ model: { host }, leavesRoom }: ServedState): Promise<EngineInfo> {
    const { device } = this;
    const start = (): Promise<EngineInfo> => device.use(host, () => host.start());
    device.places = this.mostLoaded ?? (leavesRoom ? 2 : 1);
    try {
      return await start();
    } catch (error) {
      if (!(error instanceof OutOfMemoryError) || !this.served || this.holdsOneAtATime) throw error;
      const message = "The device has no room for two states, so requests wait while one takes the other's place.";
      this.job.emit({ type: "warning", message });
      device.places = 1;
      await device.evict(host);
      return start();
    }
  }
}
