// A teacher whose adapters are a moving average of the student's.

import { type Tensor, tf } from "./library.js";
import type { Value } from "./tape.js";

export class Teacher {
  readonly averages: Map<string, Tensor>;
  private readonly student: [string, Value][];

  constructor(
    trained: Map<string, Value>,
    private readonly rate: number,
  ) {
    this.student = [...trained].filter(([name]) => name.includes(".lora_"));
    this.averages = new Map(this.student.map(([name, { tensor }]) => [name, tf.clone(tensor)]));
  }

  set(name: string, tensor: Tensor): void {
    this.averages.get(name)?.dispose();
    this.averages.set(name, tensor);
  }

  follow(): void {
    for (const [name, { tensor }] of this.student) {
      const old = this.averages.get(name) ?? tensor;
      this.set(
        name,
        tf.tidy(() => tf.add(old, tf.mul(tf.sub(tensor, old), this.rate))),
      );
    }
  }

  async inPlace<Result>(work: () => Promise<Result>): Promise<Result> {
    const studentTensors = this.student.map(([, value]) => [value, value.tensor] as const);
    for (const [name, value] of this.student) value.tensor = this.averages.get(name) ?? value.tensor;
    try {
      return await work();
    } finally {
      for (const [value, tensor] of studentTensors) value.tensor = tensor;
    }
  }

  dispose(): void {
    tf.dispose([...this.averages.values()]);
  }
}
