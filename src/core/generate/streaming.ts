// Streamed generation. All requests on one set of weights share a batch, and different sets take turns, a step each.

import { Readable } from "node:stream";
import { range } from "es-toolkit";
import {
  type DecodeRequest,
  EngineCrashError,
  OutOfMemoryError,
  type OutputDelta,
  type Sampler,
} from "../../engines/contract.js";
import { at } from "../../support/lists.js";

type StreamingSampler = Sampler & Required<Pick<Sampler, "serving">>;

/** Shares an engine between slots, which are sets of trained tensors. */
export interface SlotRunner<Slot> {
  /** Runs `work` in its turn, with the slot's tensors in place. */
  run(slot: Slot, work: (engine: StreamingSampler) => Promise<void>): Promise<void>;
  /** The same, but false if the slot has left the engine. */
  runIfResident(slot: Slot, work: (engine: StreamingSampler) => Promise<void>): Promise<boolean>;
}

export interface GenerationStream {
  deltas: AsyncIterable<OutputDelta>;
  /** The request's share of the engine's time so far. */
  readonly seconds: number;
  /** Ends one sample or, by default, all. */
  end(sample?: number): void;
}

interface OpenRequest {
  prompt: DecodeRequest;
  deltas: Readable;
  seconds: number;
  restartsLeft: number;
  isAdmitted: boolean;
  /** The samples that haven't ended. */
  live: Set<number>;
  /** By sample: the tokens that the caller has had. */
  sent: number[][];
  /** By sample: how many tokens the engine has decoded since it last admitted the request. */
  decoded: number[];
}

/** The open requests of one slot. */
class Batch<Slot> {
  readonly open = new Map<number, OpenRequest>();
  private readonly drops: [id: number, sample: number | null][] = [];
  private engine?: StreamingSampler;

  constructor(
    private readonly runner: SlotRunner<Slot>,
    private readonly slot: Slot,
  ) {}

  end(request: OpenRequest, sample?: number): void {
    const { prompt, live, isAdmitted } = request;
    if (!this.open.has(prompt.id)) return;
    if (sample === undefined) live.clear();
    else live.delete(sample);
    if (isAdmitted) this.drops.push([prompt.id, live.size > 0 ? (sample ?? null) : null]);
    this.closeIfDone(request);
  }

  private closeIfDone({ prompt, live, deltas }: OpenRequest): void {
    if (live.size === 0 && this.open.delete(prompt.id)) deltas.push(null);
  }

  private fail({ prompt, deltas }: OpenRequest, error: unknown): void {
    this.open.delete(prompt.id);
    this.drops.push([prompt.id, null]);
    deltas.destroy(error as Error);
  }

  /** After a restart a prompt is decoded again from its seed, and only the new tokens are sent. */
  private send(delta: OutputDelta): void {
    const { sample, tokens } = delta;
    const request = this.open.get(delta.id);
    if (!request?.live.has(sample)) return;
    const sent = at(request.sent, sample);
    const start = at(request.decoded, sample);
    const repeated = sent.slice(start, start + tokens.length);
    request.decoded[sample] = start + tokens.length;
    if (repeated.some((token, place) => token !== tokens[place])) {
      this.fail(request, new EngineCrashError("The kernel was restarted, and couldn't take this reply up again."));
      return;
    }
    const fresh = { tokens: tokens.slice(repeated.length), logprobs: delta.logprobs.slice(repeated.length) };
    sent.push(...fresh.tokens);
    if (fresh.tokens.length > 0) request.deltas.push({ ...delta, ...fresh });
    if (delta.hasEnded) request.live.delete(sample);
    this.closeIfDone(request);
  }

  private readmitAll(): void {
    for (const request of this.open.values()) {
      request.isAdmitted = false;
      request.decoded.fill(0);
    }
  }

  private readonly step = async (engine: StreamingSampler): Promise<void> => {
    // Another batch's call may be the one that found the kernel dead.
    if (engine !== this.engine) this.readmitAll();
    this.engine = engine;
    const requests = [...this.open.values()];
    const prompts = requests.filter(({ isAdmitted }) => !isAdmitted).map(({ prompt }) => prompt);
    for (const request of requests) request.isAdmitted = true;
    const startedAt = performance.now();
    const deltas = await engine.serving.decode(prompts, this.drops.splice(0)).catch(async (error) => {
      if (error instanceof OutOfMemoryError) await engine.reduceMemory();
      throw error;
    });
    for (const request of requests) request.seconds += (performance.now() - startedAt) / 1000 / requests.length;
    for (const delta of deltas) this.send(delta);
  };

  async run(whenDone: () => void): Promise<void> {
    while (this.open.size > 0 || this.drops.length > 0) {
      try {
        if (this.open.size > 0) await this.runner.run(this.slot, this.step);
        else if (!(await this.runner.runIfResident(this.slot, this.step))) this.drops.length = 0;
      } catch (error) {
        const mayPass = error instanceof EngineCrashError || error instanceof OutOfMemoryError;
        for (const request of this.open.values())
          if (!mayPass || request.restartsLeft-- === 0) this.fail(request, error);
        // The failed call has ended all that the engine had open.
        this.drops.length = 0;
        this.readmitAll();
      }
    }
    whenDone();
  }
}

export class StreamingGenerator<Slot> {
  private readonly batches = new Map<Slot, Batch<Slot>>();
  private nextId = 0;

  constructor(
    private readonly runner: SlotRunner<Slot>,
    /** How often a request is taken up again after a crash, or when memory runs out. */
    private readonly restarts: number,
  ) {}

  generate(slot: Slot, prompt: Omit<DecodeRequest, "id">): GenerationStream {
    const samples = range(prompt.decoding.samples);
    const request: OpenRequest = {
      prompt: { ...prompt, id: this.nextId++ },
      deltas: new Readable({ objectMode: true, read() {} }),
      seconds: 0,
      restartsLeft: this.restarts,
      isAdmitted: false,
      live: new Set(samples),
      sent: samples.map(() => []),
      decoded: samples.map(() => 0),
    };
    const running = this.batches.get(slot);
    const batch = running ?? new Batch(this.runner, slot);
    batch.open.set(request.prompt.id, request);
    if (!running) {
      this.batches.set(slot, batch);
      void batch.run(() => this.batches.delete(slot));
    }
    return {
      deltas: request.deltas,
      get seconds() {
        return request.seconds;
      },
      end: (sample) => batch.end(request, sample),
    };
  }
}
