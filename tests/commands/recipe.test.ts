import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { plan, RecipeError, resultOf, run } from "../../src/index.js";
import { readRecipe } from "../../src/recipe/read.js";
import { packageFolder } from "../../src/support/places.js";
import { follow } from "../helpers/engine.js";
import { json, scratch, vectors, write } from "../helpers/files.js";
import { QWEN3_8B } from "../helpers/shapes.js";
import { tinyModel } from "../helpers/tiny-model.js";
import { lora, tinyFilings, tinyRecipe, ttt } from "../helpers/tiny-recipe.js";

const planned = (changes, set = []) => resultOf(plan(tinyRecipe(changes).file, { set }));
const refusal = (changes, set) =>
  planned(changes, set).then(
    () => "accepted",
    (error) => error.message,
  );

test("all problems come together, with line, place, value and remedy, before a folder or an engine", async () => {
  const { folder, recipe, out } = tinyRecipe();
  const file = write(
    join(folder, "recipe.yaml"),
    `model: ${recipe.model}
data:
  filings: filings.jsonl
  heldout: 0.2
  maxTokens: 5000
phases:
  - { period: 2015, method: loar }
  - { period: 2016, method: ttt, layers: [0, 4], learningRate: fast }
  - { period: 2031, method: lora, rnak: 4 }
`,
  );
  const { error, enginesOpened } = await follow((options) => run(file, { ...options, out }));
  expect(error).toBeInstanceOf(RecipeError);
  expect(error.message.split("\n").slice(1)).toEqual([
    "  line 4: data.heldout isn't a setting. Did you mean heldOut?",
    `  line 5: data.maxTokens is 5000, but the context of ${recipe.model} is 2,048 tokens. Lower it to 2048 or less.`,
    '  line 7: phases[0].method is "loar", but must be one of lora, ttt, study, icl, ace, gepa, sdft, grpo, sdpo, ridge, cartridge, retrieval, own.',
    '  line 8: phases[1].learningRate is "fast", but must be a number.',
    "  line 8: phases[1].layers has 4, but the model's layers are 0 to 3. Remove it.",
    "  line 9: phases[2].rnak isn't a setting. Did you mean rank?",
    "  line 9: phases[2].period has 2031, which has no filings. Periods with filings: 2015, 2016, 2017, 2018.",
  ]);
  expect([enginesOpened, existsSync(out)]).toEqual([0, false]);
});

test("a problem found only in the data leaves no folder either", async () => {
  const { file, out } = tinyRecipe({ phases: [lora(2031)] });
  expect((await follow((options) => run(file, { ...options, out }))).error).toBeInstanceOf(RecipeError);
  expect(existsSync(out)).toBe(false);
});

function without(file) {
  const folder = tinyModel();
  rmSync(join(folder, file));
  return folder;
}

