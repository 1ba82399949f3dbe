import { threePhases } from "../../bench/measurements/three-phases.js";
import { recordMeasurements } from "../checks/measurements.js";
import { benchSetting } from "../checks/models.js";
import type { Part } from "../runner/part.js";

export const chain: Part = {
  name: "chain",
  about: "a chain of lora, ttt and ridge: its time, its log and the GPU's idle share",
  async run(place, record) {
    const [measured] = await recordMeasurements(record, threePhases(await benchSetting(place, record)));
    record.atLeast("phases that were trained", measured?.log?.filter((line) => / Phase /.test(line)).length ?? 0, 3);
    if (place.device === "cuda") record.atLeast("the GPU's mean use", measured?.meanUse ?? NaN, 0.01);
  },
};
