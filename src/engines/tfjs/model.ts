// A checkpoint's tensors, and what a phase attaches to them.

import type { LoraConfig, PhaseSetup } from "../contract.js";
import { type Architecture, EMBEDDING, HEAD, partOf, shapesOf, tttShapes } from "../in-process/architecture.js";
import type { Pause } from "../in-process/common.js";
import { type StoredTensor, sizeOf } from "../in-process/safetensors.js";
import { openWeights } from "../in-process/weights.js";
import { tf } from "./library.js";
import { adapterStart, projectionStart } from "./starting-values.js";
import { constant, dispose, type Value } from "./tape.js";

export class Model {
  readonly tensors = new Map<string, Value>();
  lora: LoraConfig | null = null;

  private constructor(
    readonly folder: string,
    public architecture: Architecture,
    readonly stored: Map<string, StoredTensor>,
  ) {}

  static async load(folder: string, pause: Pause): Promise<Model> {
    const { architecture, stored } = await openWeights(folder);
    const model = new Model(folder, architecture, stored);
    const needed = shapesOf(architecture);
    try {
      for (const [name, { shape, read }] of model.stored) {
        if (needed.has(name)) model.add(name, await read(), shape);
        await pause(0);
      }
    } catch (error) {
      model.dispose();
      throw error;
    }
    return model;
  }

  private add(name: string, values: Float32Array, shape: number[]): void {
    this.tensors.set(name, constant(tf.tensor(values, shape)));
  }

  /** A tied head is the embedding. */
  find(name: string): Value | undefined {
    return this.tensors.get(name === HEAD && this.architecture.tied ? EMBEDDING : name);
  }

  get(name: string): Value {
    const value = this.find(name);
    if (!value) throw new Error(`The model has no tensor ${name}.`);
    return value;
  }

  /** Of the projection called `part`, where it has one. */
  adapterOf(part: string): { a: Value; b: Value; scale: number } | undefined {
    const a = this.find(`${part}.lora_A`);
    return a && this.lora ? { a, b: this.get(`${part}.lora_B`), scale: this.lora.alpha / this.lora.rank } : undefined;
  }

  /** Returns the tensors that train. */
  attach({ seed, lora, ttt, tensors }: PhaseSetup): Map<string, Value> {
    const { hidden } = this.architecture;
    const wanted = tttShapes(hidden, ttt);
    for (const name of tttShapes(hidden, this.architecture.ttt).keys()) {
      if (wanted.has(name)) continue;
      dispose(this.get(name));
      this.tensors.delete(name);
    }
    for (const [name, shape] of wanted) {
      if (this.tensors.has(name)) continue;
      const layer = name.split(".")[2];
      this.add(
        name,
        name.includes("ttt_proj")
          ? projectionStart(seed, `${layer}.ttt_proj`, hidden)
          : new Float32Array(sizeOf(shape)),
        shape,
      );
    }
    for (const layer of lora?.layers ?? []) {
      for (const module of lora?.modules ?? []) {
        const part = partOf(layer, module);
        const rank = lora?.rank ?? 0;
        const [outputs = 0, inputs = 0] = this.get(`${part}.weight`).tensor.shape;
        this.add(`${part}.lora_A`, adapterStart(seed, `${layer}.${module}`, rank, inputs), [rank, inputs]);
        this.add(`${part}.lora_B`, new Float32Array(outputs * rank), [outputs, rank]);
      }
    }
    this.lora = lora;
    this.architecture = { ...this.architecture, ttt };
    const names = [...this.tensors.keys()].filter((name) => tensors === "all" || name.includes(".lora_"));
    const trained = new Map([...names, ...(tensors === "all" ? [] : tensors)].map((name) => [name, this.get(name)]));
    for (const value of trained.values()) value.wantsGradient = true;
    return trained;
  }

  dispose(): void {
    for (const value of this.tensors.values()) dispose(value);
    this.tensors.clear();
  }
}