test.each([
  [
    "no gated MLP",
    () => ({ model: tinyModel({ config: { model_type: "gpt2" } }) }),
    /phases\[1\]\.method is ttt, which needs a gated MLP/,
  ],
  ["no safetensors", () => ({ model: without("model.safetensors") }), /Only safetensors/],
  ["no tokenizer.json", () => ({ model: without("tokenizer.json") }), /has no tokenizer\.json.*save_pretrained/],
  ["no such model", () => ({ model: "./nowhere" }), /There is no folder .*nowhere/],
  ["quantised weights", () => ({ model: tinyModel({ config: { quantization_config: {} } }) }), /quantised/],
  [
    "a TTT layer beyond the last",
    () => ({ model: tinyModel({ config: { ...json(vectors, "qwen3-ttt/config.json"), ttt_layers: [0, 4] } }) }),
    /ttt_layers .* has 4, but its layers are 0 to 3/,
  ],
  [
    "a removed layer",
    () => ({ phases: [ttt(2015), ttt(2016, { layers: [2] })] }),
    /phases\[1\]\.layers .* removes 0.*reconfigure/,
  ],
  [
    "a changed chunk",
    () => ({ phases: [ttt(2015), lora(2016), ttt(2017, { chunk: 4 })] }),
    /phases\[2\]\.chunk changes 8 to 4/,
  ],
  ["nothing to train", () => ({ phases: [ttt(2015, { layers: [] })] }), /add train: all/],
  ["periods out of order", () => ({ phases: [lora(2016), lora(2015)] }), /2015 after 2016/],
  ["epochs and steps", () => ({ phases: [lora(2015, { epochs: 1, steps: 2 })] }), /both epochs and steps/],
  ["no period", () => ({ phases: [{ method: "lora" }] }), /phases\[0\]\.period is missing/],
  ["no phases", () => ({ phases: [] }), /phases is empty/],
  ["a name that is a path", () => ({ phases: [lora(2015, { name: "../x" })] }), /phases\[0\]\.name is "..\/x"/],
  [
    "one name twice",
    () => ({ phases: [lora(2015, { name: "a" }), lora(2016, { name: "a" })] }),
    /as is an earlier phase's/,
  ],
  ["a quarter among years", () => ({ phases: [lora("2015Q1")] }), /2015-Q1, a quarter, but data.period is year/],
  ["nothing held out", () => ({ data: { heldOut: 0.0001 } }), /none is held out/],
  ["everything held out", () => ({ data: { heldOut: 0.9999 } }), /all held out/],
  [
    "no room for the filing",
    () => ({ data: { maxTokens: 8 } }),
    /data.maxTokens is 8, but the prompt and answer take \d+ tokens/,
  ],
  ["an unknown field", () => ({ prompt: { user: "{text} {year}" } }), /must not have \{year\}/],
  ["a prompt without the filing", () => ({ prompt: { user: "Guess." } }), /has no \{text\}/],
  ["no such filings", () => ({ data: { filings: "absent.jsonl" } }), /No file matches .*absent.jsonl/],
  [
    "no labels",
    () => ({ filings: tinyFilings().map(({ return: _, ...rest }) => rest) }),
    /all dropped: 16 for no label/,
  ],
])("%s is refused by name", async (_name, changes, message) => {
  expect(await refusal(changes())).toMatch(message);
});

test("a plan names its phases, fills in defaults and counts steps", async () => {
  const { phases, evalSets, data } = await planned({
    model: tinyModel({ config: { num_hidden_layers: 14 } }),
    data: { maxTokens: null },
    phases: [{ periods: [2015, 2016], method: "lora", epochs: 2 }, lora(2016), { period: 2017, method: "ttt" }],
  });
  expect(phases.map(({ name }) => name)).toEqual(["2015-lora", "2016-lora", "2016-lora-2", "2017-ttt"]);
  expect([evalSets, data.maxTokens]).toEqual([["2015", "2016", "2017", "2018"], 2048]);
  const [{ identity, rows }, , , last] = phases.map(({ training }) => training);
  expect(identity.setup.lora).toMatchObject({ rank: 32, alpha: 64 });
  expect(identity.schedule).toMatchObject({ steps: 2 * Math.ceil(rows / 4), rates: { default: 5e-5 } });
  expect(last.identity.setup.ttt).toMatchObject({ layers: [0, 6, 12], rate: 3 });
});

test("rows no longer than a chunk are warned of before training", async () => {
  expect((await planned({ phases: [ttt(2015, { chunk: 500 })] })).warnings).toEqual([
    expect.stringMatching(/nothing trains .* K and P/),
  ]);
  expect((await planned({ phases: [ttt(2015)] })).warnings).toEqual([]);
});

