// plan's peak memory beside the real one of a phase: loading, two steps, and writing its checkpoint.
import { mkdtemp } from "node:fs/promises";
import { join } from "node:path";
import type { PhaseSetup } from "../../src/engines/contract.js";
import { deviceOf } from "../../src/engines/hardware/device.js";
import { chooseFit } from "../../src/engines/memory/footprint.js";
import { overheadOf, peakOf } from "../../src/engines/memory/process-memory.js";
import { weighted } from "../../src/learn/losses/likelihood.js";
import { estimate } from "../../src/recipe/plan/estimate.js";
import { remove } from "../../src/support/files/durable.js";
import { type Measurement, retypedSetting, type Setting, withEngine } from "../setting.js";
import { loraSetup, timedStep, tttSetup } from "./steps.js";

export async function peakOfPhase(setting: Setting, setup: PhaseSetup, firstTarget: number) {
  const { row, info, model, folder } = setting;
  const device = deviceOf(setting.engine, info.device === "cuda" ? info.gpus?.[0]?.bytes : undefined, info.precision);
  const fit = chooseFit(model, setup, row.length, device, setting.engine);
  const together = 2 * row.length <= fit.microBatchTokens ? 2 : 1;
  const pass = { tokens: together * row.length, row: row.length, targets: together * (row.length - firstTarget) };
  const work = { setup, pass, writtenBytes: estimate(model, setup, model.dtype).checkpointBytes };
  const predictedBytes = peakOf(model, work, fit, device, await overheadOf(folder));
  return withEngine(setting.engine, async (engine) => {
    await engine.load(folder).then(() => engine.beginPhase(setup));
    // The peak comes with Adam's moments from a first step, and the gradients and the heap that an earlier row left.
    const short = weighted([{ name: "short", tokens: row.subarray(0, 2), firstTarget: 1 }]);
    await timedStep(engine, short);
    const long = { name: "row", tokens: row, firstTarget };
    const { seconds } = await timedStep(engine, weighted([long, long]));
    if (device.kind === "cpu") {
      const written = await mkdtemp(join(setting.scratch, "checkpoint-"));
      await engine.exportCheckpoint({ folder: written, dtype: model.dtype, link: false });
      await remove(written);
    }
    return { seconds, tokens: 2 * row.length, predictedBytes, peakBytes: await engine.peakMemory() };
  });
}

export async function* memory(setting: Setting): AsyncGenerator<Measurement> {
  const general = await retypedSetting(setting, "granite");
  const cases: [string, Setting, PhaseSetup, number][] = [
    ["LoRA", setting, loraSetup(setting), setting.row.length - 2],
    ["TTT", setting, tttSetup(setting), 1],
    ["LoRA on the general path", general, loraSetup(general), 1],
  ];
  for (const [who, ...phase] of cases) yield { work: "Memory", who, ...(await peakOfPhase(...phase)) };
}
