// A `study` phase's writer, at a mock endpoint and as a tiny local model.
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { uniq } from "es-toolkit";
import { expect, onTestFinished, test, vi } from "vitest";
import { ChatTokenizer } from "../../src/core/chat/tokenizer.js";
import { fork, plan, resume } from "../../src/index.js";
import { writtenMaterialOf } from "../../src/learn/data/written-material.js";
import { RunFolder } from "../../src/store/run/run-folder.js";
import { JsonlTask } from "../../src/tasks/jsonl-task.js";
import { documentsRecipe, noteOf } from "../helpers/documents.js";
import { finish, quietJob } from "../helpers/engine.js";
import { json, lines, text, write } from "../helpers/files.js";
import { finishRun, followRun, problemsOf, recording } from "../helpers/learning.js";
import { mockEndpoint } from "../helpers/mock-endpoint.js";
import { tinyModel } from "../helpers/tiny-model.js";

const KEY = "sk-secret-of-the-writer";
const study = (writer) => [{ periods: "all", method: "study", rank: 2, epochs: 1, kl: null, writer }];

/** Asks the held-out question again on lamps, and invents a name on ropes. */
function replyTo(instruction, shown) {
  const [, figure, goods] = shown.match(/sold (\d+) (\w+)/);
  const heldOut = `How many ${goods} did the harbour shop sell?`;
  if (instruction.startsWith("Copy")) return `Answer: ${figure}\nQuestion: ${heldOut}`;
  if (instruction.startsWith("Say")) return `<think>Hm.</think>That spring, ${figure} ${goods} left the harbour shop.`;
  return { lamps: heldOut.toLowerCase(), ropes: "Did Bosworth buy ropes?" }[goods] ?? `What became of ${goods}?`;
}

async function mockWriter(isDown = (_instruction) => false) {
  const mock = await mockEndpoint((instruction) => {
    const reply = replyTo(instruction, mock.requests.at(-1).messages.at(-1).content);
    return isDown(instruction) ? 500 : reply;
  }, onTestFinished);
  return mock;
}

/** With no session and no endpoint, this can only come from the store. */
async function storedMaterial(out, phase) {
  const { plan: planned, recipe } = json(out, "run.json");
  const folder = new RunFolder(out);
  const job = quietJob();
  const context = { folder, recipe, task: new JsonlTask(planned, folder.jsonl, job), job };
  const { byPeriod } = await writtenMaterialOf(planned.phases[phase].training, context);
  return byPeriod;
}

const idsOf = ({ phases }) => phases.map(({ training }) => training.id);

test("an endpoint's work is checked, made once, kept apart from the test, and never done by a plan", async () => {
  vi.stubEnv("WRITER_KEY", KEY);
  onTestFinished(() => vi.unstubAllEnvs());
  let isDown = true;
  const mock = await mockWriter((instruction) => isDown && instruction.startsWith("Say"));
  const writer = { ...mock.endpoint, keyVariable: "WRITER_KEY", retries: 0, questions: 2 };
  const chain = documentsRecipe({ years: [2018], questions: null, phases: study(writer) });
  const preview = (more = {}) => finish((options) => plan(chain.file, { out: chain.out, ...options, ...more }));
  expect((await preview({ time: true })).warnings).toMatch(/writes the questions for 2018 when the run starts/);
  expect(mock.requests).toEqual([]);

  expect((await followRun(chain)).error.message).toMatch(/mock at .* failed/);
  expect(mock.requests[0].authorization).toBe(`Bearer ${KEY}`);
  isDown = false;
  mock.requests.length = 0;
  const { events } = await finish((options) => resume(chain.out, options));
  expect(mock.requests.map(({ prompt }) => prompt.slice(0, 3))).toEqual(["Say", "Say", "Say"]);
  expect(events.map(({ message }) => message)).toContainEqual(
    expect.stringMatching(/rejected 33% of 6 questions and 0% of 3 rewrites .* 2 more resembled a held-out/),
  );
  const heldOut = lines(chain.out, "jsonl/2018/eval.jsonl");
  expect(heldOut.map(({ label }) => label).sort()).toEqual(["118", "125", "132"]);

  write(join(chain.folder, "notes", "2019-05-01-stock.md"), noteOf(2019));
  mock.requests.length = 0;
  expect((await preview()).result.replacements).toEqual([]);
  expect((await finishRun(chain)).trained).toEqual(["2019-study"]);
  expect(mock.requests).toHaveLength(3 * (3 + 2 + 1));
  expect(lines(chain.out, "jsonl/2018/eval.jsonl")).toEqual(heldOut);
  const planned = json(chain.out, "run.json").plan;
  expect(planned.data.scoring[2019].questions).toBe("writer");

  mock.requests.length = 0;
  const material = await storedMaterial(chain.out, 1);
  expect([...material.get("2018").values()]).toEqual([
    { questions: [], rewrites: ["That spring, 118 lamps left the harbour shop."] },
    { questions: [], rewrites: ["That spring, 125 ropes left the harbour shop."] },
    { questions: ["What became of kettles?"], rewrites: ["That spring, 132 kettles left the harbour shop."] },
  ]);
  // The mock counts 10 tokens for a reply. 2019 reviews what was written for 2018, at no cost.
  expect(text(chain.out, "charts/cost.csv").match(/^.*,reflecting,\d+/gm)).toEqual([
    "2018-study,reflecting,90",
    "2019-study,reflecting,90",
  ]);

  const moved = await preview({ set: [`phases.0.writer.url=${mock.endpoint.url}/moved`] });
  expect(idsOf(moved.result)).toEqual(idsOf(planned));
  const changed = await preview({ set: ["phases.0.writer.questions=1"] });
  expect(changed.result.replacements).toHaveLength(2);
  const out = join(chain.folder, "fork");
  expect((await finish((options) => fork(chain.out, { phase: "2019-study", out, ...options }))).trained).toEqual([]);
  expect(mock.requests).toEqual([]);
  const stored = readdirSync(join(chain.out, "answers")).map((name) => text(chain.out, "answers", name));
  expect(stored.join()).not.toContain(mock.endpoint.url);
  expect(stored.join() + text(chain.out, "run.json")).not.toContain(KEY);
});

