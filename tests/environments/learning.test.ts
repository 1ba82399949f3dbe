// Methods on a user's environment.

import { join } from "node:path";
import { mean, sum } from "es-toolkit";
import { expect, test } from "vitest";
import { ChatTokenizer } from "../../src/core/chat/tokenizer.js";
import { packageFolder } from "../../src/support/places.js";
import { json, text } from "../helpers/files.js";
import { finishRun, problemsOf, questions, recording, scripted } from "../helpers/learning.js";
import { mockEndpoint } from "../helpers/mock-endpoint.js";
import { sendJson } from "../helpers/mock-server.js";
import { drawCharts } from "../helpers/shortcuts.js";
import { CALL_SPELLINGS, modelWith, templateThatCalls } from "../helpers/templates.js";
import { decisiveModel } from "../helpers/tiny-model.js";
import { counting, environmentRecipe, episodesOf, logOf } from "./helpers.js";

drawCharts();

const ADAPTERS = { rank: 2, learningRate: 0.02 };
const solved = (reply) =>
  counting().replace("export default {", `export default { solve: () => ${JSON.stringify(reply)},`);

/** Each target of the rows, as the tokens before it and itself. */
const targetsIn = (rows) =>
  rows.flatMap(({ tokens, targets }) =>
    [...targets.positions].map((position, place) => ({
      spelt: [...tokens.subarray(0, position + 1), targets.tokens[place]].join(),
      weight: targets.weights[place],
    })),
  );

/** Each token that was sampled, with all that it was sampled after. */
const sampledIn = (calls) =>
  new Set(
    calls
      .filter(({ name }) => name === "sample")
      .flatMap(({ args: [prompts], result }) =>
        prompts.flatMap(({ tokens }, row) =>
          result[row].samples[0].map((_, place, all) => [...tokens, ...all.slice(0, place + 1)].join()),
        ),
      ),
  );

test("grpo decodes episodes together, and trains on the sampled tokens alone, after the prompts that they had", async () => {
  const chain = environmentRecipe(counting(), [{ method: "grpo", samples: 4, batchSize: 2, steps: 1, ...ADAPTERS }]);
  const calls = [];
  const { steps } = await finishRun(chain, { wrap: recording(calls, "sample", "forwardBackward") });
  expect(Math.max(...calls.filter(({ name }) => name === "sample").map(({ args }) => args[0].length))).toBe(8);
  const targets = targetsIn(calls.find(({ name }) => name === "forwardBackward").args[0]);
  const sampled = sampledIn(calls);
  expect(targets.length).toBeGreaterThan(20);
  expect(targets.filter(({ spelt }) => !sampled.has(spelt))).toEqual([]);
  // Each episode's weights add up to its advantage, and a group's advantages to nothing.
  expect(sum(targets.map(({ weight }) => weight))).toBeCloseTo(0, 6);
  expect(steps[0].reward).toBeGreaterThan(0);
  const { opened, closed } = logOf(chain);
  expect(opened).toHaveLength(3 + 8 + 3);
  expect(closed).toEqual(opened);
});

test("grpo raises the reward, whose gain is reported in the environment's own unit", async () => {
  const module = counting().replace('reply.includes("e") / 2', '10 * reply.includes("a")');
  const phase = {
    method: "grpo",
    samples: 6,
    batchSize: 4,
    epochs: 12,
    rank: 8,
    learningRate: 0.01,
    schedule: "constant",
  };
  const { steps, result } = await finishRun(
    environmentRecipe(module, [phase], {
      model: decisiveModel(),
      evaluate: { maxNewTokens: 1, samples: 4, temperature: 1 },
    }),
  );
  const rewards = steps.map(({ reward }) => reward);
  expect(mean(rewards.slice(-4))).toBeGreaterThan(mean(rewards.slice(0, 4)) + 3);
  const { gain, interval, normalised } = result.gain.learned;
  expect(gain).toBeGreaterThan(2);
  expect(interval[1]).toBeGreaterThan(2);
  expect(normalised).toBeNull();
});

