// Decodes together all the prompts that are open on one set of weights. Different sets take turns, a step at a time.

import { Readable } from "node:stream";
import { type DecodeRequest, EngineCrashError, OutOfMemoryError, type OutputDelta } from "../engines/contract.js";
import { at } from "../support/lists.js";
import type { Host, ServingEngine, Slot } from "./host.js";

/** A prompt that is being decoded. */
export interface Decoded {
  news: AsyncIterable<OutputDelta>;
  /** Its share of the engine's time so far. */
  readonly seconds: number;
  /** Ends one sample or, by default, all. */
  end(sample?: number): void;
}

interface Open {
  prompt: DecodeRequest;
  news: Readable;
  seconds: number;
  restartsLeft: number;
  isAdmitted: boolean;
  /** The samples that haven't ended. */
  live: Set<number>;
  /** By sample: all that has been passed on, and how much of it the engine has written since it took the prompt in. */
  told: number[][];
  written: number[];
}

class Group {
  readonly open = new Map<number, Open>();
  private readonly drops: [number, number | null][] = [];
  private engine?: ServingEngine;

  constructor(
    private readonly host: Host,
    private readonly slot: Slot | null,
  ) {}

  end(own: Open, sample?: number): void {
    if (!this.open.has(own.prompt.id)) return;
    if (sample === undefined) own.live.clear();
    else own.live.delete(sample);
    if (own.isAdmitted) this.drops.push([own.prompt.id, own.live.size > 0 ? (sample ?? null) : null]);
    this.closeIfDone(own);
  }

  private closeIfDone({ prompt, live, news }: Open): void {
    if (live.size === 0 && this.open.delete(prompt.id)) news.push(null);
  }

  private fail(own: Open, error: unknown): void {
    this.open.delete(own.prompt.id);
    this.drops.push([own.prompt.id, null]);
    own.news.destroy(error as Error);
  }

  /** After a restart a prompt is decoded again from its seed, and only what is new is passed on. */
  private pass(written: OutputDelta): void {
    const [own, { sample, tokens }] = [this.open.get(written.id), written];
    if (!own?.live.has(sample)) return;
    const [told, start] = [at(own.told, sample), at(own.written, sample)];
    const known = told.slice(start, start + tokens.length);
    own.written[sample] = start + tokens.length;
    if (known.some((token, place) => token !== tokens[place])) {
      this.fail(own, new EngineCrashError("The kernel was restarted, and couldn't take this reply up again."));
      return;
    }
    const fresh = { tokens: tokens.slice(known.length), logprobs: written.logprobs.slice(known.length) };
    told.push(...fresh.tokens);
    if (fresh.tokens.length > 0) own.news.push({ ...written, ...fresh });
    if (written.hasEnded) own.live.delete(sample);
    this.closeIfDone(own);
  }

  private startOver(): void {
    for (const own of this.open.values()) [own.isAdmitted, own.written] = [false, own.written.map(() => 0)];
  }

  private async step(engine: ServingEngine): Promise<void> {
    // Another group's call may be the one that found the kernel dead.
    if (engine !== this.engine) this.startOver();
    this.engine = engine;
    const members = [...this.open.values()];
    const admitted = members.filter(({ isAdmitted }) => !isAdmitted);
    for (const own of admitted) own.isAdmitted = true;
    const startedAt = performance.now();
    const news = await engine.serving
      .decode(
        admitted.map(({ prompt }) => prompt),
        this.drops.splice(0),
      )
      .catch(async (error) => {
        if (error instanceof OutOfMemoryError) await engine.reduceMemory();
        throw error;
      });
    for (const own of members) own.seconds += (performance.now() - startedAt) / 1000 / members.length;
    for (const written of news) this.pass(written);
  }

  async run(whenDone: () => void): Promise<void> {
    while (this.open.size > 0 || this.drops.length > 0) {
      try {
        const step = (engine: ServingEngine): Promise<void> => this.step(engine);
        await (this.open.size > 0
          ? this.host.run(this.slot, step)
          : this.host.tidy(this.slot, step, () => this.drops.splice(0)));
      } catch (error) {
        const mayPass = error instanceof EngineCrashError || error instanceof OutOfMemoryError;
        for (const own of this.open.values()) if (!mayPass || own.restartsLeft-- === 0) this.fail(own, error);
        // The failed call has ended all that the engine had open.
        this.drops.length = 0;
        this.startOver();
      }
    }
    whenDone();
  }
}

export class Decoder {
  private readonly groups = new Map<Slot | null, Group>();
  private prompts = 0;

  constructor(
    private readonly host: Host,
    private readonly restarts: number,
  ) {}

  decode(slot: Slot | null, prompt: Omit<DecodeRequest, "id">): Decoded {
    const samples = Array.from({ length: prompt.decoding.samples }, (_, sample) => sample);
    const own: Open = {
      prompt: { ...prompt, id: this.prompts++ },
      news: new Readable({ objectMode: true, read() {} }),
      seconds: 0,
      restartsLeft: this.restarts,
      isAdmitted: false,
      live: new Set(samples),
      told: samples.map(() => []),
      written: samples.map(() => 0),
    };
    const running = this.groups.get(slot);
    const group = running ?? new Group(this.host, slot);
    group.open.set(own.prompt.id, own);
    if (!running) {
      this.groups.set(slot, group);
      void group.run(() => this.groups.delete(slot));
    }
    return {
      news: own.news,
      get seconds() {
        return own.seconds;
      },
      end: (sample) => group.end(own, sample),
    };
  }
}
