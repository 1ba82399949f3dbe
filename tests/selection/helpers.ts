import { join } from "node:path";
import { range } from "es-toolkit";
import { fingerprint, json } from "../helpers/files.js";
import { stageRecipe } from "../helpers/learning.js";

/** Questions with one answer, which a tiny model learns in a few steps. */
export const saying = (name, count, answer) =>
  range(count).map((row) => ({ id: `${name}${row}`, prompt: `Case ${name} ${row}?`, completion: answer }));

export const stage = (name, answer, more = {}) => ({
  name,
  train: saying(name, 24, answer),
  eval: saying(`${name}-held`, 4, answer),
  ...more,
});

export const phase = (name, more = {}) => ({
  stage: name,
  method: "lora",
  rank: 2,
  learningRate: 3e-3,
  steps: 8,
  ...more,
});

export const validated = ({ stages = [stage("one", "yes")], data = {}, ...rest }) =>
  stageRecipe({ stages, data: { validation: 0.3, ...data }, ...rest });

export const weightsOf = (out) =>
  Object.fromEntries(Object.entries(fingerprint(out)).filter(([file]) => file.endsWith("/model/model.safetensors")));

export const phasesOf = (out) => json(join(out, "gain.json")).phases;
