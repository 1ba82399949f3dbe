// The random models that parts share.
import { randomModel, SHAPES } from "../../bench/random-model.js";
import { job, type Setting, setUp } from "../../bench/setting.js";
import { type OpenEngine, openEngine } from "../../src/engines/open.js";
import type { Recorder, Workplace } from "../runner/part.js";

/** Drawn on the CPU, so that a GPU is checked on the weights that were rehearsed. */
export async function tinyModel({ python, models }: Workplace, changes?: object): Promise<string> {
  const request = { shape: "tiny", tokens: SHAPES.tiny.tokens, device: "cpu", precision: "bfloat16" } as const;
  return (await randomModel(python, models, { ...request, changes })).folder;
}

/** `on`, since `auto` would do without kernels that fail, and the check would pass. A CPU has none. */
export function withKernels({ device }: Workplace): { compile: "on" | "off" } {
  return { compile: device === "cuda" ? "on" : "off" };
}

/** Opens engines as usual, and notes where they run. */
export function recordedOpening(record: Recorder): OpenEngine {
  return async (...given) => {
    const engine = await openEngine(...given);
    record.ranOn(engine.info);
    return engine;
  };
}

/** The benchmark's setting: Qwen3-8B's shapes on a GPU, and the tiny model in a rehearsal. It starts no kernel. */
export async function benchSetting(place: Workplace, record: Recorder): Promise<Setting> {
  const { device, scratch, models, python } = place;
  const shape = device === "cuda" ? "qwen3-8b" : "tiny";
  const rounds = device === "cuda" ? 2 : 1;
  const info = { device, precision: "bfloat16" };
  const engine = { ...info, ...withKernels(place) };
  const setting = await setUp(scratch, { shape, rounds, engine, info, peer: "none", models });
  record.figure("setting", { shape, tokens: setting.row.length, rounds, productRate: setting.rate });
  return { ...setting, peerPython: python, openEngine: recordedOpening(record) };
}

/** Gives several measurements one kernel, since starting one takes ten seconds. */
export async function withSharedEngine(setting: Setting, work: (setting: Setting) => Promise<void>): Promise<void> {
  const engine = await setting.openEngine(setting.engine, job);
  const borrow: OpenEngine = async () => ({ ...engine, close: async () => {} });
  await work({ ...setting, openEngine: borrow }).finally(() => engine.close());
}
