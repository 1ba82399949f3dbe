// The engines that need no Python, beside torch on the same weights and row.
import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import { findOptional } from "../../src/engines/in-process/common.js";
import { writeOnnx } from "../../src/engines/onnx/write.js";
import { NATIVE } from "../../src/engines/tfjs/library.js";
import { display, job, type Measurement, type Setting } from "../setting.js";
import type { EngineWork } from "./one-engine.js";
import { loraSetup, operations } from "./steps.js";

/** In a process of its own, since an engine's memory here is its process's. */
async function measure(work: EngineWork): Promise<Pick<Measurement, "seconds" | "peakBytes" | "gradNorm">> {
  const script = join(import.meta.dirname, "one-engine.ts");
  return JSON.parse(
    (await execa(process.execPath, ["--import", "tsx", script], { input: JSON.stringify(work), stderr: "inherit" }))
      .stdout,
  );
}

export async function* engines(setting: Setting): AsyncGenerator<Measurement> {
  // In float32, the others have no room for the shapes that a GPU is measured with.
  if (setting.info.device === "cuda") return;
  const { folder, row, rounds } = setting;
  const exported = join(setting.scratch, "onnx");
  const tokens = row.length;
  const setup = loraSetup(setting);
  const trainers = findOptional(NATIVE) ? (["torch", "tfjs"] as const) : (["torch"] as const);
  if (trainers.length === 1)
    display.line(`${NATIVE} isn't installed, so tfjs is left out. See scripts/native-tfjs.sh.`);
  for (const kind of trainers) {
    const figures = await measure({ kind, folder, row: [...row], rounds, setup });
    yield {
      work: "LoRA step by engine",
      who: kind,
      tokens,
      operations: operations(setting, tokens, setup, 2),
      ...figures,
    };
  }
  await mkdir(exported);
  await writeOnnx(folder, exported, job);
  for (const kind of [...trainers, "onnx"] as const) {
    const figures = await measure({ kind, folder: kind === "onnx" ? exported : folder, row: [...row], rounds });
    yield {
      work: "Scoring by engine",
      who: kind,
      tokens,
      operations: operations(setting, tokens, undefined, tokens),
      ...figures,
    };
  }
}
