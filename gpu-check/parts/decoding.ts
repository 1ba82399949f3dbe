import { join } from "node:path";
import { isEqual, range } from "es-toolkit";
import { execa } from "execa";
import { decodingSteps } from "../../bench/measurements/decoding-steps.js";
import { randomRow } from "../../bench/random-model.js";
import type { Engine } from "../../src/engines/contract.js";
import { at } from "../../src/support/lists.js";
import { packageFolder } from "../../src/support/places.js";
import { LIMITS, WORST_TO_TYPICAL, withExactEngine } from "../checks/comparison.js";
import { recordMeasurements } from "../checks/measurements.js";
import { benchSetting, tinyModel } from "../checks/models.js";
import { gaps, largest } from "../checks/numbers.js";
import type { Part, Recorder, Workplace } from "../runner/part.js";

const LORA = { rank: 8, alpha: 16, layers: range(4), modules: ["q_proj", "v_proj", "up_proj", "down_proj"] };
const SETUP = { seed: 1, lora: LORA, ttt: null, tensors: [] };
const GREEDY = { samples: 1, maxNewTokens: 24, temperature: 0, topP: 1, stopTokens: range(0, 1024, 50), given: [] };

/** Later batches replay earlier ones' graphs, or outgrow them, and the last has a start that a GPU cuts off. */
const BATCHES = [
  { shared: 0, lengths: [9, 60, 130], decoding: GREEDY, adapters: true },
  { shared: 0, lengths: [11, 55, 140], decoding: GREEDY, adapters: false },
  { shared: 0, lengths: [7, 62, 135], decoding: GREEDY, adapters: true },
  { shared: 0, lengths: [300, 5, 70], decoding: { ...GREEDY, samples: 3, temperature: 1 }, adapters: true },
  { shared: 2100, lengths: [3, 90], decoding: { ...GREEDY, samples: 2 }, adapters: true },
].map(({ shared, lengths, ...rest }, batch) => ({
  ...rest,
  prompts: lengths.map((length, seed) => ({
    tokens: [...randomRow("shared", shared), ...randomRow(`${batch}/${seed}`, length)],
    seed,
  })),
}));

/** Samples are by batch, prompt and branch. */
type Decoded = Record<"replayed" | "eager", { samples: number[][][][]; graphs: number }>;

/** Rounding may swap two tokens that are nearly tied, so greedy tokens are judged by their scores. */
async function shortfalls(exact: Engine, prompt: number[], written: number[], adapters: boolean): Promise<number[]> {
  const tokens = Int32Array.from([...prompt, ...written]);
  const positions = Int32Array.from(written, (_, index) => prompt.length - 1 + index);
  const targets = { positions, tokens: Int32Array.from(written) };
  const chosen = at(await exact.score([{ tokens, targets }], { adapters }), 0);
  return gaps(chosen, at(await exact.scoreTop([{ tokens, positions }], 1, { adapters }), 0).logprobs);
}

async function checkGraphs(exact: Engine, place: Workplace, record: Recorder): Promise<void> {
  const model = await tinyModel(place);
  const state = join(place.scratch, "state.safetensors");
  await exact.load(model);
  await exact.beginPhase(SETUP);
  // New adapters change nothing.
  await exact.forwardBackward([{ tokens: randomRow("step", 64), nextTokenWeight: 1 }]);
  await exact.optimStep({ rates: { default: 0.02 }, weightDecay: 0, clip: null });
  await exact.saveState(state);

  const { stdout } = await execa(place.python, [join(packageFolder, "gpu-check", "checks", "graph_decoding.py")], {
    input: JSON.stringify({ model, state, device: place.device, setup: SETUP, batches: BATCHES }),
    env: { PYTHONPATH: join(packageFolder, "kernel") },
  });
  const { replayed, eager }: Decoded = JSON.parse(stdout.split("\n").at(-1) ?? "");
  record.atLeast("graphs that were held at once", replayed.graphs, 2);
  record.atMost("graphs of the eager run", eager.graphs, 0);
  const differing = replayed.samples.filter((samples, batch) => !isEqual(samples, eager.samples[batch]));
  record.atMost("batches whose samples differ from the eager run's", differing.length, 0);

  const errors: number[] = [];
  for (const [batch, { prompts, decoding, adapters }] of BATCHES.entries()) {
    for (const [row, { tokens }] of decoding.temperature === 0 ? prompts.entries() : []) {
      errors.push(...(await shortfalls(exact, tokens, at(at(at(replayed.samples, batch), row), 0), adapters)));
    }
  }
  record.atMost("greedy tokens, worst shortfall", largest(errors), WORST_TO_TYPICAL * LIMITS.bfloat16.score);
}

export const decoding: Part = {
  name: "decoding",
  about: "decoding with CUDA graphs beside decoding without, and the time of a step",
  async run(place, whole) {
    await whole.section("graphs", (record) => withExactEngine((exact) => checkGraphs(exact, place, record)));
    await whole.section("steps", async (record) => {
      await recordMeasurements(record, decodingSteps(await benchSetting(place, record)));
    });
  },
};
