import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { zip } from "es-toolkit";
import { inventedData } from "../../bench/filings.js";
import type { RecipeInput } from "../../src/index.js";
import { gainchain, killedRun } from "../checks/killed-run.js";
import { tinyModel, withKernels } from "../checks/models.js";
import { distance, type Outcome, outcomeOf } from "../checks/run-outcome.js";
import type { Part, Workplace } from "../runner/part.js";

const PHASES = ["2015-lora", "2016-ttt", "2017-lora"];
/** After two saved states, and between two. */
const KILLS = { kernel: "2015-lora", controller: "2016-ttt", step: 10 };
/**
 * Two runs on a GPU differ by rounding. So the yardstick is all that rounding can do: the distance from an unbroken
 * run in bfloat16 to one in float32. Two runs in bfloat16 may each be that far out. Two in float32 must be far closer,
 * which is what shows a state restored a little wrongly. On the CPU they must be equal.
 */
const SHARES_OF_ROUNDING = { cuda: { bfloat16: 2, float32: 0.1 }, cpu: { bfloat16: 0 } };

async function writeRecipe(place: Workplace, precision: "bfloat16" | "float32"): Promise<string> {
  const training = { steps: 24, batchSize: 2, saveEvery: 4, learningRate: 3e-4 };
  const recipe: RecipeInput = {
    model: await tinyModel(place),
    engine: { device: place.device, precision, ...withKernels(place) },
    data: await inventedData(place.scratch, [2015, 2016, 2017, 2018], 24, place.device === "cuda" ? 640 : 96),
    prompt: { system: "", user: "{text}" },
    phases: [
      { period: 2015, method: "lora", rank: 4, ...training },
      { period: 2016, method: "ttt", layers: [0, 2], chunk: 32, fastRate: 0.3, ...training },
      { period: 2017, method: "lora", rank: 4, ...training },
    ],
    evaluate: { samples: 2, maxNewTokens: 3, walkForward: "heldOut", lossDocuments: 2 },
    // In bfloat16, a checkpoint's own rounding would be larger than what is looked for.
    checkpoints: { dtype: "float32" },
  };
  const file = join(place.scratch, `${precision}.json`);
  await writeFile(file, JSON.stringify(recipe));
  return file;
}

export const resume: Part = {
  name: "resume",
  about: "a LoRA, TTT, LoRA chain whose kernel and controller are killed, against an unbroken one",
  async run(place, whole) {
    async function unbrokenRun(precision: "bfloat16" | "float32"): Promise<Outcome & { recipe: string }> {
      const recipe = await writeRecipe(place, precision);
      const out = join(place.scratch, `unbroken-${precision}`);
      await gainchain("run", recipe, "--out", out);
      return { ...(await outcomeOf(out, PHASES)), recipe };
    }
    const bfloat16 = await unbrokenRun("bfloat16");
    whole.ranOn(bfloat16.engine);
    const unbroken = { bfloat16, float32: await unbrokenRun("float32") };

    for (const [precision, share] of Object.entries(SHARES_OF_ROUNDING[place.device])) {
      await whole.section(precision, async (record) => {
        const expected = unbroken[precision as keyof typeof unbroken];
        const out = join(place.scratch, `killed-${precision}`);
        await killedRun(record, expected.recipe, out, KILLS);
        const resumed = await outcomeOf(out, PHASES);
        const unlike = zip(resumed.course, expected.course).filter(([value, other]) => value !== other);
        record.atMost("steps and predictions that are missing, repeated or out of order", unlike.length, 0);
        for (const kind of ["losses", "weights", "probabilities"] as const) {
          const rounding = distance(unbroken.bfloat16, unbroken.float32, kind);
          record.figure(`${kind}, distance between the precisions`, rounding);
          record.atMost(`${kind}, distance from the unbroken run`, distance(resumed, expected, kind), share * rounding);
        }
      });
    }
  },
};
