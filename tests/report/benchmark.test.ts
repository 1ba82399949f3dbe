// A run of Continual Learning Bench, as integrations/cl_bench writes it.
import { join } from "node:path";
import { expect, test } from "vitest";
import { InputError, report, resultOf } from "../../src/index.js";
import { json, scratch, text, write } from "../helpers/files.js";
import { drawCharts } from "../helpers/shortcuts.js";

drawCharts();

const instances = (rewards) => Object.entries(rewards).map(([id, reward]) => ({ id, reward }));

function reported(changes = {}) {
  const folder = scratch();
  write(join(folder, "benchmark.json"), {
    formatVersion: 1,
    task: "poker",
    system: "<b>lora</b>",
    schedule: "default",
    best: 3,
    boundaries: [0, 2],
    baseline: instances({ a: 0, b: 2, c: 1, d: 1 }),
    // The second run meets each variant's instances in the other order.
    runs: [instances({ a: 0, b: 3, c: 2, d: 3 }), instances({ b: 2, a: 2, d: 1, c: 2 })],
    cost: { tokens: 1200, deviceSeconds: 90, money: 0.0025 },
    ...changes,
  });
  return resultOf(report([folder])).then(() => folder);
}

test("instances are paired by id, and the normalised gain splits at the variants' first instances", async () => {
  const folder = await reported();
  const { benchmark, verdict } = json(folder, "gain.json");
  expect(benchmark).toMatchObject({
    n: 4,
    reward: 1.875,
    controlReward: 1,
    gain: 0.875,
    gainAt: [0, 1.5, 0.5, 1.5],
    normalised: 0.875 / 2,
    stability: 0.5 / 4 / 2,
    plasticity: 3 / 4 / 2,
  });
  expect(verdict.notes.at(-1)).toBe("A run cost 1,200 tokens, 1m 30s, $0.0025.");
  expect(text(folder, "report.html")).not.toContain("<b>lora");
});

test("where the baseline is already the best, there is no normalised gain", async () => {
  const { benchmark } = json(await reported({ best: 1 }), "gain.json");
  expect(benchmark).toMatchObject({ gain: 0.875, normalised: null, stability: null, plasticity: null });
});

test.each([
  [{ runs: [instances({ a: 0, b: 3, c: 2, e: 3 })] }, /instances aren't the baseline's/],
  [{ best: "high" }, /benchmark.json can't be used. best/],
])("a result that can't be used is refused with the reason (%#)", async (changes, message) => {
  await expect(reported(changes)).rejects.toSatisfy(
    (error) => error instanceof InputError && message.test(error.message),
  );
});
