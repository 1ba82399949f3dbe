import { openEngine } from "../../src/engines/open.js";
import { engineSettings } from "../../src/engines/settings.js";

export const quietJob = () => ({ emit() {}, signal: new AbortController().signal });

const shared = new Map();

/** One real kernel for all the tests of a worker that ask for these settings. It ends with the worker. */
export async function sharedEngine(settings = {}) {
  const key = JSON.stringify(settings);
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
    evaluated: [...new Set(of("progress").flatMap(({ task }) => task.match(/^Evaluating (.*)/)?.[1] ?? []))],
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
