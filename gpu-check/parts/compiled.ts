import { FP8_LIMITS, withExactEngine, withSubject } from "../checks/comparison.js";
import { withKernels } from "../checks/models.js";
import { checkReferenceScores } from "../checks/reference.js";
import { checkTraining, SETUPS } from "../checks/training.js";
import type { Part } from "../runner/part.js";
import { checkConformance } from "./conformance.js";

export const compiled: Part = {
  name: "compiled",
  about: "the same with Triton kernels and CUDA graphs, in bfloat16 and with FP8",
  run: (place, whole) =>
    withExactEngine(async (exact) => {
      const settings = { precision: "bfloat16", ...withKernels(place) } as const;
      // A CPU has no kernels, so there this would repeat the conformance part.
      if (place.device === "cuda") {
        await whole.section("bfloat16", (record) =>
          withSubject(settings, { exact, place }, record, (comparison) => checkConformance(comparison, record)),
        );
      }
      await whole.section("FP8", (record) =>
        withSubject({ ...settings, matmul: "fp8" }, { exact, place }, record, async (given) => {
          const comparison = { ...given, limits: FP8_LIMITS };
          await record.section("qwen3-ttt", (section) => checkReferenceScores(comparison, section, "qwen3-ttt"));
          for (const method of ["LoRA", "TTT"] as const)
            await record.section(method, (section) => checkTraining(comparison, section, SETUPS[method]));
        }),
      );
    }),
};
