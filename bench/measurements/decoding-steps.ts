// The time of one decoding step, without the prefill: the difference between a long reply's time and a short one's.
import { range } from "es-toolkit";
import type { Engine, PhaseSetup } from "../../src/engines/contract.js";
import { weighted } from "../../src/learn/losses/likelihood.js";
import { randomRow } from "../random-model.js";
import { type Measurement, retypedSetting, type Setting, withLoadedModel } from "../setting.js";
import { best, loraSetup, secondsOf, timedStep, tttSetup } from "./steps.js";

/** One chunk closes in the prompt, so that its update is in use, and the next between the two replies' ends. */
const LENGTHS = {
  cuda: { prompt: 256, short: 16, long: 144, chunk: 160 },
  cpu: { prompt: 32, short: 2, long: 18, chunk: 20 },
};
const GREEDY = { samples: 1, temperature: 0, topP: 1, stopTokens: [], given: [] };

const lengthsOf = ({ info }: Setting) => LENGTHS[info.device === "cuda" ? "cuda" : "cpu"];

async function* timedSteps(
  engine: Engine,
  setting: Setting,
  { name, setup, rowCounts }: { name: string; setup: PhaseSetup; rowCounts: number[] },
): AsyncGenerator<Measurement> {
  const { prompt, short, long } = lengthsOf(setting);
  await engine.beginPhase(setup);
  // New adapters and TTT modules are zero, which an engine could skip.
  await timedStep(engine, weighted([{ name: "row", tokens: randomRow("step", 2 * prompt), firstTarget: 1 }]));
  for (const rows of rowCounts) {
    function timedReplies(round: number, maxNewTokens: number): Promise<number> {
      // New prompts each time, so that none is cached.
      const prompts = range(rows).map((seed) => ({
        tokens: randomRow([rows, round, maxNewTokens, seed].join(), prompt),
        seed,
      }));
      return secondsOf(() => engine.sample(prompts, { ...GREEDY, maxNewTokens }));
    }
    const longSeconds: number[] = [];
    const shortSeconds: number[] = [];
    for (const round of range(setting.rounds + 1)) {
      longSeconds.push(await timedReplies(round, long));
      shortSeconds.push(await timedReplies(round, short));
    }
    yield {
      id: `decoding ${name} ${rows}`,
      work: `Decoding step, ${name}, ${rows} × ${prompt}`,
      who: "gainchain",
      tokens: rows,
      seconds: (best(longSeconds) - best(shortSeconds)) / (long - short),
      firstSeconds: longSeconds[0],
    };
  }
}

export function decodingSteps(setting: Setting): AsyncGenerator<Measurement> {
  return withLoadedModel(setting, async function* (engine) {
    yield* timedSteps(engine, setting, { name: "adapter", setup: loraSetup(setting), rowCounts: [1, 16, 64] });

    await engine.load(setting.folder);
    const setup = tttSetup(setting, lengthsOf(setting).chunk);
    yield* timedSteps(engine, setting, { name: "fast weights", setup, rowCounts: [16] });

    const mistral = await retypedSetting(setting, "mistral");
    await engine.load(mistral.folder);
    yield* timedSteps(engine, mistral, { name: "Mistral", setup: loraSetup(mistral), rowCounts: [16] });
  });
}
