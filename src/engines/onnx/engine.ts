// Scores and samples from an export, on ONNX Runtime. It can't train.

import { join } from "node:path";
import { group } from "d3-array";
import { range, uniq } from "es-toolkit";
import type * as Runtime from "onnxruntime-node";
import { GainchainError, InputError, messageOf } from "../../support/errors.js";
import { at } from "../../support/lists.js";
import { GRAPH_FILE, isExport } from "../checkpoint/files.js";
import type { CallOptions, InferenceEngine, Switches } from "../contract.js";
import { CPU_ADVICE } from "../hardware/cpu-fallback.js";
import { type Architecture, readArchitecture } from "../in-process/architecture.js";
import {
  checkSettings,
  infoOf,
  type Pause,
  pauseFor,
  peakMemory,
  requireOptional,
  targetsIn,
  topOf,
} from "../in-process/common.js";
import { decode, type Reader, rowsIn } from "../in-process/decode.js";
import { sizeOf } from "../in-process/safetensors.js";
import type { EngineSettings } from "../settings.js";
import { stateShapes } from "./state.js";

/** Tokens in one run of the graph. Attention's memory is this times the document's length. */
const WINDOW = 256;

type State = Record<string, Runtime.Tensor>;

/** The runtime has no error classes, and its messages name the model's path, which may hold any word. */
function loadError(folder: string, message: string): Error {
  const cause = message.replaceAll(folder, "");
  if (/bad_alloc|Failed to allocate memory|out of memory|ALLOC_FAILED/.test(cause)) {
    return new GainchainError(`There isn't enough memory to load ${folder}. ${message}`);
  }
  if (!/shared library|providers_(cuda|shared)|backend not found|CU(DA|DNN|BLAS) failure/.test(cause)) {
    return new InputError(`${folder} can't be loaded. If it is damaged, export it again. ${message}`);
  }
  return new GainchainError(
    "engine.device is cuda, but ONNX Runtime's CUDA provider doesn't start. It needs the provider's library, which " +
      "onnxruntime-node's install script fetches unless it is skipped, and a GPU with CUDA 12 and cuDNN 9, which " +
      `that script doesn't fetch. ${CPU_ADVICE}\n${message}`,
  );
}

