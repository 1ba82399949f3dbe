import { TOLERANCE } from "../../bench/setting.js";
import { evaluation, tttStep } from "../../bench/steps.js";
import { recordMeasurements } from "../checks/measurements.js";
import { benchSetting, withCompiling } from "../checks/models.js";
import type { Part } from "../runner/part.js";

export const speedOfTtt: Part = {
  name: "speed-ttt",
  about: "a TTT step beside one with no fast weights, and evaluation beside generate",
  async run(place, whole) {
    const uncompiled = await benchSetting(place, whole, "present");
    const setting = place.device === "cuda" ? withCompiling(uncompiled) : uncompiled;
    await whole.section("TTT step", async (record) => {
      const [fast, slow] = await recordMeasurements(record, tttStep(setting), setting.rate);
      // New fast weights add nothing yet, so the down projections' gradients are the same, and K's comes on top.
      const ratio = (fast?.gradNorm ?? NaN) / (slow?.gradNorm ?? NaN);
      record.atLeast("gradient norm over that with no fast weights", ratio, 1 - TOLERANCE.bfloat16);
    });
    await whole.section("evaluation", async (record) => {
      const measured = await recordMeasurements(record, evaluation(setting), setting.rate);
      record.atLeast("sides that finished, of gainchain and the peer", measured.length, 2);
    });
  },
};
