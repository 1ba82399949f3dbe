// An engine against what In-Place TTT's reference implementation computed, in tests/vectors.
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { range, sum } from "es-toolkit";
import { readModelConfig } from "../../src/engines/checkpoint/model-config.js";
import { packageFolder } from "../../src/support/places.js";
import type { Recorder } from "../runner/part.js";
import { type Comparison, checkDecoding, checkGradients, checkScores } from "./comparison.js";
import { gaps, joined, rms } from "./numbers.js";
import { firstStep, readTensors } from "./tensors.js";

/** The vectors' row is packed this many times, so that a pass is long enough for a GPU's own paths. */
const COPIES = 8;

interface Expected {
  tokens: number[];
  logprobs: number[];
  logprobsFastWeightsOff: number[];
  loss: number;
  greedy: { promptTokens: number };
}

async function readVectors(name: string): Promise<{ folder: string; expected: Expected; tokens: Int32Array }> {
  const folder = join(packageFolder, "tests", "vectors", name);
  const expected: Expected = JSON.parse(await readFile(`${folder}.expected.json`, "utf8"));
  return { folder, expected, tokens: Int32Array.from(expected.tokens) };
}

export async function checkReferenceScores(
  { subject, limits }: Comparison,
  record: Recorder,
  name: string,
): Promise<void> {
  const { folder, expected, tokens } = await readVectors(name);
  await subject.load(folder);
  // On both sides of each model's first chunk boundary.
  const lengths = [50, 2, 12, 13, 16, 17, 33, ...range(COPIES).map(() => tokens.length)];
  const rows = lengths.map((length) => ({ tokens: tokens.subarray(0, length) }));
  for (const fastWeights of [true, false]) {
    const scores = fastWeights ? expected.logprobs : expected.logprobsFastWeightsOff;
    const actual = await subject.score(rows, { fastWeights });
    const wanted = lengths.map((length) => scores.slice(0, length - 1));
    checkScores(
      record,
      `packed scores, fast weights ${fastWeights ? "on" : "off"}`,
      joined(actual),
      joined(wanted),
      limits.score,
    );
  }
  const effect = rms(gaps(expected.logprobs, expected.logprobsFastWeightsOff));
  record.atLeast("the fast weights' effect, which the limit must not hide", effect, 2 * limits.score);
}

export async function checkReference(comparison: Comparison, record: Recorder, name: string): Promise<void> {
  const { subject, exact, limits, place } = comparison;
  const { folder, expected, tokens } = await readVectors(name);
  await checkReferenceScores(comparison, record, name);
  await exact.load(folder);
  await checkDecoding(comparison, record, tokens, expected.greedy.promptTokens);

  const gradients = await readTensors(`${folder}.gradients.safetensors`);
  const { ttt } = await readModelConfig(folder);
  await subject.beginPhase({ seed: 1, lora: null, ttt, tensors: [...gradients.keys()] });
  const losses = await subject.forwardBackward(range(COPIES).map(() => ({ tokens, nextTokenWeight: 1 / COPIES })));
  record.atMost("loss, error for each token", Math.abs(sum([...losses]) - expected.loss) / tokens.length, limits.score);
  checkGradients(record, (await firstStep(subject, 0, place.scratch)).gradients, gradients, limits.gradient);
}
