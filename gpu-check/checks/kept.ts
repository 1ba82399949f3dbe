// Ridge, a cartridge and carried fast weights, against float32 on the CPU.
import { randomRow } from "../../bench/random-model.js";
import type { Engine, PhaseSetup } from "../../src/engines/contract.js";
import type { Recorder } from "../runner/part.js";
import { type Comparison, checkDecoding, checkGradients, checkScores } from "./comparison.js";
import { tinyModel } from "./models.js";
import { gaps, joined, rms } from "./numbers.js";
import { firstStep } from "./tensors.js";
import { SETUPS } from "./training.js";

const PREFIX_POSITIONS = 48;
const rows = [300, 40, 129].map((length) => ({ tokens: randomRow(`kept ${length}`, length), nextTokenWeight: 1 }));
const opening = randomRow("opening", PREFIX_POSITIONS);

/** Does the same on both engines. The scores must then agree, and have moved by more than the limit could hide. */
async function checkChange(
  { subject, exact, limits, place }: Comparison,
  record: Recorder,
  setup: PhaseSetup,
  change: (engine: Engine) => Promise<unknown>,
  asked: Parameters<Engine["score"]>[0] = rows,
): Promise<void> {
  const folder = await tinyModel(place);
  await exact.load(folder);
  const before = joined(await exact.score(asked));
  const scores: number[][] = [];
  for (const engine of [exact, subject]) {
    await engine.load(folder).then(() => engine.beginPhase(setup, opening));
    await change(engine);
    scores.push(joined(await engine.score(asked)));
  }
  const [expected = [], actual = []] = scores;
  record.atLeast("its effect, which the limit must not hide", rms(gaps(expected, before)), 2 * limits.score);
  checkScores(record, "scores", actual, expected, limits.score);
}

export const KEPT_CHECKS: Record<string, (comparison: Comparison, record: Recorder) => Promise<void>> = {
  ridge(comparison, record) {
    const layers = [1, 3];
    const tensors = layers.map((layer) => `model.layers.${layer}.mlp.down_proj.weight`);
    return checkChange(comparison, record, { seed: 1, lora: null, ttt: null, tensors, ridge: layers }, (engine) =>
      engine.forwardBackward(rows).then(() => engine.ridgeStep?.({ rate: 0.3, damping: 1 })),
    );
  },
  async cartridge(comparison, record) {
    const { subject, exact, limits, place } = comparison;
    const setup = { seed: 1, lora: null, ttt: null, tensors: [], prefix: PREFIX_POSITIONS };
    await checkChange(comparison, record, setup, (engine) => engine.forwardBackward(rows));
    await checkDecoding(comparison, record, randomRow("decoded", 100), 60);
    const ours = await firstStep(subject, 0, place.scratch);
    const theirs = await firstStep(exact, 0, place.scratch);
    checkGradients(record, ours.gradients, theirs.gradients, limits.gradient);
  },
  "carried fast weights"(comparison, record) {
    const setup = { ...SETUPS.TTT, ttt: { ...SETUPS.TTT.ttt, rate: 3 }, tttStart: "next-token" as const };
    const led = rows.map(({ tokens }) => ({ tokens, earlier: [tokens.subarray(0, 35)] }));
    return checkChange(
      comparison,
      record,
      setup,
      async (engine) => engine.carryFastWeights?.(rows, { scale: 1 / rows.length, fold: false }),
      led,
    );
  },
};