export function openOnnxEngine(settings: EngineSettings): InferenceEngine {
  checkSettings(settings);
  const onGpu = settings.device === "cuda";
  const install = `${onGpu ? "" : "ONNXRUNTIME_NODE_INSTALL=skip "}npm install onnxruntime-node`;
  const { InferenceSession, Tensor, env } = requireOptional<typeof Runtime>("onnxruntime-node", "onnx", install);
  const info = infoOf(onGpu, { onnxruntime: env.versions.node ?? "unknown" });
  const window = settings.microBatchTokens ?? WINDOW;
  let loaded: { session: Runtime.InferenceSession; model: Architecture; fresh: State } | undefined;

  const ints = (values: number[]): Runtime.Tensor => new Tensor("int64", BigInt64Array.from(values, BigInt));

  /** Continues a document from `past`, which stays as it is, and shows `see` the distribution at each of `positions`. */
  async function read(
    tokens: ArrayLike<number>,
    past: State | undefined,
    positions: number[],
    { fastWeights = true, pause }: Switches & { pause: Pause },
    see: (distribution: Float32Array, position: number) => void,
  ): Promise<State> {
    if (!loaded) throw new Error("The engine has loaded no model.");
    const { session, model, fresh } = loaded;
    const allTokens = Array.from(tokens);
    const byWindow = group(uniq(positions), (position) => Math.floor(position / window));
    let state = past ?? fresh;
    for (const index of range(Math.ceil(allTokens.length / window))) {
      const windowTokens = allTokens.slice(index * window, (index + 1) * window);
      const wanted = byWindow.get(index) ?? [];
      const results = await session.run({
        ...Object.fromEntries(Object.entries(state).map(([name, tensor]) => [`past.${name}`, tensor])),
        ...(model.ttt && { fast_weights: new Tensor("float32", [Number(fastWeights)], []) }),
        tokens: ints(windowTokens),
        wanted: ints(wanted.map((position) => position % window)),
      });
      state = Object.fromEntries(
        Object.keys(state).map((name) => [name, results[`present.${name}`] as Runtime.Tensor]),
      );
      for (const [row, distribution] of rowsIn(results.logprobs?.data as Float32Array, model.vocabulary).entries())
        see(distribution, at(wanted, row));
      await pause(past ? 0 : windowTokens.length);
    }
    return state;
  }

  async function eachRow<Row, Result>(
    rows: Row[],
    options: (CallOptions & Switches) | undefined,
    work: (row: Row, call: Switches & { pause: Pause }) => Promise<Result>,
  ): Promise<Result[]> {
    const call = { ...options, pause: pauseFor(options) };
    const results = [] as Result[];
    for (const row of rows) results.push(await work(row, call));
    return results;
  }

  /** For one prompt. */
  function readerFor(call: Switches & { pause: Pause }): Reader {
    const branches = new Map<number | "prompt", State>();
    async function advance(
      branch: number | "prompt",
      tokens: ArrayLike<number>,
      positions: number[],
    ): Promise<Float32Array[]> {
      const seen: Float32Array[] = [];
      branches.set(
        branch,
        await read(tokens, branches.get(branch) ?? branches.get("prompt"), positions, call, (distribution) =>
          seen.push(distribution),
        ),
      );
      return seen;
    }
    return {
      begin: ([tokens = new Int32Array()]) => advance("prompt", tokens, [tokens.length - 1]),
      extend: (pieces) =>
        eachRow(pieces, undefined, ({ branch, tokens }) => advance(branch, tokens, range(tokens.length))),
      close: () => branches.clear(),
    };
  }

  async function close(): Promise<void> {
    await loaded?.session.release();
    loaded = undefined;
  }

  return {
    info,
    async load(folder) {
      if (!isExport(folder))
        throw new InputError(
          `${folder} has no ${GRAPH_FILE}. The onnx engine takes a folder made by "gainchain export".`,
        );
      await close();
      const model = await readArchitecture(folder);
      const options = {
        executionProviders: [onGpu ? "cuda" : "cpu"],
        intraOpNumThreads: info.threads,
        // A thread that spins holds a core which, on a shared machine, the thread that it waits for needs.
        extra: { session: { intra_op: { allow_spinning: "0" } } },
        logSeverityLevel: 3,
      } as const;
      const session = await InferenceSession.create(join(folder, GRAPH_FILE), options).catch((error) => {
        throw loadError(folder, messageOf(error));
      });
      const fresh = [...stateShapes(model)].map(([name, shape]) => {
        const dims = shape.map((length) => (typeof length === "number" ? length : 0));
        return [name, new Tensor("float32", new Float32Array(sizeOf(dims)), dims)];
      });
      loaded = { session, model, fresh: Object.fromEntries(fresh) };
    },
    score: (rows, options) =>
      eachRow(rows, options, async (row, call) => {
        const { positions, tokens } = targetsIn(row);
        const scores = new Float32Array(tokens.length);
        const byPosition = group(positions.keys(), (target) => at(positions, target));
        await read(row.tokens, undefined, [...positions], call, (distribution, position) => {
          for (const target of byPosition.get(position) ?? []) scores[target] = at(distribution, at(tokens, target));
        });
        return scores;
      }),
    scoreTop: (rows, count, options) =>
      eachRow(rows, options, async ({ tokens, positions }, call) => {
        const seen: Float32Array[] = [];
        await read(tokens, undefined, [...positions], call, (distribution, position) => {
          seen[position] = distribution;
        });
        return topOf(
          [...positions].map((position) => at(seen, position)),
          count,
        );
      }),
    sample: (prompts, decoding, options) =>
      eachRow(prompts, options, async (prompt, call) => at(await decode(readerFor(call), [prompt], decoding), 0)),
    reduceMemory: async () => null,
    peakMemory,
    close,
  };
}
