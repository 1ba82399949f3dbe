// A key that gainchain would pass over in what a user's code gives is an error that names it.
import { expect, test } from "vitest";
import { checkedOutcome } from "../../src/learn/methods/user/outcome.js";
import { checked } from "../../src/tasks/environments/checks.js";
import { counting, environmentRecipe } from "../environments/helpers.js";
import { followRun, problemsOf, stageRecipe } from "../helpers/learning.js";

const messages = [{ role: "user", content: "Hello" }];
const call = { type: "function", id: "a", function: { name: "look", arguments: "{}" } };

test.for([
  ["reaction", { done: true, score: 1 }, /the key score, .*The keys here are messages, reward, done/],
  ["reaction", { Done: true }, /the key Done, .*Did you mean done\?/],
  ["reaction", { messages: [{ role: "user", text: "Hello" }] }, /the key messages\[0\].text,/],
  ["opening", { messages, maxTurns: 3 }, /the key maxTurns,/],
  ["opening", { message: messages }, /the key message, .*Did you mean messages\?/],
  ["opening", { messages, tools: [{ name: "look", input_schema: {} }] }, /the key tools\[0\].*input_schema,/],
  ["opening", { messages, tools: [{ function: { name: "look", params: {} } }] }, /the key tools\[0\].function.params,/],
  ["opening", { messages, tools: [{ function: { name: "look" }, parameters: {} }] }, /the key tools\[0\].parameters,/],
  ["solution", { text: "done" }, /the key text,/],
  ["solution", { toolCalls: [call] }, /Did you mean tool_calls\?/],
])("an environment's %s %j is refused", ([what, given, message]) => {
  expect(() => checked[what](given)).toThrow(message);
});

test("OpenAI's own messages and tools are taken as they are", () => {
  const reply = { role: "assistant", content: null, refusal: null, annotations: [], tool_calls: [call] };
  const tools = [
    { type: "function", function: { name: "look", strict: true } },
    { type: "function", name: "look", strict: true },
  ];
  const solution = checked.solution(reply);
  expect(Object.keys(solution)).toEqual(["role", "content", "tool_calls"]);
  expect(checked.opening({ messages: [...messages, reply], tools })).toEqual({
    messages: [...messages, solution],
    tools: Array(2).fill({ type: "function", function: { name: "look" } }),
  });
});

const outcomeOf = (given) => checkedOutcome(given, { vocabulary: 9, context: 9 }, (what) => new Error(what));
const row = { tokens: [1, 2], nextTokenWeight: 1 };
const targets = { positions: [0], tokens: [1], weights: [1] };

test.for([
  [{ row: [row] }, /the key row, .*Did you mean rows\?/],
  [{ notes: "Text" }, /the key notes,/],
  [{ done: "no" }, /done, which must be true or false/],
  [{ lossScale: "2" }, /lossScale, which must be a finite number/],
  [{ memory: { note: "Text" } }, /the key memory.note, .*Did you mean notes\?/],
  [{ rows: [{ ...row, firstTarget: 1 }] }, /the key rows\[0\].firstTarget,/],
  [{ rows: [{ tokens: [1], targets, weight: 2 }] }, /the key rows\[0\].weight,/],
  [{ rows: [{ tokens: [1], targets: { ...targets, mask: [0] } }] }, /the key rows\[0\].targets.mask,/],
  [{ rows: [{ ...row, targets }] }, /rows\[0\], which must have targets or nextTokenWeight, and not both/],
])("a step's outcome %j is refused", ([given, message]) => {
  expect(() => outcomeOf(given)).toThrow(message);
});

test("a step's row keeps the documents that it is read after", () => {
  const lead = { earlier: [Int32Array.of(3, 4)], fresh: true };
  expect(outcomeOf({ rows: [{ ...row, ...lead }] }).rows).toMatchObject([lead]);
});

const withScorer = (mark) =>
  stageRecipe({
    stages: [{ name: "one", scorer: "score.mjs" }],
    files: { "score.mjs": `export default () => (${mark});` },
    phases: [{ stage: "one", method: "icl" }],
  });
const withEnvironment = (module) => environmentRecipe(module, [{ method: "icl" }]);

test.for([
  ["a scorer's mark", () => withScorer('{ reward: 1, feedbak: "Good" }'), /the key feedbak, .*Did you mean feedback\?/],
  ["a step's reaction", () => withEnvironment(counting("return { done: true, score: 1 };")), /turn 1 .*the key score,/],
  [
    "an episode",
    () => withEnvironment(counting().replace("close:", "clsoe:")),
    /function clsoe, .*Did you mean close\?/,
  ],
])("a run stops at an unknown key in %s", async ([, chain, message]) => {
  expect((await followRun(chain())).error.message).toMatch(message);
});

const withTask = (keys) =>
  stageRecipe({
    stages: [{ name: "one", task: "task.mjs" }],
    files: { "task.mjs": `export default { eval: () => [], ${keys} };` },
    phases: [{ stage: "one", method: "icl" }],
  });

test("a function that neither gainchain nor its own object calls is named in the plan", async () => {
  expect(await problemsOf(withTask("scorer: () => 1"))).toMatch(/function scorer, .*Did you mean score\?/);
  const solver = counting().replace("cases:", 'solver: () => "e", cases:');
  expect(await problemsOf(withEnvironment(solver))).toMatch(/function solver, .*Did you mean solve\?/);
  expect(await problemsOf(withTask("name: 'a', _spare() {}, rows: () => [], train() { return this.rows(); }"))).toBe(
    "none",
  );
});
