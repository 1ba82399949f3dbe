// Ridge's step and its write, beside scoring the same rows.
import { range } from "es-toolkit";
import { weighted } from "../../src/learn/losses/likelihood.js";
import { ridge, ridgeSettings } from "../../src/learn/methods/ridge.js";
import { randomRow } from "../random-model.js";
import { type Measurement, type Setting, withLoadedModel } from "../setting.js";
import { best, contextOf, secondsOf } from "./steps.js";

/** Far fewer than a period has, so the solve counts for more here than it would there. */
const ROWS = 8;

export function ridgeWrite(setting: Setting): AsyncGenerator<Measurement> {
  const length = setting.row.length / ROWS;
  const rows = range(ROWS).map((row) => ({ name: "row", tokens: randomRow(`ridge ${row}`, length), firstTarget: 1 }));
  async function measured(who: string, work: () => Promise<unknown>): Promise<Measurement> {
    const seconds: number[] = [];
    for (const _ of range(setting.rounds + 1)) seconds.push(await secondsOf(work));
    return { id: "ridge", work: "Ridge", who, tokens: ROWS * length, seconds: best(seconds) };
  }
  return withLoadedModel(setting, async function* (engine) {
    const scored = rows.map(({ tokens }) => ({ tokens }));
    yield { ...(await measured("scoring", () => engine.score(scored))), isBaseline: true };
    const variants = [{ name: "default layers", layers: undefined as number[] | undefined }];
    if (setting.info.device !== "cuda") variants.push({ name: "last layer", layers: [setting.model.layers - 1] });
    for (const [place, { name, layers }] of variants.entries()) {
      const settings = ridgeSettings.parse({ method: "ridge", layers });
      if (place > 0) await engine.load(setting.folder);
      await engine.beginPhase({ seed: 1, ...ridge.setup(settings, contextOf(setting)) });
      const writes = { step: null, "step and write": { rate: settings.learningRate, damping: settings.damping } };
      for (const [kind, write] of Object.entries(writes)) {
        let gradNorm: number | undefined;
        const step = await measured(`${kind}, ${name}`, async () => {
          await engine.forwardBackward(weighted(rows, 1));
          gradNorm = await engine.ridgeStep?.(write);
        });
        yield { ...step, gradNorm };
      }
    }
  });
}