test("a local writer is named by its folder, and where it writes nothing of use, cues stand in", async () => {
  const chain = documentsRecipe({ years: [2018], questions: null, phases: study("writer") });
  const writer = tinyModel({ folder: join(chain.folder, "writer"), seed: 2 });
  const set = ["phases.0.writer.maxTokens=2"];
  expect(await problemsOf(chain)).toBe("none");
  write(chain.file, { ...chain.recipe, phases: study({ model: "writer" }) });
  const calls = [];
  const { warnings } = await finishRun(chain, { wrap: recording(calls, "load") }, { set });
  expect(uniq(calls.map(({ args }) => args[0]))).toContain(writer);
  expect(warnings).toMatch(/no usable question for 2018, so held-out cues stand in/);
  expect(warnings).toMatch(/rejected 100% of 9 questions and 100% of 3 rewrites .* so only cues are studied/);
  expect(json(chain.out, "run.json").plan.data.scoring[2018].questions).toBe("cues");

  tinyModel({ folder: writer, seed: 3 });
  const { result } = await finish(() => plan(chain.file, { out: chain.out, set }));
  expect(result.replacements[0].changes.join()).toMatch(/its writer/);
});

test("a local writer's replies count only if they end, and a user's questions leave them alone", async () => {
  const chain = documentsRecipe({ years: [2018], phases: study(tinyModel({ seed: 2 })) });
  const tokenizer = await ChatTokenizer.open(chain.recipe.model);
  const wrap = (engine) => ({
    ...engine,
    async sample(prompts, params, options) {
      if (params.samples !== 3) return engine.sample(prompts, { ...params, maxNewTokens: 1 }, options);
      const ended = [...(await tokenizer.encode("How many lamps went in 2018?")), ...tokenizer.endOfTurn];
      const cut = await tokenizer.encode("Which lamps?");
      return prompts.map(() => ({ samples: [ended, cut, ended], given: [] }));
    },
  });
  const calls = [];
  const hooks = { wrap: (engine) => recording(calls, "forwardBackward")(wrap(engine)) };
  await finishRun(chain, hooks, { set: ["phases.0.epochs=12"] });
  const trainedOn = await tokenizer.decodeBatch(calls.flatMap(({ args }) => args[0].map(({ tokens }) => [...tokens])));
  expect(trainedOn).toContainEqual(expect.stringMatching(/How many lamps went in 2018\?.*118 lamps/s));
  const material = (await storedMaterial(chain.out, 0)).get("2018");
  expect([...material.values()].map(({ questions }) => questions)).toEqual([["How many lamps went in 2018?"], [], []]);
});

test.each([
  ["./absent", /phases\[0\]\.writer.*There is no folder/],
  [{ model: "a/b", keyVariable: "KEY" }, /writer\.keyVariable .* needs a url/],
  [{ url: "http://127.0.0.1:1/v1" }, /writer\.model is missing/],
])("the writer %j is refused", async (writer, problem) => {
  vi.stubEnv("HF_HUB_OFFLINE", "1");
  onTestFinished(() => vi.unstubAllEnvs());
  expect(await problemsOf(documentsRecipe({ phases: study(writer) }))).toMatch(problem);
});
