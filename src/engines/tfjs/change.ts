// What a phase has changed in the loaded checkpoint's weights.

import { at } from "../../support/lists.js";
import { type Tensor, tf } from "./library.js";
import type { Model } from "./model.js";

function squaredNorm(make: () => Tensor): number {
  return tf.tidy(() => at(tf.sum(tf.square(make())).dataSync(), 0));
}

export async function relativeChange(model: Model): Promise<number> {
  let change = 0;
  let size = 0;
  for (const [name, { tensor, wantsGradient }] of model.tensors) {
    const adapter = model.adapterOf(name.replace(/\.weight$/, ""));
    const stored = wantsGradient ? await model.stored.get(name)?.read() : undefined;
    if (adapter) {
      change += adapter.scale ** 2 * squaredNorm(() => tf.matMul(adapter.b.tensor, adapter.a.tensor));
      size += squaredNorm(() => tensor);
    } else if (stored) {
      change += squaredNorm(() => tf.sub(tensor, tf.tensor(stored, tensor.shape)));
      size += squaredNorm(() => tf.tensor(stored));
    }
  }
  return Math.sqrt(change / size);
}

export async function blend(model: Model, share: number): Promise<void> {
  for (const [name, value] of model.tensors) {
    if (!value.wantsGradient) continue;
    const start = await model.stored.get(name)?.read();
    if (!start && !/lora_B|ttt_conv/.test(name)) continue;
    const { tensor } = value;
    value.tensor = tf.tidy(() => {
      const kept = tf.mul(tensor, share);
      return start ? tf.add(kept, tf.mul(tf.tensor(start, tensor.shape), 1 - share)) : kept;
    });
    tensor.dispose();
  }
}
