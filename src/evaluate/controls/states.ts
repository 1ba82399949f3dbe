// The controls that are simply another state of the model.

import { gainWithUnit } from "../../gain/stats/format.js";
import type { ControlDescriptor } from "./control.js";

export const stateless: ControlDescriptor<"stateless"> = {
  name: "stateless",
  meaning: "the same model with no memory",
  runsByDefault: true,
  answersVerdictRows: true,
  needs: [],
  predicts: { state: "stateless" },
};

export const reset: ControlDescriptor<"reset"> = {
  name: "reset",
  meaning: "the same phase trained alone from the base model",
  runsByDefault: false,
  answersVerdictRows: false,
  needs: ["training"],
  predicts: { state: "reset" },
};

export const fastWeightsOff: ControlDescriptor<"fast-weights-off"> = {
  name: "fast-weights-off",
  meaning: "the same checkpoint with no updates while it reads",
  runsByDefault: true,
  answersVerdictRows: false,
  needs: ["fast weights"],
  predicts: { state: "trained", fastWeights: false },
};

export const previous: ControlDescriptor<"previous"> = {
  name: "previous",
  meaning: "the state that the phase started from",
  verdictNote: (skill) =>
    `Against the state one phase earlier (previous), the gain is ${gainWithUnit(skill)}. The first phase, which starts from the untrained model, has no part in that.`,
  runsByDefault: false,
  answersVerdictRows: true,
  needs: [],
  predicts: { state: "previous" },
};
