import { join } from "node:path";
import { scratch } from "./files.js";
import { readTensors } from "./safetensors.js";

export const step = (rate) => ({ rates: { default: rate }, weightDecay: 0, clip: null });

export async function stateOf(engine, part) {
  const file = join(scratch(), "state.safetensors");
  await engine.saveState(file);
  const entries = Object.entries(readTensors(file)).filter(([name]) => name.startsWith(`${part}/`));
  return Object.fromEntries(entries.map(([name, { values }]) => [name.slice(part.length + 1), values]));
}

/** After one step from a fresh optimiser, Adam's first moment is a tenth of the gradient. */
export async function gradientsOf(engine) {
  await engine.optimStep(step(0));
  const moments = Object.entries(await stateOf(engine, "exp_avg"));
  return Object.fromEntries(moments.map(([name, values]) => [name, values.map((value) => 10 * value)]));
}
