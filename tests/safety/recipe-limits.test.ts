// Any recipe gives a plan or an InputError, and one past a limit is refused under a cap on memory.

import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { range } from "es-toolkit";
import { execa } from "execa";
import fc from "fast-check";
import { expect, test } from "vitest";
import { stringify } from "yaml";
import { InputError, plan, recipeJsonSchema, resultOf } from "../../src/index.js";
import { setAt } from "../../src/recipe/overrides.js";
import { readRecipes } from "../../src/recipe/read.js";
import { gainchain } from "../helpers/command.js";
import { write } from "../helpers/files.js";
import { lora, tinyFilings, tinyRecipe } from "../helpers/tiny-recipe.js";

const { recipe, folder } = tinyRecipe({ filings: tinyFilings([2015, 2016, 2017], 6), phases: [lora(2015)] });
const fileWith = (content) => write(join(folder, "changed.yaml"), content);
const orInputError = (work) =>
  work.then(
    () => "read",
    (error) => (error instanceof InputError ? "refused" : Promise.reject(error)),
  );

function keysOf({ properties = {}, items, oneOf = [], anyOf = [] }, above = []) {
  return [
    ...Object.entries(properties).flatMap(([key, own]) => [[...above, key], ...keysOf(own, [...above, key])]),
    ...(items ? keysOf(items, [...above, 0]) : []),
    ...[...oneOf, ...anyOf].flatMap((own) => keysOf(own, above)),
  ];
}

// A model's name that isn't a folder would be looked for on the Hub.
const keys = [...new Set(keysOf(recipeJsonSchema()).map((path) => path.join(".")))].filter(
  (key) => !/^(model|baseline|\$)/.test(key),
);
const values = fc.oneof(
  fc.constantFrom(
    0,
    -1,
    1,
    2,
    0.5,
    1e9,
    2 ** 53,
    1e308,
    "",
    " ",
    "\0",
    "{",
    "__proto__",
    true,
    null,
    [],
    {},
    [[]],
    [null],
  ),
  fc.constantFrom(2016, [2015, 2016], "ttt", "icl", "gepa", "grpo", "own", "text", "month", "x".repeat(300)),
  fc.jsonValue({ maxDepth: 2, stringUnit: fc.constantFrom("a", "1", "-", " ") }),
);

test("a recipe with any values under its keys is planned or refused", async () => {
  const outcomes = new Set();
  const changes = fc.array(fc.tuple(fc.constantFrom(...keys), values), { minLength: 1, maxLength: 3 });
  await fc.assert(
    fc.asyncProperty(changes, async (own) => {
      const changed = structuredClone(recipe);
      const planned = (async () => {
        for (const [key, value] of own) setAt(changed, key, value, (what) => new InputError(what));
        return resultOf(plan(fileWith(JSON.stringify(changed))));
      })();
      outcomes.add(await orInputError(planned));
    }),
    { seed: 1, numRuns: 200 },
  );
  expect([...outcomes].sort()).toEqual(["read", "refused"]);
});

test("a recipe's text, cut and mixed with YAML's own marks, is read or refused", async () => {
  const whole = stringify({
    ...recipe,
    model: "/model",
    data: { filings: "filings.jsonl" },
    sweep: { "phases.*.rank": [1, 2] },
    seeds: [1],
  });
  const marks = fc.constantFrom(
    "",
    "&a ",
    "*a",
    "<<: ",
    "? ",
    "- ",
    "[",
    "{",
    "!!set ",
    "!!binary ",
    "!x ",
    "\n---\n",
    "\t",
    ": ",
    "null",
    ".inf",
    "\n",
  );
  const edits = fc.array(fc.tuple(fc.nat(whole.length), fc.oneof(fc.nat(3), fc.nat(whole.length)), marks), {
    maxLength: 4,
  });
  await fc.assert(
    fc.asyncProperty(edits, fc.array(fc.tuple(fc.constantFrom(...keys), marks), { maxLength: 1 }), async (own, set) => {
      const edited = own.reduce((text, [at, cut, mark]) => text.slice(0, at) + mark + text.slice(at + cut), whole);
      expect(
        await orInputError(
          readRecipes(
            fileWith(edited),
            set.map((pair) => pair.join("=")),
          ),
        ),
      ).toMatch(/read|refused/);
    }),
    { seed: 1, numRuns: 1000, examples: [[[[0, whole.length, ".inf"]], []]] },
  );
});

const changed = (more) => JSON.stringify({ ...recipe, ...more });
const doubling = range(1, 40).map((level) => `k${level}: &k${level} [*k${level - 1}, *k${level - 1}]`);

test.for([
  ["its size", `# ${"x".repeat(2e6)}`, /over the limit of 1 MB/],
  ["nesting", `sweep: ${"[".repeat(200)}${"]".repeat(200)}`, /nested more than 100 deep/],
  ["far deeper nesting", "[".repeat(9e5), /nested more than 100 deep/],
  ["a value that holds itself", "data: &a { sections: *a }", /nested more than 100 deep/],
  ["aliases that double", ["k0: &k0 x", ...doubling].join("\n"), /alias/],
  [
    "unknown keys",
    range(6e4)
      .map((key) => `k${key}: 1`)
      .join("\n"),
    /100 problems/,
  ],
  ["combinations", changed({ sweep: { seed: range(100), "data.train": range(1, 100) } }), /more than 1,000 runs/],
  ["seeds", changed({ seeds: range(5000) }), /more than 1,000 runs/],
  [
    "phases",
    changed({ phases: [{ periods: Array(5000).fill(2015), method: "lora" }] }),
    /5,000 phases, but the limit is 1,000/,
  ],
  ["steps", changed({ phases: [lora(2015, { epochs: 1e9 })] }), /limits of a phase are 1,000,000 steps/],
])("a recipe past the limit on %s is refused", async ([, content, cause]) => {
  const { exitCode, stderr } = await gainchain(["plan", fileWith(content)], {
    env: { NODE_OPTIONS: "--max-old-space-size=400" },
  });
  expect([exitCode, stderr.slice(0, 2000)]).toEqual([2, expect.stringMatching(cause)]);
});

test("a stage past the limit on rows is refused, and so is a pipe in place of a file", async () => {
  const rows = write(join(folder, "many.jsonl.gz"), gzipSync('{"text":"a"}\n'.repeat(2.1e6)));
  await execa("mkfifo", [join(folder, "pipe.jsonl")]);
  for (const [train, cause] of [
    [rows, /over the limit of 2,000,000 rows/],
    ["pipe.jsonl", /is a pipe or a device/],
  ]) {
    const file = fileWith({
      model: recipe.model,
      stages: [{ name: "one", train }],
      phases: [{ stage: "one", method: "lora" }],
    });
    const { exitCode, stderr } = await gainchain(["plan", file], { env: { NODE_OPTIONS: "--max-old-space-size=400" } });
    expect([exitCode, stderr]).toEqual([2, expect.stringMatching(cause)]);
  }
});