test("sdpo's teacher is shown the feedback, and scores the student's own tokens", async () => {
  const chain = environmentRecipe(counting(), [
    { method: "sdpo", samples: 1, batchSize: 2, steps: 1, topK: 1, ...ADAPTERS },
  ]);
  const calls = [];
  const { steps } = await finishRun(chain, { wrap: recording(calls, "sample", "score", "scoreTop") });
  const tokenizer = await ChatTokenizer.open(chain.recipe.model);
  const student = calls.find(({ name }) => name === "scoreTop").args[0];
  const teacher = calls.find(({ name, args }) => name === "score" && args[1].adapters === false).args[0];
  expect(teacher).toHaveLength(student.length);
  for (const [row, { tokens, targets }] of teacher.entries()) {
    expect(await tokenizer.decode([...tokens])).toMatch(/Begin train\d\n\nFeedback.*\nThe episode .* Use e\./);
    const read = (own, positions) => [...positions].map((position) => own[position]);
    expect(read(tokens, targets.positions)).toEqual(read(student[row].tokens, student[row].positions));
  }
  expect(steps[0]).toMatchObject({ teacherReward: expect.any(Number), counts: { answers: 2, fromFeedback: 2 } });
});

test("lora imitates the solver's replies in one row an episode, and passes held-out cases that the stateless model fails", async () => {
  const module = solved("yes").replace('reply.includes("e") / 2', '(reply === "yes") / turns');
  const chain = environmentRecipe(module, [{ method: "lora", rank: 8, learningRate: 0.02, epochs: 12 }]);
  const calls = [];
  const { result } = await finishRun(chain, { wrap: recording(calls, "forwardBackward") });
  const tokenizer = await ChatTokenizer.open(chain.recipe.model);
  const trained = await Promise.all(calls[0].args[0].map(({ targets }) => tokenizer.decode([...targets.tokens])));
  expect(trained.sort()).toEqual([2, 2, 3, 3].map((turns) => "yes<|im_end|>".repeat(turns)));
  expect(logOf(chain).opened.filter((id) => id.startsWith("train"))).toHaveLength(4);
  expect(result.gain.phases[0].episodes).toMatchObject([
    {
      length: null,
      n: 3,
      stateful: { rate: 1 },
      stateless: { rate: 0, failures: [{ why: "wrong state", episodes: 3 }] },
    },
  ]);
});

