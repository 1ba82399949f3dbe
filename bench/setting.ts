// What every measurement of one benchmark run shares: a model with random weights, a row, and the peer.
import { ExecaError } from "execa";
import { Display } from "../src/cli/display.js";
import { type ModelConfig, readModelConfig } from "../src/engines/checkpoint/model-config.js";
import type { Engine, EngineInfo } from "../src/engines/contract.js";
import { type OpenEngine, openEngine } from "../src/engines/open.js";
import { type EngineSettings, engineSettings } from "../src/engines/settings.js";
import { ensurePython } from "../src/engines/torch/python.js";
import type { Job } from "../src/support/job.js";
import type { GpuUse } from "./gpu-use.js";
import { findPeer, type Peer, type PeerChoice, type PeerFigures, runScript } from "./peer.js";
import { type OtherType, randomModel, randomRow, retyped, SHAPES, type Shape } from "./random-model.js";

/** How far a peer's gradient norm may be from ours. */
export const TOLERANCE = { float32: 1e-3, bfloat16: 0.05 };

/** How far the peak may be from `plan`'s. On a CPU it is the whole process's, with the allocator's slack. */
export const memoryTolerance = (device: string): number => (device === "cuda" ? 0.1 : 0.15);

export interface Measurement extends Partial<GpuUse> {
  /** Names a row of the table in gpu-targets.ts, whatever the size at which it was measured. */
  id?: string;
  /** The others with its id are compared with it. */
  isBaseline?: boolean;
  work: string;
  who: string;
  seconds: number;
  /** Of the first round, which compiles. */
  firstSeconds?: number | undefined;
  tokens: number;
  /** The most that replies could have had. */
  askedTokens?: number;
  peakBytes?: number;
  /** Arithmetic that the work needs, with nothing recomputed. */
  operations?: number;
  gradNorm?: number;
  predictedBytes?: number;
  diskBytes?: number;
  /** A peer's time over gainchain's, in each turn that they took. */
  ratios?: number[];
  /** Share of the training's time spent outside the engine's calls. */
  outsideEngine?: number;
  /** Its speed over that of the same work on an idle machine. */
  speedKept?: number;
  /** What it printed, with the second at which each line came. */
  log?: string[];
}

export interface Setting {
  shape: Shape;
  scratch: string;
  folder: string;
  model: ModelConfig;
  row: Int32Array;
  /** Timed ones, besides a first that warms up. */
  rounds: number;
  engine: EngineSettings;
  info: Pick<EngineInfo, "device" | "precision"> & Partial<EngineInfo>;
  openEngine: OpenEngine;
  /** Operations a second in a plain matrix product. */
  rate: number;
  peerName: Peer["name"] | undefined;
  peerPython: string | undefined;
  /** Undefined if it fails, as when it runs out of memory. */
  peer: (job: object, env?: Record<string, string>, inTurn?: () => Promise<void>) => Promise<PeerFigures | undefined>;
}

export const display = new Display();
export const job: Job = { emit: (event) => display.show(event), signal: new AbortController().signal };

/** Each measurement has a kernel of its own, so that its peak memory is its own. */
export async function withEngine<Result>(
  settings: EngineSettings,
  work: (engine: Engine) => Promise<Result>,
): Promise<Result> {
  const engine = await openEngine(settings, job);
  return work(engine).finally(() => engine.close());
}

/** Passes on each measurement as it comes, from one kernel that has loaded the setting's model. */
export async function* withLoadedModel(
  setting: Setting,
  work: (engine: Engine) => AsyncGenerator<Measurement>,
): AsyncGenerator<Measurement> {
  const engine = await setting.openEngine(setting.engine, job);
  try {
    await engine.load(setting.folder);
    yield* work(engine);
  } finally {
    await engine.close();
  }
}

/** A length that is meant for Qwen3-8B's rows, shortened as much as this setting's row is. */
export function scaled({ row }: Setting, tokens: number): number {
  return Math.max(2, Math.round((tokens * row.length) / SHAPES["qwen3-8b"].tokens));
}

export interface SetUpOptions {
  shape?: string | undefined;
  tokens?: number | undefined;
  rounds: number;
  engine: object;
  /** Where this is known, no kernel is started to find it out. */
  info?: Setting["info"];
  peer: PeerChoice;
  /** Where random models are kept for later runs. By default they go with the scratch folder. */
  models?: string;
}

export async function setUp(scratch: string, options: SetUpOptions): Promise<Setting> {
  const engine = engineSettings.parse(options.engine);
  const info = options.info ?? (await withEngine(engine, async (opened) => opened.info));
  const { device, precision } = info;
  const shape = (options.shape ?? (device === "cuda" ? "qwen3-8b" : "smollm2-135m")) as Shape;
  if (!(shape in SHAPES)) throw new Error(`--shape must be one of ${Object.keys(SHAPES).join(", ")}.`);
  const python = await ensurePython(job);
  const tokens = options.tokens ?? SHAPES[shape].tokens;
  const { folder, rate } = await randomModel(python, options.models ?? scratch, { shape, tokens, device, precision });
  const found = await findPeer(options.peer, python, device);

  async function peer(request: object, env = {}, inTurn?: () => Promise<void>): Promise<PeerFigures | undefined> {
    if (!found) return undefined;
    const input = { model: folder, device, precision, scratch, settings: {}, ...request };
    return runScript<PeerFigures>(found.python, found.script, input, env, inTurn).catch((error) => {
      if (!(error instanceof ExecaError)) throw error;
      display.line(`The peer failed: ${String(error.stderr).split("\n").at(-1)}`);
      return undefined;
    });
  }
  const model = await readModelConfig(folder);
  const row = randomRow("bench", tokens);
  return {
    shape,
    scratch,
    folder,
    model,
    row,
    rounds: options.rounds,
    engine,
    info,
    rate,
    openEngine,
    peerName: found?.name,
    peerPython: found?.python,
    peer,
  };
}

/** The same weights under another type, with rows a quarter as long. A Granite runs in transformers' request layers. */
export async function retypedSetting(setting: Setting, type: OtherType): Promise<Setting> {
  const row = setting.row.slice(0, Math.ceil(setting.row.length / 4));
  const folder = await retyped(setting.folder, type);
  const peer: Setting["peer"] = (request, ...rest) => setting.peer({ model: folder, ...request }, ...rest);
  return { ...setting, folder, model: await readModelConfig(folder), row, peer };
}
