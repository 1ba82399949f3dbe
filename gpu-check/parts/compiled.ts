import { join } from "node:path";
import { glob } from "tinyglobby";
import { withExactEngine, withSubject } from "../checks/comparison.js";
import { checkReference, checkReferenceScores } from "../checks/reference.js";
import { checkTraining, SETUPS } from "../checks/training.js";
import type { Part } from "../runner/part.js";

export const compiled: Part = {
  name: "compiled",
  about: "the same in bfloat16 with torch.compile",
  async run(place, record) {
    // An empty cache, so that what is in it afterwards shows that layers were compiled.
    const cache = join(place.scratch, "compiled");
    process.env.TORCHINDUCTOR_CACHE_DIR = cache;
    await withExactEngine((exact) =>
      withSubject({ precision: "bfloat16", compile: "on" }, { exact, place }, record, async (comparison) => {
        // A CPU takes minutes to compile the backward passes.
        const [methods, reference] =
          place.device === "cuda" ? [["LoRA", "TTT"] as const, checkReference] : [[], checkReferenceScores];
        for (const method of methods)
          await record.section(method, (own) => checkTraining(comparison, own, SETUPS[method]));
        await record.section("qwen3-ttt", (own) => reference(comparison, own, "qwen3-ttt"));
      }),
    );
    record.atLeast("modules that the compiler wrote", (await glob("**/*.py", { cwd: cache })).length, 1);
  },
};
