// ace and gepa with a model that can't keep to a form, and replies that go nowhere.

import { once } from "node:events";
import { setImmediate as tick } from "node:timers/promises";
import { range } from "es-toolkit";
import { expect, test } from "vitest";
import { ChatTokenizer } from "../../src/core/chat/tokenizer.js";
import { isLooping, runawayDetector } from "../../src/core/generate/runaway.js";
import { playbookText } from "../../src/core/memory.js";
import { report } from "../../src/index.js";
import { reflectLocally, reflectorSettings, reflectRemotely } from "../../src/learn/reflection/reflector.js";
import { isAbout } from "../../src/learn/reflection/rules.js";
import { clauseIn } from "../../src/learn/reflection/short-calls.js";
import { comparisonTable, gainTable } from "../../src/report/table.js";
import { finish, quietJob } from "../helpers/engine.js";
import { json, lines, scratch, text } from "../helpers/files.js";
import { finishRun, problemsOf, stageRecipe } from "../helpers/learning.js";
import { mockEndpoint } from "../helpers/mock-endpoint.js";
import { tinyModel } from "../helpers/tiny-model.js";
import { watchedJob } from "../hub/helpers.js";

const GOODS = ["pumps", "shoes", "boats", "bread"];
const answerFor = (goods) => ["yes", "no"][GOODS.indexOf(goods) % 2];
const rows = (name, count) =>
  range(count).map((row) => ({
    id: `${name}${row}`,
    prompt: `Company ${name}${row} sells ${GOODS[row % 4]}?`,
    completion: answerFor(GOODS[row % 4]),
  }));
const stages = [{ name: "one", train: rows("t", 8), eval: rows("h", 4) }];
const goodsIn = (prompt) => prompt.match(/sells (\w+)\?/)[1];
const countsOf = ({ out }, phase) => lines(out, "phases", phase, "steps.jsonl").map(({ counts }) => counts);
const memoryOf = ({ out }, phase) => json(out, "phases", phase, "phase.json").memory;
const ramble = (words) =>
  range(words)
    .map((word) => `w${word}`)
    .join(" ");

/** An engine that says `say(prompt, decoding)`, and finds likeliest the given continuation that is `likes`. */
function saying(tokenizer, say, likes = []) {
  return async (prompts, decoding) =>
    Promise.all(
      prompts.map(async ({ tokens }) => {
        const said = await tokenizer.encode(say(await tokenizer.decode([...tokens]), decoding));
        const given = await Promise.all(decoding.given.map((own) => tokenizer.decode(own)));
        return {
          samples: [[...said, tokenizer.stopTokens[0]].slice(0, decoding.maxNewTokens)],
          given: Float64Array.from(given, (own) => (likes.includes(own.trim()) ? -1 : -9)),
        };
      }),
    );
}

async function withModel(chain, say, likes = []) {
  const sample = saying(await ChatTokenizer.open(chain.recipe.model), say, likes);
  return finishRun(chain, { wrap: (engine) => ({ ...engine, sample }) });
}

test("ace turns to short calls once whole replies fail, tries again what isn't about its row, and reads choices from probabilities", async () => {
  const chain = stageRecipe({
    stages,
    phases: [{ stage: "one", method: "ace", batchSize: 4, epochs: 2, sections: ["tips", "rest"] }],
  });
  const asked = [];
  function say(prompt, { temperature }) {
    asked.push(prompt);
    if (!prompt.endsWith(" is about")) return "pass";
    const goods = goodsIn(prompt);
    return goods === "bread" || (goods === "boats" && temperature < 0.5) ? " a company that sells." : ` ${goods}. More`;
  }
  await withModel(chain, say, ["tips", "harmful"]);
  const { playbook } = memoryOf(chain, "one-ace");
  expect(playbook.map(({ content }) => content).sort()).toEqual([
    'Answer "no" when the case is about shoes.',
    'Answer "yes" when the case is about boats.',
    'Answer "yes" when the case is about pumps.',
  ]);
  expect(playbook.map(({ section, helpful, harmful }) => [section, helpful, harmful >= 2])).toEqual(
    Array(3).fill(["tips", 0, true]),
  );
  const counts = countsOf(chain, "one-ace");
  expect([counts.map(({ askedAgain }) => askedAgain), counts[0].unparsed + counts[1].unparsed]).toEqual([
    [4, undefined, undefined, undefined],
    2,
  ]);
  expect(asked.filter((prompt) => prompt.includes("JSON")).length).toBe(4);
});

