// AdamW with torch's constants, and its saved state in the torch engine's form.

import { ascending } from "d3-array";
import { partition } from "es-toolkit";
import { InputError } from "../../support/errors.js";
import { at } from "../../support/lists.js";
import type { OptimSettings } from "../contract.js";
import { openSafetensors, type TensorToWrite, writeSafetensors } from "../in-process/safetensors.js";
import { type Tensor, tf } from "./library.js";
import { dropGradient, type Value } from "./tape.js";
import { Teacher } from "./teacher.js";

const BETA_1 = 0.9;
const BETA_2 = 0.999;
const EPSILON = 1e-8;

type Moments = { exp_avg: Tensor; exp_avg_sq: Tensor };

const isTttModule = (name: string): boolean => name.includes(".ttt_");

export function toWrite(name: string, tensor: Tensor): TensorToWrite {
  return { name, shape: tensor.shape, values: () => tensor.data<"float32">() };
}

export class Optimiser {
  private readonly moments = new Map<string, Moments>();
  private steps = 0;

  readonly teacher: Teacher | undefined;

  constructor(
    private readonly trained: Map<string, Value>,
    teacherRate?: number,
  ) {
    this.teacher = teacherRate ? new Teacher(trained, teacherRate) : undefined;
  }

  discardGradients(): void {
    for (const value of this.trained.values()) dropGradient(value);
  }

  private replace(name: string, value: Value, tensor: Tensor, moments: Moments | undefined): void {
    tf.dispose([value.tensor, this.moments.get(name)]);
    value.tensor = tensor;
    if (moments) this.moments.set(name, moments);
    else this.moments.delete(name);
  }

  private gradientNorm(names: string[]): number {
    const gradients = names.flatMap((name) => this.trained.get(name)?.gradient ?? []);
    const squares = (): Tensor[] => gradients.map((gradient) => tf.tidy(() => tf.sum(tf.square(gradient))));
    return Math.sqrt(tf.tidy(() => at(tf.sum(tf.stack([tf.scalar(0), ...squares()])).dataSync(), 0)));
  }

  step({ rates, weightDecay, clip, tttStepLimit }: OptimSettings): number {
    const [limited, others] = partition(
      [...this.trained.keys()],
      (name) => tttStepLimit !== undefined && isTttModule(name),
    );
    const limitedNorm = this.gradientNorm(limited);
    const norm = Number.isFinite(limitedNorm) ? this.gradientNorm(others) : limitedNorm;
    if (Number.isFinite(norm)) {
      const step = ++this.steps;
      for (const [name, value] of this.trained) {
        const limit = tttStepLimit !== undefined && isTttModule(name) ? tttStepLimit / limited.length : undefined;
        const clipped = limit === undefined ? Math.min(1, (clip ?? Infinity) / (norm + 1e-6)) : 1;
        const fullRate = (isTttModule(name) ? rates.ttt : undefined) ?? rates.default;
        const old = this.moments.get(name);
        const { tensor, ...moments } = tf.tidy(() => {
          const gradient = value.gradient ?? tf.zerosLike(value.tensor);
          const mixed = (before: Tensor | undefined, beta: number, part: Tensor): Tensor =>
            before ? tf.add(tf.mul(before, beta), part) : part;
          const first = mixed(old?.exp_avg, BETA_1, tf.mul(gradient, clipped * (1 - BETA_1)));
          const second = mixed(old?.exp_avg_sq, BETA_2, tf.mul(tf.square(gradient), clipped ** 2 * (1 - BETA_2)));
          const correction = Math.sqrt(1 - BETA_2 ** step);
          const sensitivity = (): number => at(tf.sum(tf.sqrt(second)).dataSync(), 0) / correction;
          const rate = limit === undefined ? fullRate : Math.min(fullRate, limit / sensitivity());
          const change = tf.mul(
            tf.div(first, tf.add(tf.sqrt(second), EPSILON * correction)),
            (rate * correction) / (1 - BETA_1 ** step),
          );
          const decayed =
            weightDecay > 0 && value.tensor.rank > 1 ? tf.mul(value.tensor, 1 - rate * weightDecay) : value.tensor;
          return { tensor: tf.sub(decayed, change), exp_avg: first, exp_avg_sq: second };
        });
        this.replace(name, value, tensor, moments);
      }
      this.teacher?.follow();
    }
    this.discardGradients();
    return norm;
  }

  async save(path: string): Promise<void> {
    const tensors = [...this.trained].flatMap(([name, { tensor }]) => [
      ...Object.entries({ value: tensor, ...this.moments.get(name) }).map(([kind, values]) =>
        toWrite(`${kind}/${name}`, values),
      ),
      ...(this.steps > 0 ? [{ name: `step/${name}`, shape: [], values: async () => Float32Array.of(this.steps) }] : []),
    ]);
    for (const [name, average] of this.teacher?.averages ?? []) tensors.push(toWrite(`teacher/${name}`, average));
    await writeSafetensors(
      path,
      tensors.sort((a, b) => ascending(a.name, b.name)),
      "float32",
    );
  }

  async load(path: string): Promise<void> {
    const saved = await openSafetensors(path);
    for (const [name, value] of this.trained) {
      async function read(kind: string): Promise<Tensor> {
        const stored = saved.get(`${kind}/${name}`);
        if (!stored) throw new InputError(`${path} has no ${kind} of ${name}.`);
        return tf.tensor(await stored.read(), value.tensor.shape);
      }
      this.steps = (await saved.get(`step/${name}`)?.read())?.[0] ?? 0;
      const moments =
        this.steps > 0 ? { exp_avg: await read("exp_avg"), exp_avg_sq: await read("exp_avg_sq") } : undefined;
      this.replace(name, value, await read("value"), moments);
      if (this.teacher?.averages.has(name)) this.teacher.set(name, await read("teacher"));
    }
    this.discardGradients();
  }

  dispose(): void {
    tf.dispose([...this.moments.values()]);
    this.teacher?.dispose();
  }
}
