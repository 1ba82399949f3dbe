// icl, ace and gepa, and how a memory is handed on.
import { existsSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { range, sum } from "es-toolkit";
import { expect, test, vi } from "vitest";
import { ChatTokenizer } from "../../src/core/chat/tokenizer.js";
import { playbookText } from "../../src/core/memory.js";
import { EndpointError, resume, status } from "../../src/index.js";
import { chooseParent } from "../../src/learn/methods/gepa.js";
import { finish } from "../helpers/engine.js";
import { json, lines, text } from "../helpers/files.js";
import { finishRun, followRun, problemsOf, questions, recording, scripted, stageRecipe } from "../helpers/learning.js";
import { mockEndpoint } from "../helpers/mock-endpoint.js";

const memoryOf = ({ out }, phase) => json(out, "phases", phase, "phase.json").memory;
const countsOf = ({ out }, phase) => lines(out, "phases", phase, "steps.jsonl").map(({ counts }) => counts);

test("icl keeps the newest examples that fit, copies no weights, and its memory outlives a weights phase", async () => {
  const long = { id: "long", prompt: `Start ${"filler ".repeat(200)}end?`, completion: "no" };
  const chain = stageRecipe({
    stages: [{ name: "one", train: [...questions("one", 8), long] }, { name: "two" }],
    phases: [
      { stage: "one", method: "icl", memoryTokens: 130, exampleTokens: 20, batchSize: 4 },
      { stage: "two", method: "lora", rank: 2 },
      { stage: "two", method: "icl", memoryTokens: 130 },
    ],
    checkpoints: { keep: 1 },
    evaluate: { controls: ["reset"] },
  });
  const calls = [];
  const { result } = await finishRun(chain, { wrap: recording(calls, "sample", "forwardBackward") });
  const { examples } = memoryOf(chain, "one-icl");
  expect(examples.map(({ id }) => id)).toEqual(
    [...questions("one", 8), long].map(({ id }) => `one/${id}`).slice(-examples.length),
  );
  expect(text(chain.out, "phases/one-icl/memory.txt")).toMatch(
    /user: Case one 7\?\nassistant: no.*Start.* \[\.\.\.\] .*end\?/s,
  );

  const tokenizer = await ChatTokenizer.open(chain.recipe.model);
  const read = await Promise.all(
    calls.map(async ({ name, args: [[{ tokens }]] }) => ({
      name,
      length: tokens.length,
      text: await tokenizer.decode([...tokens]),
    })),
  );
  const [bare, recalled] = read.filter((call) => call.text.includes("Case one-held 0"));
  const added = recalled.length - bare.length;
  expect([bare.text.includes("Case one 7"), recalled.text.includes("Case one 7")]).toEqual([false, true]);
  expect(added).toBe(sum(examples.map(({ tokens }) => tokens)));
  expect([added <= 130, added + examples[0].tokens > 130]).toEqual([true, true]);
  expect(read.find(({ name }) => name === "forwardBackward").text).toContain("Case one 7");

  expect([memoryOf(chain, "two-lora"), memoryOf(chain, "two-lora/reset")]).toEqual([{ examples }, {}]);
  expect(
    result.gain.phases.map(({ name, checkpoint, memory }) => [
      existsSync(join(chain.out, "phases", name, "model")),
      checkpoint,
      memory,
    ]),
  ).toEqual([
    [false, expect.stringMatching(/base$/), "phases/one-icl/memory.txt"],
    [true, "phases/two-lora/model", "phases/two-lora/memory.txt"],
    [false, "phases/two-lora/model", "phases/two-icl/memory.txt"],
  ]);
  expect(text(chain.out, "report.html")).toContain("user: Case two 7?");
  expect(await problemsOf(chain, ["phases.0.memoryTokens=2000"])).toMatch(
    /phases\[0\] adds up to 2,000 tokens.*context is 2,048/,
  );
});

test("ace counts tags, only adds bullets, keeps to its budget, and a reply that can't be parsed changes nothing", async () => {
  const bullets = (...contents) =>
    JSON.stringify({ bullets: contents.map(([section, content]) => ({ section, content })) });
  const curations = [
    `Here you are:\n\`\`\`json\n${bullets(["tips", "Be\nbrief."], ["unheard of", "Say yes."])}\n\`\`\``,
    bullets(["tips", "be brief"], ["tips", "long ".repeat(80)], ["tips", "Count."]),
    '{"bullets": "remove them all"}',
  ];
  let reflections = 0;
  const mock = await mockEndpoint((prompt) => {
    if (prompt.includes("<lessons>")) return curations.shift();
    const tags = {
      "tip-00001": "helpful",
      "res-00002": reflections % 2 ? "Harmful" : "neutral",
      "tip-99999": "helpful",
    };
    return ++reflections > 6 ? "I would rather not." : JSON.stringify({ lesson: `Lesson ${reflections}`, tags });
  });
  const chain = stageRecipe({
    phases: [
      {
        stage: "one",
        method: "ace",
        batchSize: 2,
        sections: ["tips", "rest"],
        memoryTokens: 170,
        reflector: { endpoint: mock.endpoint },
      },
    ],
  });
  await finishRun(chain);
  const book = playbookText(memoryOf(chain, "one-ace").playbook);
  expect(book).toBe(
    "## tips\n[tip-00001] helpful=4 harmful=0 :: Be brief.\n[tip-00003] helpful=0 harmful=0 :: Count.\n\n## rest\n[res-00002] helpful=0 harmful=2 :: Say yes.",
  );
  expect((await (await ChatTokenizer.open(chain.recipe.model)).encode(book)).length).toBeLessThanOrEqual(170);
  expect(countsOf(chain, "one-ace")).toMatchObject([
    { reflections: 3, added: 2, unparsed: 0 },
    { reflections: 3, added: 1, repeated: 1, overBudget: 1 },
    { reflections: 3, added: 0, unparsed: 1 },
    { reflections: 2, added: 0, unparsed: 2 },
  ]);
  expect(mock.requests[0]).toMatchObject({
    path: "/v1/chat/completions",
    model: "mock",
    temperature: 0.3,
    max_tokens: 4096,
    prompt: expect.stringMatching(/Case one \d.*The right answer: (yes|no)/s),
  });
  expect(mock.requests.filter(({ prompt }) => prompt.includes("held"))).toEqual([]);
  expect(text(chain.out, "charts/cost.csv")).toContain("one-ace,reflecting,110,0");
});

test("a failed call is retried, then stops the run resumably, and the key reaches no file", async () => {
  vi.stubEnv("MOCK_KEY", "made-up-key-for-a-mock");
  const sound = (prompt) =>
    JSON.stringify(
      prompt.includes("<lessons>") ? { bullets: [{ content: "Use made-up-key-for-a-mock" }] } : { lesson: "A" },
    );
  const mock = await mockEndpoint((prompt) =>
    mock.requests.length === 1 || mock.requests.length > 3 ? 503 : sound(prompt),
  );
  const endpoint = { ...mock.endpoint, keyVariable: "MOCK_KEY", retries: 2 };
  const chain = stageRecipe({
    data: { train: 3 },
    phases: [{ stage: "one", method: "ace", batchSize: 1, saveEvery: 9, reflector: { endpoint } }],
  });
  const { error } = await followRun(chain);
  expect([error instanceof EndpointError, error.message, mock.requests.length]).toEqual([
    true,
    expect.stringMatching(/503 Refused Bearer \[key\]/),
    6,
  ]);
  expect(await status(chain.out)).toMatchObject({ state: "failed", phases: [{ step: 1 }] });
  const leaks = () =>
    readdirSync(chain.out, { recursive: true }).filter(
      (file) => statSync(join(chain.out, file)).isFile() && text(chain.out, file).includes("made-up-key"),
    );
  expect(leaks()).toEqual([]);

  const moved = await mockEndpoint(sound);
  const { steps } = await finish((options) =>
    resume(chain.out, { ...options, set: [`phases.0.reflector.endpoint.url=${moved.endpoint.url}`] }),
  );
  expect([steps.map(({ step }) => step), moved.requests[0].authorization, leaks()]).toEqual([
    [2, 3],
    "Bearer made-up-key-for-a-mock",
    [],
  ]);
});

test("gepa keeps a child only if it is strictly better, selects on training rows of its own, and keeps to its calls", async () => {
  const replies = [
    "no tags",
    "<instruction>Just as bad</instruction>",
    "<instruction>EVEN rows</instruction>",
    `<instruction>${"ALL ".repeat(200)}</instruction>`,
  ];
  const mock = await mockEndpoint(() => replies.shift() ?? "<instruction>ALL rows</instruction>");
  const train = questions("one", 18).map(({ id, prompt, completion }) => ({
    id,
    messages: [
      ["system", "Original"],
      ["user", prompt],
      ["assistant", completion],
    ].map(([role, content]) => ({ role, content })),
  }));
  const phase = {
    stage: "one",
    method: "gepa",
    calls: 110,
    selection: 6,
    batchSize: 7,
    reflector: { endpoint: mock.endpoint },
  };
  const chain = stageRecipe({ stages: [{ name: "one", train }], phases: [phase] });
  const asked = [];
  const wrap = await scripted(chain, (prompt) => {
    const [, name, row] = prompt.match(/Case (\S+) (\d+)/);
    asked.push({ name, row: +row, prompt });
    return prompt.includes("ALL") || (prompt.includes("EVEN") && row % 2 === 0) ? ["yes", "no"][row % 2] : "pass";
  });
  const { result } = await finishRun(chain, { wrap });
  const counts = countsOf(chain, "one-gepa");
  expect(counts.slice(0, 6)).toMatchObject([
    { calls: 6 },
    { unparsed: 1, calls: 7 },
    { rejected: 1, calls: 14 },
    { accepted: 1, calls: 20 },
    { overBudget: 1 },
    { accepted: 1 },
  ]);
  const trained = asked.filter(({ name }) => name === "one");
  expect([sum(counts.map(({ calls }) => calls)), trained.length > 110 - 20, trained.length <= 110]).toEqual([
    trained.length,
    true,
    true,
  ]);
  const shown = mock.requests.map(({ prompt }) => prompt).join();
  expect(trained.slice(0, 6).filter(({ row }) => shown.includes(`Case one ${row}?`))).toEqual([]);
  expect(shown).not.toContain("held");
  expect(memoryOf(chain, "one-gepa")).toEqual({ instruction: { text: "ALL rows", replaces: "Original" } });
  expect(trained.findLast(({ prompt }) => prompt.includes("ALL")).prompt).not.toContain("Original");
  expect([result.gain.learned.gain, (await status(chain.out)).state]).toEqual([1, "done"]);
});

test("gepa hands on the inherited instruction if no child beats it on the selection rows", async () => {
  const mock = await mockEndpoint(() => "<instruction>NARROW</instruction>");
  const chain = stageRecipe({
    phases: [{ stage: "one", method: "gepa", calls: 10, selection: 2, reflector: { endpoint: mock.endpoint } }],
  });
  const wrap = await scripted(chain, (prompt) => {
    const [question, row] = prompt.match(/Case \S+ (\d+)\?/);
    return prompt.includes("NARROW") && mock.requests[0].prompt.includes(question) ? ["yes", "no"][row % 2] : "pass";
  });
  await finishRun(chain, { wrap });
  expect([countsOf(chain, "one-gepa")[1].accepted, memoryOf(chain, "one-gepa")]).toEqual([1, {}]);
});

test("gepa picks a parent in proportion to the selection rows that it leads", () => {
  const candidates = Object.entries({ two: [1, 1, 0, 0], none: [0.9, 0.9, 0.9, 0], three: [0, 1, 1, 1] }).map(
    ([text, rewards]) => ({ text, rewards }),
  );
  expect(range(10).map((tenth) => chooseParent(candidates, (tenth + 0.5) / 10).text)).toEqual([
    ...Array(4).fill("two"),
    ...Array(6).fill("three"),
  ]);
});
