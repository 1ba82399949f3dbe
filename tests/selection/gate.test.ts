// What the gate refuses, what a refusal keeps out of later phases, and what can be exported.
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { ChatTokenizer } from "../../src/core/chat/tokenizer.js";
import { MARGINS } from "../../src/gain/gate.js";
import { exportModel, plan, push, resultOf } from "../../src/index.js";
import { documentsRecipe, noteOf } from "../helpers/documents.js";
import { follow } from "../helpers/engine.js";
import { json, lines, scratch } from "../helpers/files.js";
import { finishRun, problemsOf, recording } from "../helpers/learning.js";
import { phase, phasesOf, saying, stage, validated } from "./helpers.js";

const LEARNS = { learningRate: 0.02, steps: 20, gate: true };

describe("with a probe", () => {
  const chain = validated({
    stages: [stage("one", "yes"), stage("two", "no")],
    probes: [{ name: "kept", scorer: "loss", eval: saying("kept", 6, "yes") }],
    phases: [
      phase("one", LEARNS),
      phase("one", { name: "idle", steps: 1, learningRate: 1e-9, gate: true }),
      phase("two", { ...LEARNS, validateOn: "period" }),
      phase("two", { ...LEARNS, name: "ungated", gate: false }),
    ],
  });
  beforeAll(() => finishRun(chain).then(() => {}));

  test("a phase that learned nothing is refused", () => {
    expect(phasesOf(chain.out)[0].accepted).toBe(true);
    expect(phasesOf(chain.out)[1].refusal).toMatch(/idle was refused: it learned nothing/);
  });

  test("a phase that ruins the probe is refused, and the report says that the probe decided", () => {
    expect(phasesOf(chain.out)[2].refusal).toMatch(/on the 6 rows of the probe kept it was worse than its incoming/);
    expect(json(chain.out, "gain.json").verdict.notes.join("\n")).toMatch(/A gate read the probe kept/);
  });

  test("a state that did harm is exported or pushed only when that is allowed", async () => {
    const exported = (more) =>
      follow((options) => exportModel(chain.out, { ...options, format: "merged", out: join(scratch(), "x"), ...more }));
    const harm = /ungated did harm: on .* kept .*--allow-harm/;
    expect((await exported({})).error?.message).toMatch(harm);
    expect((await follow((options) => push(join(chain.out, "latest"), "a/b", options))).error?.message).toMatch(harm);
    expect((await exported({ allowHarm: true })).error).toBeUndefined();
    expect((await exported({ phase: "two-lora" })).error).toBeUndefined();
  });
});

test("a period with no validation rows has a gate all the same", async () => {
  const chain = validated({
    data: { validation: 1e-6 },
    phases: [1e-9, 30, 3e-3].map((learningRate) => phase("one", { learningRate, steps: 4, gate: true })),
  });
  await finishRun(chain);
  expect(phasesOf(chain.out).map(({ refusal }) => refusal?.match(/learned nothing|diverged/)[0])).toEqual([
    "learned nothing",
    "diverged",
    undefined,
  ]);
});

describe("on documents", () => {
  const study = (period, more = {}) => ({ period, method: "study", rank: 2, steps: 6, kl: null, gate: true, ...more });
  const retrieval = (period) => ({ period, method: "retrieval", memoryTokens: 40 });
  const files = {
    "2019-05-01-stock.md": "# Quay\n\nThe quay was sold for 3 zorks in the winter.\n",
    "2020-05-01-stock.md": noteOf(2020, 1),
  };
  const recipeWith = (phases) => documentsRecipe({ years: [2018], files, questions: null, phases });

  test("gate: true needs no other setting, and a refused period comes back by no route", async () => {
    const chain = recipeWith([
      ...[study(2018), retrieval(2018)],
      ...[study(2019, { learningRate: 30 }), retrieval(2019)],
      ...[study(2020), retrieval(2020)],
      { period: 2020, method: "lora", rank: 2, steps: 1, replay: 0.7 },
      { period: 2020, method: "ttt", layers: [0], steps: 1 },
    ]);
    const calls = [];
    const onEvent = ({ message }) => /2019-retrieval was refused/.test(message) && calls.splice(0);
    const { result } = await finishRun(chain, { wrap: recording(calls, "forwardBackward"), onEvent });
    const refused = result.gain.phases.flatMap(({ name, accepted }) => (accepted ? [] : name));
    expect(refused).toEqual(["2019-study", "2019-retrieval"]);
    expect(result.gain.alerts.join("\n")).toMatch(/The documents of 2019 were not learned/);
    expect(json(chain.out, "phases/2020-ttt/phase.json").memory.retrieval.periods).toEqual(["2018", "2020"]);
    expect(lines(chain.out, "jsonl/2020/cumulative.jsonl")).toHaveLength(3);
    expect(json(chain.out, "phases/2020-ttt/phase.json").rows).toBe(2);

    const tokenizer = await ChatTokenizer.open(chain.recipe.model);
    const rows = calls.flatMap(({ args: [batch] }) => batch);
    const trainedOn = (await Promise.all(rows.map(({ tokens }) => tokenizer.decode([...tokens])))).join("\n");
    expect(trainedOn).toContain("118 lamps");
    expect(trainedOn).not.toContain("zorks");
  });

  test("the general probe can veto, by the margin for rewards", async () => {
    const { file, out } = documentsRecipe({ phases: [study(2018)], questions: null, probes: undefined });
    const { phases } = await resultOf(plan(file, { out }));
    expect(phases[0].training.selection.probes).toEqual([{ name: "general", margin: MARGINS.reward }]);
  });

  test("retrieval may not index a period before its gate has judged it", async () => {
    expect(await problemsOf(recipeWith([retrieval(2018), study(2018)]))).toMatch(/gate comes too late/);
  });
});