describe("--set", () => {
  test("changes nested keys and list items, and leaves an aliased twin alone", async () => {
    const file = write(
      join(scratch(), "r.yaml"),
      "model: a/b\ndata: {filings: f}\nphases: [&p {period: 2015, method: lora}, *p]",
    );
    const { recipe } = await readRecipe(file, [
      "phases[1].rank=8",
      "evaluate.periods=[2016]",
      "prompt.user={text}: up?",
      "data.prices=p.csv",
    ]);
    expect(recipe.phases.map(({ rank }) => rank)).toEqual([32, 8]);
    expect(recipe).toMatchObject({ name: "r", evaluate: { periods: ["2016"] }, prompt: { user: "{text}: up?" } });
    expect([recipe.data.filings, recipe.data.prices]).toEqual([[join(file, "../f")], [join(process.cwd(), "p.csv")]]);
  });

  test("changes a phase's method, once the former's settings are unset", async () => {
    const changes = { phases: [lora(2015)] };
    const set = ["phases.0.method=icl", "phases.0.rank=null"];
    expect(await refusal(changes, set)).toMatch(/phases\[0\].learningRate isn't a setting/);
    expect(await refusal(changes, [...set, "phases.0.learningRate=null"])).toBe("accepted");
  });

  test.each([
    ["seed", /key.path=value/],
    ["phases.0.rnak=null", /rnak isn't a setting/],
    ["phases.9.rank=1", /position from 0 to 3/],
    ["name.first=a", /has no first/],
    ["constructor.prototype.x=1", /constructor isn't a setting/],
  ])("refuses %s", async (override, message) => {
    expect(await refusal({}, [override])).toMatch(message);
  });
});

test.each([
  ["", /model is missing/],
  ["- a", /the recipe is \["a"\], but must be a mapping/],
  ["model: [", /isn't valid YAML or JSON.*line 1/s],
  ["seed: 1\nseed: 2", /must be unique/],
])("the file %j is refused", async (content, message) => {
  await expect(readRecipe(write(join(scratch(), "r.yaml"), content))).rejects.toThrow(message);
});

test("a recipe with a BOM and CRLF reads as the clean one does", async () => {
  const [folder, clean] = [
    scratch(),
    "name: a\nmodel: a/b\ndata:\n  filings: f\nprompt:\n  user: |\n    One\n    {text}\n",
  ];
  const read = async (name, content) => (await readRecipe(write(join(folder, name), content))).recipe;
  expect(await read("b.yaml", `\ufeff${clean.replaceAll("\n", "\r\n")}`)).toEqual(await read("a.yaml", clean));
});

test.each(["lora", "ttt", "mixed", "ttt-all-weights"])(
  "the shipped %s recipe plans, on Qwen3-8B's shape",
  async (name) => {
    const filings = tinyFilings([2015, 2016, 2017, 2018, 2019, 2020], 8).map((filing, index) => ({
      ...filing,
      text: filing.text + " Demand was steady, 123.".repeat(index % 2 ? 2000 : 0),
    }));
    const { recipe } = tinyRecipe({ filings, model: tinyModel({ dtype: "bfloat16", config: QWEN3_8B }) });
    const set = [`model=${recipe.model}`, `data.filings=${recipe.data.filings}`, "data.heldOut=0.4"];
    const planned = (...more) =>
      resultOf(plan(join(packageFolder, "recipes", `qwen3-8b-${name}.yaml`), { set: [...set, ...more] }));
    const { phases, data, fits } = await planned();
    expect(Math.max(...Object.values(data.files).map(({ longestRow }) => longestRow))).toBeGreaterThan(16_000);
    expect(fits).toMatchObject(phases.map(() => ({ fits: true, sharded: name === "ttt-all-weights" })));
    if (name === "ttt-all-weights") {
      expect((await planned("engine.processes=1")).warnings.join()).toMatch(/don't fit.*train: sparse; 4 GPUs/);
    }
    if (name === "lora") {
      expect((await planned("engine.gpuMemory=24")).warnings.join()).toMatch(
        /don't fit.*data.maxTokens: \d+.*GPUs of 48 GB/,
      );
    }
    expect(phases[0].training.estimate.checkpointBytes / 16.4e9).toBeCloseTo(1, 1);
  },
);

test("the shipped recipes of study plan, with the general probe", async () => {
  const planned = (name, ...set) => resultOf(plan(join(packageFolder, "recipes", `${name}.yaml`), { set }));
  const notes = await planned("documents", `model=${tinyModel()}`);
  expect(notes.evalSets).toEqual(["2022", "2023", "2024", "general"]);
  expect(notes.data.dropped).toEqual({});

  const filings = tinyFilings([2018, 2019, 2020], 8).map((filing, index) => ({
    ...filing,
    text: `${filing.text} Plant ${index} shipped ${1000 + 37 * index} turbines to customers in region ${index}.`,
  }));
  const { recipe } = tinyRecipe({ filings, model: tinyModel({ dtype: "bfloat16", config: QWEN3_8B }) });
  const { evalSets, fits } = await planned(
    "qwen3-8b-study",
    `model=${recipe.model}`,
    `data.filings=${recipe.data.filings}`,
  );
  expect(evalSets).toEqual(["2018", "2019", "2020", "general"]);
  expect(fits).toMatchObject([{ fits: true }, { fits: true }, { fits: true }]);
});
