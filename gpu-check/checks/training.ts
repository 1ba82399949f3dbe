// An engine against float32 on the CPU, from the same trained values, on rows long enough for a GPU's own paths.
import { mkdtemp } from "node:fs/promises";
import { join } from "node:path";
import { range } from "es-toolkit";
import { randomRow } from "../../bench/random-model.js";
import type { Engine, PhaseSetup, TrainingRow } from "../../src/engines/contract.js";
import { openSafetensors, writeSafetensors } from "../../src/engines/in-process/safetensors.js";
import type { Recorder } from "../runner/part.js";
import { type Comparison, checkDecoding, checkGradients, checkScores, LIMITS } from "./comparison.js";
import { tinyModel } from "./models.js";
import { gaps, joined, relativeError, rms } from "./numbers.js";
import { firstStep, plainStep, readTensors, type Tensors } from "./tensors.js";

/** From 4,096 tokens a GPU uses cuDNN, here with padding, and the others use flash attention. */
const LENGTHS = { cuda: [300, 4250, 2, 129], cpu: [30, 540, 2, 129] };
/** The continuation crosses a chunk boundary at both lengths. */
const CONTINUATION_TOKENS = 40;
const RATE = 0.01;
const ADAM_EPSILON = 1e-8;

const modules = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"];
const ttt = { layers: [0, 2], chunk: 32, rate: 1, projection: true, target: "hidden_states" as const, updateCap: null };
const sparse = ttt.layers.flatMap((layer) =>
  ["down_proj", "ttt_conv", "ttt_proj"].map((name) => `model.layers.${layer}.mlp.${name}.weight`),
);

export const SETUPS = {
  LoRA: { seed: 1, lora: { rank: 8, alpha: 16, layers: range(4), modules }, ttt: null, tensors: [] },
  TTT: { seed: 1, lora: null, ttt, tensors: sparse },
  "all weights": { seed: 1, lora: null, ttt: { ...ttt, updateCap: 0.1 }, tensors: "all" },
} satisfies Record<string, PhaseSetup>;

/** New adapters and TTT modules start at zero, which would hide most faults. So both engines start one step on. */
async function writeTrainedValues(exact: Engine, rows: TrainingRow[], scratch: string): Promise<string> {
  const state = join(scratch, "state.safetensors");
  const file = join(scratch, "values.safetensors");
  await exact.forwardBackward(rows);
  await exact.optimStep(plainStep(RATE));
  await exact.saveState(state);
  const values = [...(await openSafetensors(state))].filter(([name]) => name.startsWith("value/"));
  await writeSafetensors(
    file,
    values.map(([name, { shape, read }]) => ({ name, shape, values: read })),
    "float32",
  );
  return file;
}

/** Adam's first step is known from the gradient alone, so it can be held to float32 whatever the precision. */
function checkUpdate(
  record: Recorder,
  before: Tensors,
  { gradients, values }: Record<"gradients" | "values", Tensors>,
): void {
  const inOrder = (tensors: Tensors): number[] => joined([...before.keys()].map((name) => tensors.get(name) ?? []));
  const expected = inOrder(gradients).map((gradient) => (-RATE * gradient) / (Math.abs(gradient) + ADAM_EPSILON));
  const error = relativeError(gaps(inOrder(values), inOrder(before)), expected);
  record.atMost("AdamW's update, relative error", error, LIMITS.float32.gradient);
}

export async function checkTraining(
  comparison: Comparison,
  record: Recorder,
  setup: PhaseSetup,
  model?: string,
): Promise<void> {
  const { subject, exact, limits, place } = comparison;
  const folder = model ?? (await tinyModel(place));
  const rows = LENGTHS[place.device].map((length) => ({
    tokens: randomRow(`row of ${length}`, length),
    nextTokenWeight: 1e-3,
  }));
  const longest = rows.reduce((most, row) => (row.tokens.length > most.tokens.length ? row : most)).tokens;
  async function scoresApart(switches = {}): Promise<number[]> {
    const scores: Float32Array[] = [];
    for (const row of rows) scores.push(...(await exact.score([row], switches)));
    return joined(scores);
  }

  await exact.load(folder).then(() => exact.beginPhase(setup));
  const valuesFile = await writeTrainedValues(exact, rows.slice(0, 1).concat(rows.slice(-1)), place.scratch);
  await subject.load(folder).then(() => subject.beginPhase(setup));
  for (const engine of [exact, subject]) await engine.loadState(valuesFile);

  const expected = await scoresApart();
  const switchedOff = await scoresApart({ adapters: false, fastWeights: false });
  record.atLeast(
    "the effect of adapters or fast weights, which the limit must not hide",
    rms(gaps(expected, switchedOff)),
    2 * limits.score,
  );
  checkScores(record, "packed scores", joined(await subject.score(rows)), expected, limits.score);
  await checkDecoding(comparison, record, longest, longest.length - CONTINUATION_TOKENS);

  const exports = [];
  for (const dtype of ["float32", "bfloat16"] as const) {
    const request = { folder: await mkdtemp(join(place.scratch, "export-")), dtype, link: false };
    await subject.exportCheckpoint(request);
    exports.push(request);
  }

  await subject.forwardBackward(rows);
  for (const row of rows) await exact.forwardBackward([row]);
  const stepped = await firstStep(subject, RATE, place.scratch);
  checkGradients(record, stepped.gradients, (await firstStep(exact, 0, place.scratch)).gradients, limits.gradient);
  checkUpdate(record, await readTensors(valuesFile, "value/"), stepped);

  // What trains is held in float32, so an export loses only what its own type rounds away.
  for (const { folder: exported, dtype } of exports) {
    await exact.load(exported);
    checkScores(record, `export in ${dtype}`, await scoresApart(), expected, LIMITS[dtype].score);
  }
}
