// Retrieval as a control and as a method, on one small chain that trains weights and retrieves on top of them.
import { join } from "node:path";
import { once, range, uniq } from "es-toolkit";
import { beforeAll, expect, test } from "vitest";
import { ChatTokenizer } from "../../src/core/chat/tokenizer.js";
import { exportModel, plan, push } from "../../src/index.js";
import { documentsRecipe, noteOf, questionsOn } from "../helpers/documents.js";
import { finish } from "../helpers/engine.js";
import { lines, scratch, text, write } from "../helpers/files.js";
import { finishRun, problemsOf, recording, stageRecipe } from "../helpers/learning.js";
import { mockUploads } from "../helpers/mock-uploads.js";
import { tinyRecipe } from "../helpers/tiny-recipe.js";
import { ask, correct, refusal, withServer } from "../serve/helpers.js";

const TIDES = { document: "2018-06-01-tides.md", question: "When is high water at the pier?", answer: "noon" };
const LOG = { document: "2019-06-01-log.md", question: "Who mended the lighthouse?", answer: "Ingrid" };
const PROBE = { prompt: "What is the capital of France?", completion: "Paris" };
const days = (from) => range(from, from + 200).map((day) => `Day ${day} was calm.`);

const chain = documentsRecipe({
  files: {
    [TIDES.document]: "# Tides\n\nHigh water at the pier comes at noon.",
    [LOG.document]: `# Log\n\n${[...days(0), "Ingrid mended the lighthouse.", ...days(200)].join(" ")}`,
  },
  questions: [...questionsOn(2018, 1), ...questionsOn(2019, 1), TIDES, LOG],
  probes: [{ name: "capitals", eval: "capitals.jsonl" }],
  phases: [
    { periods: "all", method: "lora", rank: 2, steps: 1 },
    { periods: "all", method: "retrieval" },
  ],
  evaluate: { maxNewTokens: 3, controls: ["open-book"] },
});
write(join(chain.folder, "capitals.jsonl"), JSON.stringify(PROBE));
const tokenizer = await ChatTokenizer.open(chain.recipe.model);
const decoded = (rows) => Promise.all(rows.map(({ tokens }) => tokenizer.decode([...tokens])));

const prompts = [];
const trainingRows = [];
const firstRun = once(async () => {
  const calls = [];
  const outcome = await finishRun(chain, { wrap: recording(calls, "sample", "forwardBackward") });
  for (const { name, args } of calls) (name === "sample" ? prompts : trainingRows).push(...(await decoded(args[0])));
  return outcome;
});
beforeAll(async () => void (await firstRun()));

const promptsWith = (...parts) => prompts.filter((prompt) => parts.every((part) => prompt.includes(part)));
const predictions = (phase, wanted) =>
  lines(chain.out, "phases", phase, "predictions.jsonl").filter(({ arm }) => arm === wanted);

test("best-sentence knows only the documents so far, and no control of documents answers a probe", () => {
  const rewards = (phase) => predictions(phase, "best-sentence").map(({ evalSet, reward }) => `${evalSet} ${reward}`);
  expect(rewards("2018-lora")).toEqual(["2018 1", "2018 1", "2019 0", "2019 0"]);
  expect(rewards("2019-lora")).toEqual(["2018 1", "2018 1", "2019 1", "2019 1"]);
  for (const arm of ["retrieval", "open-book"])
    expect(uniq(predictions("2019-retrieval", arm).map(({ evalSet }) => evalSet))).toEqual(["2018", "2019"]);
});

test("the two entries take turns, and retrieved text enters questions but no training row or unrelated probe", async () => {
  expect((await firstRun()).result.gain.phases.map(({ name }) => name)).toEqual([
    "2018-lora",
    "2018-retrieval",
    "2019-lora",
    "2019-retrieval",
  ]);
  expect(promptsWith("Log (2019-06-01):\nIngrid mended the lighthouse.")).toHaveLength(2);
  expect(trainingRows.length).toBeGreaterThan(0);
  expect(trainingRows.join()).not.toContain("Question:");
  expect(uniq(promptsWith(PROBE.prompt))).toEqual([tokenizer.renderPrompt([{ role: "user", content: PROBE.prompt }])]);
  expect(text(chain.out, "phases/2019-retrieval/phase.json")).not.toContain("lighthouse");
  expect(lines(chain.out, "phases/2019-retrieval/steps.jsonl")).toMatchObject([{ tokens: 0 }]);
});

