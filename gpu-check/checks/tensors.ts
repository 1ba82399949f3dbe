// Reading an engine's tensors, which it shows only through its saved state.
import { join } from "node:path";
import type { Engine, OptimSettings } from "../../src/engines/contract.js";
import { openSafetensors } from "../../src/engines/in-process/safetensors.js";

export type Tensors = Map<string, Float32Array>;

/** Those whose names start with `prefix`, without it. */
export async function readTensors(file: string, prefix = ""): Promise<Tensors> {
  const tensors: Tensors = new Map();
  for (const [name, { read }] of await openSafetensors(file)) {
    if (name.startsWith(prefix)) tensors.set(name.slice(prefix.length), await read());
  }
  return tensors;
}

export function plainStep(rate: number): OptimSettings {
  return { rates: { default: rate }, weightDecay: 0, clip: null };
}

/** Takes a fresh optimiser's first step, after which Adam's first moment is a tenth of the gradient. */
export async function firstStep(
  engine: Engine,
  rate: number,
  scratch: string,
): Promise<{ gradients: Tensors; values: Tensors }> {
  const file = join(scratch, "stepped.safetensors");
  await engine.optimStep(plainStep(rate));
  await engine.saveState(file);
  const moments = [...(await readTensors(file, "exp_avg/"))];
  const gradients = new Map(moments.map(([name, moment]) => [name, moment.map((value) => 10 * value)]));
  return { gradients, values: await readTensors(file, "value/") };
}