test("the chain's own model keeps to whole replies while they can be used", async () => {
  const chain = stageRecipe({ stages, phases: [{ stage: "one", method: "ace", batchSize: 4 }] });
  await withModel(chain, (prompt) =>
    JSON.stringify(prompt.includes("<lessons>") ? { bullets: [{ content: "Think." }] } : { lesson: "A" }),
  );
  expect([playbookText(memoryOf(chain, "one-ace").playbook), countsOf(chain, "one-ace")[0]]).toEqual([
    "## others\n[oth-00001] helpful=0 harmful=0 :: Think.",
    { reflections: 5, unparsed: 0, added: 1, repeated: 0, overBudget: 0 },
  ]);
});

test("gepa takes no echo of its request for an instruction, and in short calls adds rules for the rows that were missed", async () => {
  const chain = stageRecipe({
    stages,
    phases: [{ stage: "one", method: "gepa", calls: 60, selection: 3, batchSize: 5, memoryTokens: 300 }],
  });
  const { result } = await withModel(chain, (prompt) => {
    if (prompt.includes("<current>")) return "Put it between <instruction> and </instruction>.";
    if (prompt.endsWith("when the case is about")) return ` ${goodsIn(prompt)}.`;
    return prompt.match(`"(\\w+)" when the case is about ${goodsIn(prompt)}`)?.[1] ?? "pass";
  });
  const rules = memoryOf(chain, "one-gepa").instruction.text.split("\n");
  expect(GOODS.map((goods) => `Answer "${answerFor(goods)}" when the case is about ${goods}.`)).toEqual(
    expect.arrayContaining(rules),
  );
  expect([countsOf(chain, "one-gepa")[1], result.gain.learned.gain]).toEqual([
    { calls: 13, reflections: 1, accepted: 1, askedAgain: 1 },
    rules.length / 4,
  ]);
});

test("an endpoint is asked in short calls only if told to, and a phase that learned nothing says so before the verdict", async () => {
  const mock = await mockEndpoint((prompt) => {
    if (prompt.includes("Which section")) return "I would say tips.";
    const start = prompt.match(/sentence:\n(.*) \.\.\.$/)?.[1];
    return start ? `<think>Hm.</think>Sure! ${start} ${goodsIn(prompt)}. That is all.` : "No idea.";
  });
  const phase = {
    stage: "one",
    method: "ace",
    batchSize: 8,
    sections: ["tips", "rest"],
    reflector: { endpoint: mock.endpoint },
  };
  const [whole, short] = [
    stageRecipe({ stages, phases: [phase] }),
    stageRecipe({ stages, phases: [{ ...phase, shortCalls: true }] }),
  ];
  const { result } = await finishRun(whole);
  const shortfall = "one-ace had nothing to learn from: no bullet was added. Of 8 reflections, 8 couldn";
  expect([mock.requests.length, gainTable(result.gain).indexOf(shortfall)]).toEqual([8, 0]);
  const aboveVerdict = (folder) => text(folder, "report.html").match(/<header.*?<h1/s)[0];
  expect(aboveVerdict(whole.out)).toContain(shortfall);

  await finishRun(short);
  expect(
    memoryOf(short, "one-ace")
      .playbook.map(({ section, content }) => `${section} ${content}`)
      .sort(),
  ).toEqual(GOODS.map((goods) => `tips Answer "${answerFor(goods)}" when the case is about ${goods}.`).sort());
  expect(aboveVerdict(short.out)).not.toContain("nothing to learn");
  const out = scratch();
  const { comparison } = (await finish(({ signal }) => report([whole.out, short.out], { out, signal }))).result;
  expect([comparisonTable(comparison).split("\n")[0], aboveVerdict(out)]).toEqual(
    Array(2).fill(expect.stringContaining(shortfall)),
  );
  expect(await problemsOf(short, ["phases.0.reflector.maxTokens=3"])).toMatch(
    /shortCalls needs a reflector.maxTokens of 8, but it is 3/,
  );
});

test.each([
  [" pumps. And more", false, "pumps"],
  [" U.S. sales of 3.5 million.\nNext", false, "U.S. sales of 3.5 million"],
  [" Acme Inc. and its debt.", false, "Acme Inc. and its debt"],
  [' "water pumps." This', false, '"water pumps."'],
  [' steady costs, and "down" when they rise.', false, "steady costs"],
  [":\n\npumps\nshoes", false, "pumps"],
  [" pumps, shoes, and oth", true, "pumps, shoes"],
  [" the sale of pum", true, "the sale of"],
  ["", false, ""],
])("the clause in %j", (written, isCut, clause) => expect(clauseIn(written, isCut)).toBe(clause));

