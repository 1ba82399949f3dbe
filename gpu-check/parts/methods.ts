import { ridgeWrite } from "../../bench/measurements/ridge.js";
import { tttStep } from "../../bench/measurements/steps.js";
import { TOLERANCE } from "../../bench/setting.js";
import { recordMeasurements } from "../checks/measurements.js";
import { benchSetting, withSharedEngine } from "../checks/models.js";
import type { Part } from "../runner/part.js";

export const methods: Part = {
  name: "methods",
  about: "a TTT step beside one with no fast weights, and a ridge step beside scoring",
  run: async (place, whole) =>
    withSharedEngine(await benchSetting(place, whole), async (setting) => {
      await whole.section("TTT", async (record) => {
        const [fast, slow] = await recordMeasurements(record, tttStep(setting));
        // New fast weights add nothing yet, so the down projections' gradients are the same, and K's comes on top.
        const ratio = (fast?.gradNorm ?? NaN) / (slow?.gradNorm ?? NaN);
        record.atLeast("gradient norm over that with no fast weights", ratio, 1 - TOLERANCE.bfloat16);
      });
      await whole.section("ridge", async (record) => void (await recordMeasurements(record, ridgeWrite(setting))));
    }),
};
