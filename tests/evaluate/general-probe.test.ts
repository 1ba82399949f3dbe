// The probe that ships with gainchain: its questions, and how a recipe names it.
import { join } from "node:path";
import { intersection, union, uniq } from "es-toolkit";
import { stemmer } from "stemmer";
import { eng } from "stopword";
import { describe, expect, test } from "vitest";
import { plan, resultOf } from "../../src/index.js";
import { GENERAL_ANCHORS } from "../../src/learn/data/general-anchors.js";
import { readRecipe } from "../../src/recipe/read.js";
import { packageFolder } from "../../src/support/places.js";
import { containsAnswer } from "../../src/tasks/scoring/contains.js";
import { termsOf } from "../../src/tasks/scoring/terms.js";
import { lines } from "../helpers/files.js";
import { problemsOf, questions, stageRecipe } from "../helpers/learning.js";
import { tinyModel } from "../helpers/tiny-model.js";

const DATA = join(packageFolder, "recipes", "data");
const ROWS = lines(DATA, "general.jsonl");

const holdsAnswer = (text, { completion, aliases }) =>
  containsAnswer(text, { label: completion, aliases, messages: [] });

const stemsOf = (text) =>
  uniq(
    termsOf(text)
      .filter((term) => !eng.includes(term))
      .map(stemmer),
  );

/** Whether a prompt asks the row's question in nearly its words, or asks it the other way round. */
function asksSameFact(prompt, row) {
  const asked = stemsOf(prompt);
  const probed = stemsOf(row.prompt);
  const shared = intersection(asked, probed).length;
  return shared / union(asked, probed).length > 0.6 || (shared > 0 && holdsAnswer(prompt, row));
}

describe("its questions", () => {
  test("are 300 different ones, none of which holds its answer", () => {
    expect(uniq(ROWS.map(({ prompt }) => prompt))).toHaveLength(300);
    expect(ROWS.filter((row) => holdsAnswer(row.prompt, row))).toEqual([]);
    expect(ROWS.filter((row) => !holdsAnswer(`It is ${row.completion}.`, row))).toEqual([]);
  });

  test("share no fact with the anchors that ship", () => {
    const overlapsOf = (prompt) =>
      ROWS.filter((row) => asksSameFact(prompt, row)).map((row) => `${prompt} | ${row.prompt}`);
    expect(overlapsOf("Which city is the capital of France?")).toHaveLength(1);
    expect(overlapsOf("What is a giraffe, and is it the tallest?")).toHaveLength(1);

    const anchors = [...GENERAL_ANCHORS, ...lines(DATA, "anchors.jsonl").map(({ messages }) => messages)];
    expect(anchors.flatMap((chat) => overlapsOf(chat.at(-1).content))).toEqual([]);
  });
});

describe("in a recipe", () => {
  const withProbes = (...probes) => stageRecipe({ probes, phases: [{ stage: "one", method: "lora" }] });

  test("one word names it, and no path of the package is stored", async () => {
    const { file } = withProbes();
    const set = ["probes=[general]", "evaluate.replyWords=100"];
    const { evalSets, data, warnings } = await resultOf(plan(file, { set }));
    expect(evalSets).toEqual(["one", "general"]);
    expect(data.scoring.general).toMatchObject({ scorer: "contains", replyWords: 24 });
    expect(warnings.join()).not.toMatch(/general/);
    expect((await readRecipe(file, set)).recipe.probes).toEqual([{ name: "general" }]);
  });

  test.each([
    [{ documents: "notes" }, ["general"]],
    [{ data: { target: "recall" } }, ["general"]],
    [{ documents: "notes", probes: null }, ["general"]],
    [{ documents: "notes", probes: [] }, []],
    [{ documents: "notes", probes: [{ name: "mine", eval: "mine.jsonl" }] }, ["mine"]],
    [{ data: { target: "text" } }, []],
  ])("%j has the probes %j", async (settings, expected) => {
    const { recipe, problems } = await readRecipe({ model: "owner/model", ...settings });
    expect(problems.any).toBe(false);
    expect(recipe.probes.map(({ name }) => name)).toEqual(expected);
  });

  test("its rows aren't counted among the documents read", async () => {
    const recipe = {
      model: tinyModel(),
      documents: join(DATA, "workshop"),
      phases: [{ periods: "all", method: "lora" }],
    };
    const { evalSets, data } = await resultOf(plan(recipe));
    expect(evalSets).toEqual(["2022", "2023", "2024", "general"]);
    expect(data.read).toBe(6);
  });

  test("a user's probe of the same name stays theirs", async () => {
    const { file } = withProbes({ name: "general", eval: questions("mine", 2) });
    expect((await resultOf(plan(file))).data.scoring.general.scorer).toBe("exact");
  });

  test("a misspelt word or key is named", async () => {
    const chain = withProbes();
    expect(await problemsOf(chain, ["probes=[genral]"])).toMatch(/"genral", but must be general, or a mapping/);
    expect(await problemsOf(chain, ["probes=[{name: a, evl: b}]"])).toMatch(/evl isn't a setting/);
  });
});
