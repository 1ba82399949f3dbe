import { type Comparison, withExactEngine, withSubject } from "../checks/comparison.js";
import { KEPT_CHECKS } from "../checks/kept.js";
import { checkReference } from "../checks/reference.js";
import { checkTraining, SETUPS } from "../checks/training.js";
import type { Part, Recorder } from "../runner/part.js";

/** float32 has attention code of its own on a GPU, and limits tight enough to show any fault in recomputing. */
const SUBJECTS = {
  bfloat16: { precision: "bfloat16", compile: "off" },
  "float32, recomputed": { precision: "float32", compile: "off", recompute: "all" },
} as const;

export async function checkConformance(comparison: Comparison, record: Recorder): Promise<void> {
  for (const vectors of ["qwen3-ttt", "llama-ttt"])
    await record.section(vectors, (section) => checkReference(comparison, section, vectors));
  for (const [method, setup] of Object.entries(SETUPS))
    await record.section(method, (section) => checkTraining(comparison, section, setup));
  for (const [method, check] of Object.entries(KEPT_CHECKS))
    await record.section(method, (section) => check(comparison, section));
}

export const conformance: Part = {
  name: "conformance",
  about: "plain torch, against the reference vectors and float32 on the CPU",
  run: (place, whole) =>
    withExactEngine(async (exact) => {
      for (const [name, settings] of Object.entries(SUBJECTS)) {
        await whole.section(name, (record) =>
          withSubject(settings, { exact, place }, record, (comparison) => checkConformance(comparison, record)),
        );
      }
    }),
};
