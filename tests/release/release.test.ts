import { join } from "node:path";
import { execa } from "execa";
import { describe, expect, test } from "vitest";
import { predict, report, resultOf, resume, run, status } from "../../src/index.js";
import { phaseSchema } from "../../src/recipe/schema.js";
import { FORMER_DEFAULTS, fillDefaults } from "../../src/store/former-defaults.js";
import { finish, sharedEngine } from "../helpers/engine.js";
import { json, scratch, text, write } from "../helpers/files.js";
import { mockEndpoint } from "../helpers/mock-endpoint.js";
import { mockUploads } from "../helpers/mock-uploads.js";
import { lora } from "../helpers/tiny-recipe.js";
import { unpack } from "./archive.js";
import {
  recipeFile,
  reflection,
  resultsOf,
  STOPPED_AFTER,
  STORED,
  seededRecipes,
  writeFilings,
  writeInputs,
} from "./chains.js";
import { gainsIn, learned, near } from "./comparing.js";
import { settlingNearTies } from "./near-ties.js";
import { surfaceOf } from "./surface.js";

const here = import.meta.dirname;
const METHODS = phaseSchema.options.map(({ shape }) => shape.method.value);
/** The one default that stored runs don't keep: it sent OpenAI's key to any endpoint. */
const LEAKED_A_KEY = /keyVariable by default "OPENAI_API_KEY"$/;
const checkout = join(here, "..", "..");

const unpacked = () => unpack("runs.tar.br");

describe("a run folder of the release", () => {
  test.each([
    ["finished", "gain.json"],
    ["memory", "gain.json"],
    ["stages", "gain.json"],
    ["sweep", "comparison.json"],
  ])("%s: opens with the same gains, and nothing is computed again", async (name, results) => {
    const root = await unpacked();
    const out = join(root, name);
    const [gains, weights] = [gainsIn(json(out, results)), learned(out)];
    expect(Object.keys(gains).length).toBeGreaterThan(20);
    expect((await status(out)).state).toBe("done");
    const commands = [
      (options) => report([out], { signal: options.signal }),
      (options) => resume(out, options),
      (options) => run(join(root, `${name}-recipe.json`), { ...options, out }),
    ];
    for (const command of commands) {
      expect((await finish(command)).enginesOpened).toBe(0);
      expect(gainsIn(json(out, results))).toMatchObject(near(gains, 9));
    }
    expect(learned(out)).toEqual(weights);
  });

  test("a sweep resumes once its filings are gone", async () => {
    const root = await unpacked();
    write(join(root, "filings.jsonl"), "");
    expect((await finish((options) => resume(join(root, "sweep"), options))).result.comparison.commonRows).toBe(16);
  });

  test("stopped in mid-phase, goes on from its step and ends as the unbroken one did", async () => {
    const root = await unpacked();
    const { steps } = await finish((options) => resume(join(root, "stopped"), options));
    expect(steps[0]).toMatchObject({ phase: "2015-lora", step: STOPPED_AFTER + 1 });
    expect(resultsOf(join(root, "stopped"))).toEqual(near(resultsOf(join(root, "finished")), 3));
  });

  test.each([
    ["finished", ["2017-lora", "2017-lora (reset)"]],
    ["memory", ["2017-lora"]],
  ])("%s: takes another year, and trains that alone", async (name, trained) => {
    const root = await unpacked();
    const [out, recipe] = [join(root, name), STORED[name]];
    const [before, weights] = [json(out, "gain.json"), learned(out)];
    writeFilings(root, [2015, 2016, 2017, 2018]);
    const file = recipeFile(root, name, { ...recipe, phases: [...recipe.phases, lora(2017)] });
    const grown = await finish((options) => run(file, { ...options, out }));
    expect(grown.trained).toEqual(trained);
    expect(learned(out)).toEqual(expect.arrayContaining(weights));
    for (const [position, { cells }] of before.phases.entries()) {
      expect(gainsIn(grown.result.gain.phases[position].cells)).toMatchObject(near(gainsIn(cells), 9));
    }
    expect(grown.result.gain.walkForward.periods.map(({ evalSet }) => evalSet)).toEqual(["2016", "2017", "2018"]);
  });

  test("predicts, with its memory, what it answered", async () => {
    const root = await unpacked();
    const out = join(root, "memory");
    const { result } = await finish((options) => predict(out, [join(root, "filings.jsonl")], options));
    const answered = resultsOf(out)[1].predictions.filter(([period, arm]) => period === "2017" && arm === "stateful");
    expect(answered.length).toBeGreaterThan(16);
    for (const [, , id, , output, , pUp] of answered) {
      expect(result.find((forecast) => forecast.id === id)).toMatchObject(near({ output, pUp }, 3));
    }
  });
});