test("without a solver lora keeps the model's own episodes that passed, and says so when none did", async () => {
  const calls = [];
  const chain = environmentRecipe(counting(), [{ method: "lora", ...ADAPTERS }]);
  await finishRun(chain, { wrap: recording(calls, "sample", "forwardBackward") });
  const [targets, sampled] = [
    targetsIn(calls.find(({ name }) => name === "forwardBackward").args[0]),
    sampledIn(calls),
  ];
  expect(targets.length).toBeGreaterThan(0);
  expect(targets.filter(({ spelt }) => !sampled.has(spelt))).toEqual([]);

  const hard = environmentRecipe(counting(), [{ method: "lora", teacherSamples: 1 }], {
    stage: { episodes: { success: 9 } },
  });
  expect((await finishRun(hard)).result.gain.shortfalls).toEqual([
    expect.stringMatching(/none of its teacher's episodes passed/),
  ]);
});

const TOOLS = `export default {
  cases: (side) => [{ id: side }],
  open: () => ({
    start: () => ({
      messages: [{ role: "user", content: "Go." }],
      tools: [{ name: "press", parameters: { type: "object", properties: { key: { enum: ["a", "b"] } }, required: ["key"] } }],
      toolChoice: "required",
      turns: 2,
    }),
    step: (_, { tool_calls: [{ function: call }] }) => ({
      messages: [{ role: "tool", content: "Pressed " + call.arguments.key }],
      reward: (call.name === "press") / 2,
    }),
  }),
};`;

test("an agent's calls are read in its template's format and outside its thinking, with their digits", async () => {
  const module = TOOLS.replace('toolChoice: "required",', "").replace("arguments.key", "arguments.id");
  const model = modelWith({ template: templateThatCalls(CALL_SPELLINGS.qwenXml) });
  const chain = environmentRecipe(module, [{ method: "icl" }], { model, evaluate: { maxNewTokens: 4 } });
  const pressing = (id) =>
    `<tool_call>\n<function=press>\n<parameter=id>\n${id}\n</parameter>\n</function>\n</tool_call>`;
  const say = () => `<think>${pressing("1")}</think>${pressing("1790456123987654321")}`;
  await finishRun(chain, { wrap: await scripted(chain, say) });
  const [{ turns }] = episodesOf(chain, "one-icl", "stateless");
  expect(turns[0].answer).toEqual([{ role: "tool", content: "Pressed 1790456123987654321" }]);
  expect(turns[0].reply).toContain('"id":1790456123987654321}');
});

test("tools reach the model and an endpoint teacher, whose calls are imitated", async () => {
  const mock = await mockEndpoint((_, response) => {
    const tool_calls = [{ id: "x", type: "function", function: { name: "press", arguments: '{"key":"b"}' } }];
    sendJson(response, 200, { choices: [{ message: { content: null, tool_calls } }], usage: { total_tokens: 7 } });
  });
  const chain = environmentRecipe(TOOLS, [{ method: "lora", teacher: mock.endpoint, ...ADAPTERS }], {
    evaluate: { maxNewTokens: 60 },
  });
  const calls = [];
  const { steps } = await finishRun(chain, { wrap: recording(calls, "forwardBackward") });
  expect(episodesOf(chain, "one-lora", "stateless")).toMatchObject([{ reward: 1, failure: null, ending: "turns" }]);
  const [, asked, answered] = mock.requests[1].messages;
  expect(mock.requests[1].tools[0].function.name).toBe("press");
  expect(answered).toEqual({ role: "tool", content: "Pressed b", tool_call_id: asked.tool_calls[0].id });
  const tokenizer = await ChatTokenizer.open(chain.recipe.model);
  expect(await tokenizer.decode([...calls[0].args[0][0].targets.tokens])).toMatch(
    /^\{"name": "press", "arguments": \{"key": ?"b"/,
  );
  expect(steps[0].used).toEqual([{ key: expect.any(String), tokens: 14, deviceSeconds: 0 }]);
});

test("icl, ace and gepa learn from outcomes, with a model at an endpoint acting and reflecting", async () => {
  const mock = await mockEndpoint((first) => {
    if (first.includes("<lessons>")) return JSON.stringify({ bullets: [{ content: "Say e." }] });
    if (first.includes("<playbook>")) return JSON.stringify({ lesson: first.match(/The episode.*/)[0] });
    if (first.includes("<current>")) return "<instruction>Say e twice.</instruction>";
    return /Say e/.test(first) ? "e" : "o";
  });
  const run = async (phase) => {
    const chain = environmentRecipe(counting(), [phase], { stage: { actor: mock.endpoint } });
    const { result, steps } = await finishRun(chain);
    return {
      steps,
      gain: result.gain.phases[0].episodes[0].gain.gain,
      memory: text(chain.out, result.gain.phases[0].memory),
    };
  };
  const ace = await run({ method: "ace" });
  expect(ace).toMatchObject({ gain: 1, steps: [{ tokens: 0, endpointTokens: 150, reward: 0 }] });
  expect(mock.requests.find(({ prompt }) => prompt.includes("<lessons>")).prompt).toContain(
    "The episode failed, with a reward of 0. Use e.",
  );
  expect(await run({ method: "gepa", calls: 12, batchSize: 2 })).toMatchObject({ gain: 1 });
  expect((await run({ method: "icl" })).memory).toMatch(
    /user: Begin train0\nassistant: o\nuser: Seen 1\nassistant: o\nuser: The episode failed/,
  );
  expect(mock.requests.at(-1).messages.length).toBeGreaterThan(20);
});

test("the chain's own model reflects on an episode in a schema, and environments mix with questions, gates and replay", async () => {
  const stages = [
    { name: "one", train: undefined, eval: undefined, environment: "environment.mjs" },
    { name: "two", train: questions("a", 12), eval: questions("b", 2) },
  ];
  const chain = environmentRecipe(
    solved("e").replace("? 4 :", "? 16 :"),
    [
      { method: "lora", gate: true, online: true, ...ADAPTERS },
      { method: "ace", batchSize: 8, reflector: { maxTokens: 100 }, memoryTokens: 200 },
      { stage: "two", method: "lora", replay: 0.4, gate: true, ...ADAPTERS },
      { stage: "two", method: "grpo", replay: 0.4, samples: 2, steps: 1, batchSize: 12, ...ADAPTERS },
    ],
    { stages, data: { validation: 0.6 } },
  );
  const { result, steps } = await finishRun(chain);
  expect(steps.find(({ phase }) => phase === "one-ace").counts).toMatchObject({ unparsed: 0 });
  expect(result.gain.complete).toBe(true);
  expect(result.gain.online.gainAt.length).toBeGreaterThan(0);
  expect(json(chain.out, "phases/two-lora/phase.json").identity.replay.rows).toBeGreaterThan(0);
});

test("each budget ends an episode, and a long history loses its oldest turns but never its opening", async () => {
  const endless = counting()
    .replace("turns: 2 + (n % 2)", "turns: 99")
    .replace('"Seen " + turn', '"Seen " + turn + " word".repeat(id.endsWith("2") ? 200 : 5)');
  const played = async (episodes, module = endless) => {
    const chain = environmentRecipe(module, [{ method: "icl", memoryTokens: 16 }], {
      stage: { episodes },
      data: { train: 1 },
    });
    const prompts = [];
    const say = (prompt) => prompts.push(prompt) && "ok";
    await finishRun(chain, { wrap: await scripted(chain, say) });
    return { all: episodesOf(chain, "one-icl", "stateless"), prompts, chain };
  };
  const { all, prompts, chain } = await played({ turns: 12, historyTokens: 128 });
  expect(all.map(({ ending, failure, turns }) => [ending, failure, turns.length])).toEqual([
    ["turns", "budget", 12],
    ["turns", "budget", 12],
    ["context", "context", 1],
  ]);
  const tokenizer = await ChatTokenizer.open(chain.recipe.model);
  for (const prompt of prompts) expect((await tokenizer.encode(prompt)).length).toBeLessThanOrEqual(128 - 3);
  const last = prompts.findLast((prompt) => prompt.includes("Begin heldOut0"));
  expect([last.includes("Talk."), last.includes("Seen 11 "), last.includes("Seen 1 ")]).toEqual([true, true, false]);
  expect(new Set(all[0].turns.map(({ dropped }) => dropped)).size).toBeLessThan(6);
  expect((await played({ tokens: 2 })).all[0].ending).toBe("tokens");
  const slow = endless.replace("turn++;", "turn++; Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 60);");
  expect((await played({ seconds: 0.05 }, slow)).all[0]).toMatchObject({ ending: "time", failure: "budget" });
});

test("the manual's environment runs, and an episode's text stays text in the report", async () => {
  const [, module] = text(packageFolder, "docs/environments.md").match(/```js\n(.*?)```/s);
  const chain = environmentRecipe(module, [{ method: "icl" }], { data: { train: 2, eval: 2 } });
  await finishRun(chain, { wrap: await scripted(chain, () => "<img src=x>5") });
  const page = text(join(chain.out, "report.html"));
  expect(page).toContain("&lt;img src=x>5");
  expect(page).not.toContain("<img src=x>");
  expect(page).toMatch(/Why episodes fail.*turn 1/s);
});

const actor = { url: "http://127.0.0.1:9/v1", model: "m" };

test.each([
  [{ method: "ttt" }, {}, /is ttt, which needs rows, but one is an environment/],
  [{ method: "sdft" }, {}, /is sdft, which needs rows/],
  [{ method: "grpo" }, { actor }, /trains weights, but one has an actor/],
  [{ method: "lora", teacher: "solver" }, {}, /teacher is solver, but one has none/],
  [{ method: "lora" }, { scorer: "f1" }, /It has scorer, but an environment/],
  [{ method: "lora" }, { environment: "none.mjs" }, /There is no file/],
  [
    { method: "lora" },
    { environment: { kind: "male" } },
    /environment.kind .* one of mail, webarena-infinity, openenv/,
  ],
  [{ method: "lora" }, { environment: { kind: "mail", lenghts: [1] } }, /Did you mean lengths/],
  [{ method: "lora" }, { environment: { kind: "mail", chains: "many" } }, /environment.chains is "many"/],
  [{ method: "lora" }, { episodes: { replyTokens: 50, historyTokens: 40 } }, /leaves a prompt none/],
])("plan refuses %o with %o", async (phase, stage, message) => {
  expect(await problemsOf(environmentRecipe(counting(), [phase], { stage }))).toMatch(message);
});

test.each([
  ["export default {};", /an object with the functions cases and open/],
  ["export default { open() {}, cases: () => [{}] };", /id can't be used/],
  ["export default { open() {}, cases: () => [{ id: 1 }, { id: 1 }] };", /Two of its train cases have the id "1"/],
  ["export default { open() {}, cases: () => [] };", /no held-out cases/],
])("plan refuses the module %s", async (module, message) => {
  expect(await problemsOf(environmentRecipe(module, [{ method: "lora" }]))).toMatch(message);
});
