import { inventedData } from "../../bench/filings.js";
import { timedStep } from "../../bench/measurements/steps.js";
import { randomRow } from "../../bench/random-model.js";
import { memoryTolerance, type Setting, withEngine } from "../../bench/setting.js";
import { plan, type RecipeInput, resultOf, weighted } from "../../src/index.js";
import { at } from "../../src/support/lists.js";
import { benchSetting } from "../checks/models.js";
import type { Part, Recorder } from "../runner/part.js";

interface Case {
  method: "lora" | "ttt";
  engine: RecipeInput["engine"];
}

const CASES: Record<string, Case> = {
  LoRA: { method: "lora", engine: {} },
  TTT: { method: "ttt", engine: {} },
  "LoRA within 40 GB": { method: "lora", engine: { gpuMemory: 40 } },
  "LoRA with FP8": { method: "lora", engine: { matmul: "fp8" } },
};
const REHEARSED = ["LoRA", "TTT"];

async function measure(
  setting: Setting,
  data: RecipeInput["data"],
  { method, engine }: Case,
  record: Recorder,
): Promise<void> {
  const phase = method === "ttt" ? { method, chunk: setting.row.length / 4 } : { method };
  const recipe = {
    model: setting.folder,
    engine: { ...setting.engine, compile: "auto" as const, ...engine },
    data,
    phases: [{ period: 2015, ...phase }],
  };
  const preview = await resultOf(plan(recipe));
  const { peakBytes: plannedBytes, kept } = at(preview.fits, 0);
  const first = at(preview.phases, 0);
  if (first.method === "external") throw new Error("The plan trains nothing.");
  const { longestRow: tokens, identity } = first.training;
  const planned = { plannedBytes, plannedFor: preview.device, kept: kept.join(""), tokens };
  record.figure("memory", planned);
  record.atLeast("tokens in the longest row", tokens, 0.95 * setting.row.length);

  const row = { name: "row", tokens: randomRow("memory", tokens), firstTarget: method === "ttt" ? 1 : tokens - 2 };
  // A kernel of its own, since a peak can't be reset.
  const peakBytes = await withEngine(preview.recipe.engine, async (opened) => {
    record.ranOn(opened.info);
    await opened.load(setting.folder).then(() => opened.beginPhase(identity.setup));
    // The peak comes with Adam's moments from the first step, and the gradients of an earlier row.
    for (const rows of [[row], [row, row]]) await timedStep(opened, weighted(rows));
    return opened.peakMemory();
  });
  record.figure("memory", { ...planned, peakBytes });
  record.atMost(
    "planned peak, relative gap",
    Math.abs(plannedBytes / peakBytes - 1),
    memoryTolerance(setting.info.device),
  );
}

export const memory: Part = {
  name: "memory",
  about: "plan's peak memory against the real one, at Qwen3-8B's shapes",
  async run(place, record) {
    const setting = await benchSetting(place, record);
    const data = await inventedData(place.scratch, [2015, 2016], 8, setting.row.length);
    for (const [name, chosen] of Object.entries(CASES)) {
      if (place.device === "cuda" || REHEARSED.includes(name))
        await record.section(name, (section) => measure(setting, data, chosen, section));
    }
  },
};