test.each(["filings", "items", "stages"])("the seeded chain on %s learns and answers as it did", async (name) => {
  const root = scratch();
  writeInputs(root);
  const { endpoint } = await mockEndpoint(reflection);
  const recipe = seededRecipes(endpoint)[name];
  fillDefaults(recipe, FORMER_DEFAULTS);
  const [file, out] = [recipeFile(root, name, recipe), join(root, name)];
  const turned = [];
  const { vocab_size: vocabulary } = json(root, "base", "config.json");
  const wrap = (engine) => settlingNearTies(engine, json(here, "samples.json")[name], vocabulary, turned);
  await finish((options) => run(file, { ...options, out }), { wrap });
  expect(resultsOf(out)).toEqual(near(json(here, "seeded.json")[name], 3));
  // Rounding turns about one sample in a few hundred. A sampler that is off by a rank would turn most of them.
  expect(turned.length).toBeLessThanOrEqual(5);
});

test("every export, command, flag and recipe key is still there, with its values and default", async () => {
  const now = await surfaceOf(checkout);
  // A default may change only if stored runs keep the former one.
  for (const [key, value] of Object.entries(FORMER_DEFAULTS)) {
    const place = key.replace(/^phases\.(\w+)/, "phases($1)").replace(".*", "");
    const places = key.startsWith("phases.*")
      ? METHODS.map((name) => place.replace("phases", `phases(${name})`))
      : [place];
    now.recipeKeys.push(...places.map((name) => `recipe.${name} by default ${JSON.stringify(value)}`));
  }
  for (const [kind, names] of Object.entries(json(here, "surface.json"))) {
    expect(names.filter((name) => !now[kind].includes(name) && !LEAKED_A_KEY.test(name))).toEqual([]);
  }
});

test("a program that uses every export and both extensions compiles, and gets the same results", async () => {
  const source = text(here, "program.ts");
  expect(json(here, "surface.json").exports.filter((name) => !new RegExp(`\\b${name}\\b`).test(source))).toEqual([]);
  const flags = "--ignoreConfig --noEmit --strict --skipLibCheck --module nodenext --types node".split(" ");
  await execa({ cwd: checkout, preferLocal: true })`tsc ${join(here, "program.ts")} ${flags}`;

  const program = await import("./program.js");
  const places = { root: scratch(), modules: join(here, "modules"), repository: "lab/chain" };
  const engines = { openEngine: () => sharedEngine() };
  writeInputs(places.root);
  write(join(places.root, "recipe.json"), { ...STORED.finished, phases: [lora(2015)], prompt: { user: "{text}" } });
  await mockUploads(places.repository);
  expect(program.errors.every((error) => error.name.endsWith("Error"))).toBe(true);
  expect({
    ...(await program.beforeRunning(places)),
    ...(await program.running(places, engines)),
    ...(await program.extending(places, engines)),
  }).toMatchInlineSnapshot(`
    {
      "cells": [
        [
          "2015",
          "0.43",
          null,
        ],
        [
          "2015",
          "0.43",
          null,
        ],
        [
          "2016",
          "0.50",
          null,
        ],
        [
          "2016",
          "0.50",
          null,
        ],
      ],
      "commonRows": 16,
      "complete": true,
      "exported": true,
      "forecasts": [
        [
          "down",
          "0.15",
          true,
        ],
        [
          "up",
          "0.52",
          true,
        ],
      ],
      "gains": [
        "0.14",
        "0.00",
        "0.00",
        "0.00",
      ],
      "headline": "No gain on unseen periods: +0.00 (-0.20 to +0.20); 16 rows can show about 0.28",
      "installed": true,
      "prompt": true,
      "pushed": true,
      "rows": 24,
      "schema": true,
      "scored": 1,
      "script": true,
      "smallestGain": "0.45",
      "states": [
        "done",
      ],
      "steps": 3,
      "stream": "filings",
      "upShare": "0.44",
      "ups": 24,
    }
  `);
  await expect(resultOf(run(join(places.root, "absent.json")))).rejects.toMatchObject({ name: "InputError" });
});
