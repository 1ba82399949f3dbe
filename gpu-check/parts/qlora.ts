import { mkdtemp } from "node:fs/promises";
import { join } from "node:path";
import { randomRow } from "../../bench/random-model.js";
import { at } from "../../src/support/lists.js";
import { checkDecoding, checkGradients, checkScores, withExactEngine, withSubject } from "../checks/comparison.js";
import { tinyModel } from "../checks/models.js";
import { gaps, rms } from "../checks/numbers.js";
import { firstStep, plainStep } from "../checks/tensors.js";
import { SETUPS } from "../checks/training.js";
import type { Part } from "../runner/part.js";

const CONTINUATION_TOKENS = 40;

export const qlora: Part = {
  name: "qlora",
  about: "an adapter on a 4-bit base, against its merged export in float32 on the CPU",
  async run(place, record) {
    const base = await tinyModel(place);
    const tokens = randomRow("qlora", 300);
    const rows = [{ tokens, nextTokenWeight: 1e-3 }];
    const adapter = await mkdtemp(join(place.scratch, "adapter-"));
    const merged = await mkdtemp(join(place.scratch, "merged-"));
    const loading = { base, quantization: "nf4" as const };
    await withExactEngine((exact) =>
      withSubject({ precision: "bfloat16", compile: "off" }, { exact, place }, record, async (comparison) => {
        const { subject, limits } = comparison;
        await subject.load(base, { quantization: loading.quantization }).then(() => subject.beginPhase(SETUPS.LoRA));
        await subject.forwardBackward(rows);
        await subject.optimStep(plainStep(0.01));
        const request = { dtype: "float32" as const, link: false };
        await subject.exportCheckpoint({
          ...request,
          folder: adapter,
          base: { source: base, revision: null, digest: "" },
        });
        await subject.exportCheckpoint({ ...request, folder: merged });

        await exact.load(adapter, { base });
        const unquantised = at(await exact.score(rows), 0);
        await Promise.all([exact.load(merged), subject.load(adapter, loading)]);
        const expected = at(await exact.score(rows), 0);
        record.atLeast(
          "the effect of 4 bits, which the limit must not hide",
          rms(gaps(expected, unquantised)),
          2 * limits.score,
        );
        checkScores(record, "scores", at(await subject.score(rows), 0), expected, limits.score);
        await checkDecoding(comparison, record, tokens, tokens.length - CONTINUATION_TOKENS);

        await exact.load(adapter, loading);
        for (const engine of [subject, exact])
          await engine.beginPhase(SETUPS.LoRA).then(() => engine.forwardBackward(rows));
        const ours = await firstStep(subject, 0, place.scratch);
        const theirs = await firstStep(exact, 0, place.scratch);
        checkGradients(record, ours.gradients, theirs.gradients, limits.gradient);
      }),
    );
  },
};
