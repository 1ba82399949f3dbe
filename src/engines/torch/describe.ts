// Asks the kernel for the shape of a model that isn't Llama-shaped, once for each config.

import { readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { omitBy } from "es-toolkit";
import { writeDurably } from "../../support/files/durable.js";
import { digest } from "../../support/files/hash.js";
import { readJson } from "../../support/files/text-files.js";
import type { Job } from "../../support/job.js";
import { cacheFolder } from "../../support/places.js";
import type { ModelShape } from "../checkpoint/model-shape.js";
import { withKernel } from "./kernel.js";
import { ensurePython, kernelFolder, locatePython } from "./python.js";

const DESCRIBING_FILES = [
  "checkpoint/describe.py",
  "checkpoint/measure.py",
  "models/family.py",
  "models/module_map.py",
  "models/supports_packing.py",
];

const known = new Map<string, ModelShape>();

async function askKernel(folder: string, job: Job): Promise<ModelShape> {
  // Any build that is there will do. One that must be installed should suit the GPUs, for the run that follows.
  const present = await locatePython(job, "cpu");
  const python = present.ready ? present.path : await ensurePython(job);
  return withKernel({ python, job }, (kernel) => kernel.request("describe", { folder: resolve(folder) }, job, "kill"));
}

/** Throws an InputError that has only the reason, if the model can't be used. */
export async function describeModel(folder: string, config: Record<string, unknown>, job: Job): Promise<ModelShape> {
  // Without what a phase changes, so that a chain's checkpoints share their base's entry.
  const lasting = omitBy(config, (_, key) => /^ttt_|^(torch_)?dtype$/.test(key));
  const code = DESCRIBING_FILES.map((file) => readFileSync(join(kernelFolder, "gainchain_kernel", file), "utf8"));
  const file = cacheFolder("shapes", `${digest([lasting, code, process.env.GAINCHAIN_PYTHON ?? null])}.json`);
  let shape = known.get(file) ?? ((await readJson(file).catch(() => undefined)) as ModelShape | undefined);
  if (!shape) {
    shape = await askKernel(folder, job);
    // A cache that can't be written costs only time.
    await writeDurably(file, JSON.stringify(shape)).catch(() => {});
  }
  known.set(file, shape);
  return shape;
}
