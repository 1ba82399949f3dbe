// What a finished run learned and said, from its folder.
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import type { EngineInfo } from "../../src/engines/contract.js";
import type { Prediction, Step } from "../../src/index.js";
import { at } from "../../src/support/lists.js";
import { gaps, joined, rms } from "./numbers.js";
import { readTensors } from "./tensors.js";

export interface Outcome {
  engine: EngineInfo;
  /** What rounding can't change: each step's number, tokens and rate, and which rows were asked. */
  course: string[];
  /** What it can. */
  numbers: Record<"losses" | "weights" | "probabilities", number[]>;
}

async function linesOf<Line>(out: string, phases: string[], file: string): Promise<Line[]> {
  const texts = await Promise.all(phases.map((phase) => readFile(join(out, "phases", phase, file), "utf8")));
  return texts.flatMap((text) => text.trimEnd().split("\n")).map((line) => JSON.parse(line));
}

export async function outcomeOf(out: string, phases: string[]): Promise<Outcome> {
  const { hardware, versions } = JSON.parse(await readFile(join(out, "run.json"), "utf8"));
  const steps = await linesOf<Step>(out, phases, "steps.jsonl");
  const predictions = await linesOf<Prediction>(out, phases, "predictions.jsonl");
  const weights = await readTensors(join(out, "phases", at(phases, phases.length - 1), "model", "model.safetensors"));
  return {
    engine: { ...hardware, versions },
    course: [
      ...steps.map(({ step, tokens, learningRate }) => `${step} ${tokens} ${learningRate}`),
      ...predictions.map(({ id, evalSet, arm }) => `${id} ${evalSet} ${arm}`),
    ],
    numbers: {
      losses: steps.map(({ loss }) => loss ?? NaN),
      weights: joined(weights.values()),
      probabilities: predictions.map(({ probabilities }) => probabilities?.up ?? NaN),
    },
  };
}

export function distance(one: Outcome, other: Outcome, kind: keyof Outcome["numbers"]): number {
  return rms(gaps(one.numbers[kind], other.numbers[kind]));
}