test("a clause is about its row only if it has a word of the row's own", () => {
  const [row, other] = ["We sell water pumps. Choose: rise, fall", "We sell shoes. Choose: rise, fall"];
  const about = (clause) => isAbout(clause, row, [row, other]);
  expect(["a pump", "", '"rise" or "fall"', "shoes", "pumps pumps pumps"].map(about)).toEqual([
    true,
    false,
    false,
    false,
    false,
  ]);
  expect(["销售水泵", "天气"].map((clause) => isAbout(clause, "我们销售水泵", ["我们制造鞋子"]))).toEqual([
    true,
    false,
  ]);
  expect(["", "it"].map((clause) => isAbout(clause, row, [row]))).toEqual([false, true]);
});

test("a reply is lost when it loops or runs on, and not for thinking or for many like tags", () => {
  const isRunaway = runawayDetector({ opens: "{", tokens: 2000 }, 4096);
  const tags = JSON.stringify(Object.fromEntries(range(200).map((id) => [`str-${id}`, "helpful"])));
  expect(
    [`Well. ${"and so on ".repeat(101)}`, `${ramble(150)}. `.repeat(3), ramble(1000), `{${ramble(2000)}`].map(
      isRunaway,
    ),
  ).toEqual(Array(4).fill(true));
  expect([tags, `<think>${ramble(3000)}`, `{${ramble(1000)}`, "-".repeat(200)].map(isRunaway)).toEqual(
    Array(4).fill(false),
  );
  expect(runawayDetector({ opens: "{", tokens: 2000 }, 16_384)(ramble(1000))).toBe(false);
});

test("the chain's own model is stopped in a loop, and a long reply that is going somewhere is written whole", async () => {
  const tokenizer = await ChatTokenizer.open(tinyModel());
  const replies = {
    Loop: await tokenizer.encode(" the company".repeat(5000)),
    Long: await tokenizer.encode(ramble(200)),
  };
  const written = { Loop: 0, Long: 0 };
  async function sample(prompts, { maxNewTokens }) {
    const asked = await Promise.all(prompts.map(({ tokens }) => tokenizer.decode([...tokens])));
    return asked.map((prompt, row) => {
      const name = prompt.match(/Loop|Long/)[0];
      const { tokens: read } = prompts[row];
      expect([...read.subarray(read.length - written[name])]).toEqual(replies[name].slice(0, written[name]));
      const tokens = [...replies[name], tokenizer.stopTokens[0]].slice(written[name], written[name] + maxNewTokens);
      written[name] += tokens.length;
      return { samples: [tokens], given: new Float64Array() };
    });
  }
  const here = { engine: { sample, info: { processes: 1 } }, job: quietJob(), tokenizer, seed: 1, context: 32_768 };
  const [, long] = await reflectLocally(["Loop", "Long"], reflectorSettings.parse({}), isLooping, here);
  expect([long, written.Long > 256]).toEqual([ramble(200), true]);
  expect(written.Loop).toBeLessThanOrEqual(768);
});

test.each([
  ["content", () => "again "],
  ["content", (piece) => `w${piece} `],
  ["reasoning_content", () => "wait "],
])("an endpoint whose %s goes nowhere is hung up on", async (field, pieceAt) => {
  let closed: Promise<unknown>;
  const mock = await mockEndpoint(async (_, response) => {
    closed = once(response, "close");
    response.writeHead(200, { "content-type": "text/event-stream" });
    for (let piece = 0; !response.destroyed; piece++) {
      response.write(`data: ${JSON.stringify({ choices: [{ delta: { [field]: pieceAt(piece) } }] })}\n\n`);
      await tick();
    }
  });
  const [settings, job] = [reflectorSettings.parse({ endpoint: mock.endpoint }), watchedJob()];
  const { tokens } = await reflectRemotely(
    ["a"],
    settings,
    settings.endpoint,
    job,
    runawayDetector({ opens: "{", tokens: 100 }, 4096),
  );
  await closed;
  expect([tokens > 100 && tokens < 1024, mock.requests.length, job.warnings]).toEqual([
    true,
    1,
    [expect.stringMatching(/was stopped in 1 of 1 reflection/)],
  ]);
});
