import { createRequire } from "node:module";
import { onTestFinished } from "vitest";
import { writeOnnx } from "../../src/engines/onnx/write.js";
import { openEngine, openInferenceEngine } from "../../src/engines/open.js";
import { engineSettings } from "../../src/engines/settings.js";
import { openTfjsEngine } from "../../src/engines/tfjs/engine.js";
import { scratch } from "./files.js";

export const quietJob = () => ({ emit() {}, signal: new AbortController().signal });

const shared = new Map();

/** The native back end under `npm run test:native`, and else the portable one. */
export async function tfjsEngine(settings = {}) {
  const all = engineSettings.parse({ kind: "tfjs", microBatchTokens: 256, ...settings });
  if (process.env.GAINCHAIN_TEST_NATIVE) return openEngine(all, quietJob());
  const require = createRequire(import.meta.url);
  const library = require("@tensorflow/tfjs-core");
  require("@tensorflow/tfjs-backend-cpu");
  library.enableProdMode();
  return openTfjsEngine(all, library);
}

/** Exports whatever it is asked to load. Its windows are short, and no multiple of a chunk. */
export async function onnxEngine() {
  const engine = await openInferenceEngine(engineSettings.parse({ kind: "onnx", microBatchTokens: 37 }), quietJob());
  onTestFinished(() => engine.close());
  async function load(checkpoint) {
    const folder = scratch();
    await writeOnnx(checkpoint, folder, quietJob());
    await engine.load(folder);
  }
  return { ...engine, load };
}

/** One real kernel for all the tests of a worker that ask for these settings. It ends with the worker. */
export async function sharedEngine(settings = {}) {
  const key = JSON.stringify(settings);
  if (settings.kind === "tfjs" && !shared.has(key)) shared.set(key, await tfjsEngine(settings));
  const alive = await shared
    .get(key)
    ?.peakMemory()
    .catch(() => false);
  const all = engineSettings.parse({ microBatchTokens: 256, precision: "float32", ...settings });
  if (!alive) shared.set(key, await openEngine(all, quietJob()));
  return { ...shared.get(key), close: async () => {} };
}

export const TWO_PROCESSES = {
  replicated: { processes: 2, sharding: "off", device: "cpu" },
  sharded: { processes: 2, sharding: "on", device: "cpu" },
};

/** Which state answers which rows, as "2016-ttt (fast weights off) on 2018". Loss by position is left out. */
function evaluatedIn({ activity, state, fastWeights, set }) {
  if (activity !== "evaluating" || set.kind === "eval-corpus") return [];
  const rows = { eval: "", validation: "the validation rows of " }[set.kind] ?? "the rest of ";
  return `${state}${fastWeights === false ? " (fast weights off)" : ""} on ${rows}${set.period}`;
}

/** Runs a job to its end on the shared kernel. `onEvent` may stop it; an error is returned, not thrown. */
export async function follow(
  start,
  { onEvent = (_event, _stop) => {}, wrap = (engine, _stop) => engine, settings = {} } = {},
) {
  const stopper = new AbortController();
  const stop = () => stopper.abort();
  const outcome = { events: [], enginesOpened: 0, result: undefined, error: undefined };
  const open = async () => {
    outcome.enginesOpened++;
    return wrap(await sharedEngine(settings), stop);
  };
  try {
    for await (const event of start({ signal: stopper.signal, openEngine: open })) {
      outcome.events.push(event);
      if (event.type === "done") outcome.result = event.result;
      onEvent(event, stop);
    }
  } catch (error) {
    outcome.error = error;
  }
  const of = (type) => outcome.events.filter((event) => event.type === type);
  return {
    ...outcome,
    steps: of("step"),
    trained: [...new Set(of("step").map(({ phase }) => phase))],
    evaluated: [...new Set(of("progress").flatMap(evaluatedIn))],
    warnings: of("warning")
      .map(({ message }) => message)
      .join("\n"),
  };
}

/** As `follow`, for a job that must succeed. */
export async function finish(start, hooks) {
  const outcome = await follow(start, hooks);
  if (outcome.error) throw outcome.error;
  return outcome;
}

/** Calls `act` just before the engine's `count`th call of `method`. */
export function beforeCall(method, count, act) {
  let calls = 0;
  return (engine, stop) => ({
    ...engine,
    async [method](...args) {
      if (++calls === count) await act(stop, ...args);
      return engine[method](...args);
    },
  });
}
