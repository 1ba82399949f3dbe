// Differentiation that computes no gradient nobody wants. TensorFlow.js's own gives every frozen weight one.

import { type Tensor, tf } from "./library.js";

export interface Value {
  tensor: Tensor;
  /** Whether it trains, or depends on something that does. */
  wantsGradient: boolean;
  gradient?: Tensor | undefined;
}

export function constant(tensor: Tensor): Value {
  return { tensor, wantsGradient: false };
}

export function dropGradient(value: Value): void {
  value.gradient?.dispose();
  value.gradient = undefined;
}

export function addGradient(value: Value, more: Tensor): void {
  const total = tf.keep(value.gradient ? tf.add(value.gradient, more) : tf.clone(more));
  dropGradient(value);
  value.gradient = total;
}

/** For each input, how to get its gradient. Only those that are wanted are called. */
type Backward = (gradient: Tensor, output: Tensor) => (() => Tensor)[];

export class Tape {
  private entries: { inputs: Value[]; output: Value; backward: Backward }[] = [];

  /** A recording tape owns its results. Otherwise the caller's `tidy` frees them. */
  constructor(private readonly records: boolean) {}

  apply(inputs: Value[], forward: () => Tensor, backward: Backward): Value {
    const output = { tensor: tf.tidy(forward), wantsGradient: inputs.some((input) => input.wantsGradient) };
    if (this.records) {
      tf.keep(output.tensor);
      this.entries.push({ inputs, output, backward });
    }
    return output;
  }

  /** From the gradient of its last result to those of the values that it was given. Frees as it goes. */
  backward(): void {
    for (let entry = this.entries.pop(); entry; entry = this.entries.pop()) {
      const { inputs, output, backward } = entry;
      tf.tidy(() => {
        for (const [place, gradientOf] of (output.gradient ? backward(output.gradient, output.tensor) : []).entries()) {
          const input = inputs[place];
          if (input?.wantsGradient) addGradient(input, gradientOf());
        }
      });
      dispose(output);
    }
  }

  dispose(): void {
    for (const { output } of this.entries.splice(0)) dispose(output);
  }
}

export function dispose(value: Value): void {
  dropGradient(value);
  value.tensor.dispose();
}