test("an unchanged prompt is answered once by each checkpoint, and its tokens count each time", async () => {
  // The stateless model with retrieval and with the open book, and the two trained checkpoints.
  expect(promptsWith("comes at noon", TIDES.question)).toHaveLength(4);
  const asked = await tokenizer.encode(promptsWith("comes at noon", TIDES.question)[0]);
  const reads = ["2018-lora", "2019-lora"].map((phase) => predictions(phase, "retrieval")[1].tokens.read);
  expect(reads).toEqual([asked.length, asked.length]);
  expect((await finishRun(chain)).evaluated).toEqual([]);
});

test("open-book shows a whole document, or says that it shows the best passages", async () => {
  expect(promptsWith(noteOf(2018).split("\n\n")[1].trim())).toHaveLength(1);
  const [cut] = promptsWith(LOG.question).toSorted((a, b) => b.length - a.length);
  expect(cut).toMatch(/calm\. Ingrid mended the lighthouse\./);
  expect(cut).not.toContain("Day 399");
  expect((await firstRun()).warnings).toContain(`${LOG.document} doesn't fit the model's context`);
});

test("a run and its export are served with retrieval, and so is a learner that starts from them", async () => {
  const out = join(scratch(), "export");
  const exported = await finish((more) => exportModel(chain.out, { format: "merged", out, ...more }));
  expect(exported.result.notInWeights).toEqual(["statements for retrieval"]);
  const learners = scratch();
  const expectRetrieval = async (source, options, learner) =>
    withServer(source, options, async ({ as, calls }) => {
      if (learner) await correct(as(learner), "Secret?", "Zorblax");
      for (const question of [LOG.question, PROBE.prompt]) await ask(as(learner), question);
      const [matched, unmatched] = (await decoded(calls.flatMap(({ admit }) => admit))).slice(-2);
      expect(matched).toContain("Ingrid mended");
      expect(unmatched).not.toContain("Question:");
      expect((await refusal(ask(as(learner), LOG.question.repeat(2000)))).code).toBe("context_length_exceeded");
    });
  await expectRetrieval(chain.out, {});
  await expectRetrieval(out, { learn: "icl", learners }, "ann");
  await expectRetrieval(join(learners, "ann"), {});
});

test("push uploads the statements only when asked", async () => {
  const hub = await mockUploads("lab/chain");
  const leaks = () => Object.keys(hub.files).filter((file) => hub.files[file].includes("Ingrid"));
  expect((await finish((more) => push(chain.out, "lab/chain", more))).warnings).toContain("statements for retrieval");
  expect(leaks()).toEqual([]);
  await finish((more) => push(chain.out, "lab/chain", { ...more, withMemory: true }));
  expect(leaks()).toEqual(["gainchain.json"]);
});

test("alone, the method is its own control, and a run whose statements were changed isn't served", async () => {
  const alone = documentsRecipe({ phases: [{ periods: "all", method: "retrieval" }] });
  await finishRun(alone);
  const rows = lines(alone.out, "phases/2019-retrieval/predictions.jsonl");
  const outputsOf = (wanted) => rows.flatMap(({ arm, output }) => (arm === wanted ? output : []));
  expect(outputsOf("stateful")).toHaveLength(6);
  expect(outputsOf("stateful")).toEqual(outputsOf("retrieval"));
  expect((await finish((options) => plan(alone.file, { ...options, time: true }))).result.time.total).toBeGreaterThan(
    0,
  );

  write(join(alone.out, "jsonl/2018/statements.jsonl"), "");
  expect((await refusal(withServer(alone.out, {}, () => {}))).message).toMatch(/statements.jsonl is damaged/);
});

test("the method and the controls are refused where there are no documents", async () => {
  const onFilings = tinyRecipe({ phases: [{ period: 2015, method: "retrieval" }] });
  expect(await problemsOf(onFilings)).toMatch(/method is retrieval, which needs documents/);
  const onStages = stageRecipe({ phases: [{ stage: "one", method: "lora" }], evaluate: { controls: ["open-book"] } });
  expect(await problemsOf(onStages)).toMatch(/controls has open-book, which needs documents/);
});
