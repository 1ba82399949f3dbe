// The control seam, with a control that exists only here.
import { expect, onTestFinished, test } from "vitest";
import { promptOf } from "../../src/core/rows.js";
import { CONTROLS } from "../../src/evaluate/controls/registry.js";
import { plan } from "../../src/index.js";
import { finish } from "../helpers/engine.js";
import { lines, text } from "../helpers/files.js";
import { finishRun } from "../helpers/learning.js";
import { lora, tinyFilings, tinyRecipe } from "../helpers/tiny-recipe.js";

test("a control can change each question's prompt, and its answers are stored by the prompts' content", async () => {
  let hintFor = ({ id }) => `This is filing ${id}.`;
  const editPrompt = (question) =>
    promptOf(question).map((turn) =>
      turn.role === "user" ? { ...turn, content: hintFor(question) + turn.content } : turn,
    );
  CONTROLS.push({
    name: "hinted",
    meaning: "the stateless model with a hint",
    runsByDefault: true,
    answersVerdictRows: true,
    needs: [],
    predicts: { state: "stateless", promptEditor: () => editPrompt },
  });
  onTestFinished(() => void CONTROLS.pop());
  const chain = tinyRecipe({ filings: tinyFilings([2015, 2016]), phases: [lora(2015)] });
  const scoresOf = (wanted) =>
    lines(chain.out, "phases/2015-lora/predictions.jsonl").flatMap(({ arm, id, probabilities }) =>
      arm === wanted ? { id, probabilities } : [],
    );

  const first = await finishRun(chain);
  const hinted = scoresOf("hinted");
  expect(hinted.map(({ id }) => id)).toEqual(scoresOf("stateless").map(({ id }) => id));
  for (const [row, score] of hinted.entries()) expect(score).not.toEqual(scoresOf("stateless")[row]);
  expect(first.result.gain.walkForward.controls).toMatchObject([{ control: "hinted" }]);
  expect(first.result.gain.verdict.notes.join()).toContain(
    "Against the stateless model with a hint (hinted), the gain",
  );
  expect(text(chain.out, "report.html")).toContain("Against hinted means against the stateless model with a hint.");

  expect((await finishRun(chain)).evaluated).toEqual([]);

  const changed = lines(chain.out, "jsonl/2015/eval.jsonl")[0].id;
  const hintBefore = hintFor;
  hintFor = (question) => (question.id === changed ? "Another hint." : hintBefore(question));
  expect((await finishRun(chain)).evaluated).toEqual(["the stateless model (hinted) on 2015"]);

  hintFor = () => "";
  await finishRun(chain);
  expect(scoresOf("hinted")).toEqual(scoresOf("stateless"));

  const { result } = await finish((options) => plan(chain.file, { ...options, time: true }));
  expect(result.time.caveats).toEqual(["The hinted control is timed without what it adds to the prompts."]);
});
