// A bad value is one problem. Its absence, once it has been set aside, is no second one.
import { expect, test } from "vitest";
import { plan, resultOf } from "../../src/index.js";
import { counting, environmentRecipe } from "../environments/helpers.js";
import { stageRecipe } from "../helpers/learning.js";
import { lora, tinyFilings, tinyRecipe } from "../helpers/tiny-recipe.js";

const RECIPES = {
  filings: () =>
    tinyRecipe({
      filings: tinyFilings([2015, 2016], 40),
      data: { validation: 0.3 },
      phases: [lora(2015, { gate: true }), { periods: [2016], method: "lora" }],
    }),
  quarters: () => tinyRecipe({ data: { period: "quarter" }, phases: [lora("2015-Q1")] }),
  stages: () => stageRecipe({ phases: [{ stages: ["one"], method: "lora" }] }),
  environment: () => environmentRecipe(counting(), [{ method: "icl" }], { stage: { episodes: { turns: 2 } } }),
};

const placesOf = (kind, ...set) =>
  resultOf(plan(RECIPES[kind]().file, { set })).catch(({ problems }) => problems.map(({ place }) => place));

test.for([
  ["filings", "phases.0.gate={ margin: -0.01 }", "phases[0].gate.margin"],
  ["filings", "data.validation=2", "data.validation"],
  ["filings", "data=5", "data"],
  ["filings", "phases.1.periods=[soon]", "phases[1].periods[0]"],
  ["filings", "phases.1.periods=2016", "phases[1].periods"],
  ["quarters", "data.period=quartr", "data.period"],
  ["stages", "stages=5", "stages"],
  ["stages", "stages.0.train=5", "stages[0].train"],
  ["stages", "stages.0.eval=5", "stages[0].eval"],
  ["stages", "phases.0.stages=[no way]", "phases[0].stages[0]"],
  ["environment", "stages.0.environment=main.py", "stages[0].environment"],
  [
    "environment",
    "stages.0.environment={ kind: mail, chains: { train: 0, heldOut: 1 } }",
    "stages[0].environment.chains.train",
  ],
])("in a recipe of %s, %s is only a problem of %s", async ([kind, change, place]) => {
  expect(await placesOf(kind, change)).toEqual([place]);
});

test("a bad value hides no problem of another setting", async () => {
  const places = await placesOf("filings", "phases.0.gate={ margin: -1 }", "phases.0.layers=[9]", "data.validation=2");
  expect(places.sort()).toEqual(["data.validation", "phases[0].gate.margin", "phases[0].layers"]);
});
