// Ridge, cartridge, carried fast weights and recalled filings, in chains.

import { existsSync } from "node:fs";
import { join } from "node:path";
import { mean, range } from "es-toolkit";
import { expect, test } from "vitest";
import { ChatTokenizer } from "../../src/core/chat/tokenizer.js";
import { plan, predict, resultOf, score } from "../../src/index.js";
import { gainTable } from "../../src/report/table.js";
import { finish, tfjsEngine } from "../helpers/engine.js";
import { json, lines, text, writeLines } from "../helpers/files.js";
import { finishRun, problemsOf, questions, recording, stageRecipe } from "../helpers/learning.js";
import { mockEndpoint } from "../helpers/mock-endpoint.js";
import { oracle } from "../helpers/oracle.js";
import { largestGap, readTensors } from "../helpers/safetensors.js";
import { decisiveModel } from "../helpers/tiny-model.js";
import { lora, tinyFilings, tinyRecipe, ttt } from "../helpers/tiny-recipe.js";

const filings = tinyFilings([2015, 2016, 2017], 12);
const onText = (phases, more = {}) =>
  tinyRecipe({
    filings,
    data: { target: "text", maxTokens: 48 },
    prompt: {},
    phases,
    evaluate: { lossDocuments: 0 },
    ...more,
  });
const modelOf = (chain, phase) => join(chain.out, "phases", phase, "model");
const scored = async (folder, own) => (await finish((options) => score(folder, own, options))).result;
const sample = filings[0].text;

test("ridge lowers an unseen year's loss, whatever its steps and seed, in a checkpoint that transformers reads whole", async () => {
  const evaluate = { positionTokens: 8 };
  const data = { target: "text", maxTokens: 48, copiedText: "included" };
  const chains = [
    [3, 1],
    [100, 2],
  ].map(([batchSize, trainingSeed]) =>
    onText([{ period: 2015, method: "ridge", batchSize }], { trainingSeed, data, evaluate }),
  );
  const { gain } = (await finishRun(chains[0])).result;
  await finishRun(chains[1]);
  expect(gain.walkForward.loss.interval[0]).toBeGreaterThan(0.3);
  const [ours, other] = chains.map((chain) => modelOf(chain, "2015-ridge"));
  const [base, written] = [chains[0].recipe.model, ours].map((own) => readTensors(join(own, "model.safetensors")));
  const changed = Object.keys(base).filter((name) => largestGap(base[name].values, written[name].values) > 0);
  expect(changed).toEqual([1, 2, 3].map((layer) => `model.layers.${layer}.mlp.down_proj.weight`));
  const { tokens, logprobs } = await scored(ours, sample);
  expect(largestGap((await scored(other, sample)).logprobs, logprobs)).toBeLessThan(1e-3);
  expect(largestGap((await oracle("stock", { scores: [{ folder: ours, tokens }] })).scores[0], logprobs)).toBeLessThan(
    1e-4,
  );

  const saved = [];
  for (const own of filings.filter(({ id }) => id.startsWith("2016"))) {
    const [after, before] = [await scored(ours, own.text), await scored(chains[0].recipe.model, own.text)];
    saved.push(mean(after.logprobs.slice(8, 16)) - mean(before.logprobs.slice(8, 16)));
  }
  expect(gain.byPosition[1]).toMatchObject({ from: 9, to: 16, n: 12, loss: { gain: expect.closeTo(mean(saved), 4) } });
  expect(gainTable(gain)).toMatch(/Gain by position.*\n.*\n1-8 /);
  expect(text(chains[0].out, "charts/gain-by-position.csv")).toContain("9,16,12");
});

test.each([{ epochs: 3 }, { online: true, batchSize: 2 }])("ridge learns a label's tokens (%o)", async (settings) => {
  const stage = {
    name: "one",
    scorer: "loss",
    train: questions("a", 16, () => "yes"),
    eval: questions("b", 4, () => "yes"),
  };
  const chain = stageRecipe({
    model: decisiveModel(),
    stages: [stage],
    phases: [{ stage: "one", method: "ridge", ...settings }],
  });
  const { result, steps } = await finishRun(chain);
  const { value, controlValue } = result.gain.phases[0].cells[0].loss;
  expect(value).toBeLessThan(controlValue / 2);
  const writes = steps.map(({ learningRate }) => learningRate > 0);
  expect(writes).toEqual(settings.online ? Array(8).fill(true) : [false, true, false, true, false, true]);
});

test("ridge's candidates are judged only once they have written", async () => {
  const phase = { period: 2015, method: "ridge", batchSize: 1, choose: { learningRate: [1e-4, 2] } };
  const chain = onText([phase], { data: { target: "text", maxTokens: 48, heldOut: 0.1, validation: 0.4 } });
  const { result, steps } = await finishRun(chain);
  expect(result.gain.phases[0].chosen).toEqual({ learningRate: 2 });
  for (const step of steps) expect(step.validationLoss !== undefined).toBe(step.learningRate > 0);
});

test("a cartridge changes no weight, is used by evaluation and score, and outlives a phase that changes them", async () => {
  const cartridge = {
    period: 2015,
    method: "cartridge",
    positions: 16,
    objective: "next-token",
    epochs: 8,
    learningRate: 0.1,
  };
  const chain = onText([cartridge, lora(2016)]);
  const { result, warnings } = await finishRun(chain);
  expect(result.gain.walkForward.periods[0].loss.interval[0]).toBeGreaterThan(0.1);
  expect(warnings).toMatch(/2016-lora changes the weights that the cartridge of 2015-cartridge was trained on.*stays/);
  const [first, second] = ["2015-cartridge", "2016-lora"].map((phase) => modelOf(chain, phase));
  expect(readTensors(join(first, "model.safetensors"))).toEqual(
    readTensors(join(chain.recipe.model, "model.safetensors")),
  );
  const [prefix, kept] = [first, second].map((own) => readTensors(join(own, "state/cartridge.safetensors")));
  expect([kept, prefix["keys.3"].shape]).toEqual([prefix, [16, 2, 8]]);
  const row = lines(chain.out, "phases/2015-cartridge/walk-forward.jsonl").find(({ arm }) => arm === "stateful");
  const { logprobs } = await scored(first, filings.find(({ id }) => id === row.id).text);
  expect(row.loss).toBeCloseTo(-mean(logprobs.slice(0, 47)), 4);
  const { phases } = await resultOf(plan(chain.file));
  expect(phases[0].training.estimate.trainedValues).toBe(2 * 16 * 4 * 16);
  await expect((await tfjsEngine()).load(first)).rejects.toThrow(/has a cartridge.*only the torch engine/);
});

test("self-study teaches the prefix what the model says with the text in view, on another model's requests", async () => {
  const endpoint = await mockEndpoint(() => "What were net sales?");
  const reflector = { endpoint: endpoint.endpoint };
  const phase = {
    period: 2015,
    method: "cartridge",
    positions: 8,
    conversations: 5,
    batchSize: 3,
    answerTokens: 4,
    topK: 3,
    reflector,
  };
  const chain = tinyRecipe({ filings, phases: [phase], evaluate: { lossDocuments: 0 } });
  const calls = [];
  const { steps, result } = await finishRun(chain, { wrap: recording(calls, "scoreTop", "forwardBackward") });
  expect(steps.map(({ endpointTokens }) => endpointTokens > 0)).toEqual([true, true]);
  const tokenizer = await ChatTokenizer.open(chain.recipe.model);
  const [taught, trained] = calls;
  expect([taught.args[2].prefix, calls.at(-1).args[0].length]).toEqual([false, 2]);
  for (const [row, { tokens, targets }] of trained.args[0].entries()) {
    expect(await tokenizer.decode([...taught.args[0][row].tokens])).toMatch(/Report 2015.*What were net sales\?/s);
    expect(await tokenizer.decode([...tokens])).toMatch(/^(?!.*Report 2015).*What were net sales\?/s);
    const positions = trained.args[0].reduce((total, own) => total + own.targets.tokens.length / 3, 0);
    expect(targets.tokens).toEqual(taught.result[row].tokens);
    expect(
      largestGap(
        targets.weights,
        taught.result[row].logprobs.map((own) => Math.exp(own) / positions),
      ),
    ).toBeLessThan(1e-7);
  }
  const forecasts = (await finish((options) => predict(chain.out, [chain.recipe.data.filings], options))).result;
  const rows = lines(chain.out, "phases/2015-cartridge/walk-forward.jsonl");
  const gapTo = (arm) =>
    Math.max(
      ...rows
        .filter((row) => row.arm === arm)
        .map(({ id, pUp }) => Math.abs(pUp - forecasts.find((own) => own.id === id).pUp)),
    );
  expect([gapTo("stateful") < 1e-4, gapTo("stateless") > 1e-3, result.gain.complete]).toEqual([true, true, true]);
});

/** Each row that the engine scored after the last phase's training, with the filings that were read for it. */
async function readingsOf(chain) {
  const calls = [];
  await finishRun(chain, { wrap: recording(calls, "score", "forwardBackward") });
  const tokenizer = await ChatTokenizer.open(chain.recipe.model);
  const named = async (tokens) =>
    [...(await tokenizer.decode([...tokens])).matchAll(/Report (\d+\/\d+)/g)].map(([, id]) => id);
  const rows = calls.flatMap(({ name, args }) => args[0].map((row) => ({ ...row, name })));
  return Promise.all(
    rows.map(async ({ name, tokens, earlier = [], fresh }) => {
      const ids = (await Promise.all([...earlier, tokens].map(named))).flat();
      return { name, id: ids.at(-1), read: ids.slice(0, -1), fresh };
    }),
  );
}

test.each([
  ["ttt", [2015, 2016].map((period) => ttt(period, { carry: "company", corpus: "period", start: "next-token" }))],
  ["icl", [{ periods: [2015, 2016], method: "icl", recall: "company" }]],
])("%s reads only a company's own training filings, from before the one that is scored", async (method, phases) => {
  const chain = onText(phases);
  const led = (await readingsOf(chain)).filter(({ read }) => read.length > 0);
  const heldOut = [2015, 2016, 2017].flatMap((year) =>
    lines(chain.out, `jsonl/${year}/eval.jsonl`).map(({ id }) => id.replace("-", "/")),
  );
  for (const { id, read } of led) {
    const [[year, company], [earlier, whose]] = [id, read[0]].map((own) => own.split("/"));
    expect([read.length, whose, earlier < year, heldOut.includes(read[0])]).toEqual([1, company, true, false]);
  }
  const known = range(12).filter((company) => ![2015, 2016].every((year) => heldOut.includes(`${year}/${company}`)));
  expect(new Set(led.filter(({ id }) => id.startsWith("2017")).map(({ id }) => id)).size).toBe(known.length);
  expect(led.some(({ name }) => name === "forwardBackward")).toBe(method === "ttt");
});

test("predict reads the company's earlier filing as evaluation did", async () => {
  const chain = tinyRecipe({
    filings,
    phases: [ttt(2015, { carry: "company", start: "next-token" })],
    evaluate: { lossDocuments: 0 },
  });
  await finishRun(chain);
  const rows = lines(chain.out, "phases/2015-ttt/walk-forward.jsonl").filter(({ arm }) => arm === "stateful");
  const gapWith = async (change) => {
    const path = writeLines(
      join(chain.folder, "new.jsonl"),
      filings.map((own) => ({ ...own, ...change })),
    );
    const forecasts = (await finish((options) => predict(chain.out, [path], options))).result;
    return Math.max(...rows.map(({ id, pUp }) => Math.abs(Math.log(pUp / forecasts.find((own) => own.id === id).pUp))));
  };
  expect([(await gapWith({})) < 1e-3, (await gapWith({ filingDate: "2001-01-01" })) > 1e-2]).toEqual([true, true]);
});

test("a period's fast weights are saved and paid for, serve only later filings, and fold to the same scores", async () => {
  const [kept, folded] = [false, true].map((fold) =>
    onText([ttt(2015, { carry: "period", start: "next-token", fold })]),
  );
  const rows = await readingsOf(kept);
  await finishRun(folded);
  const file = (chain) => join(modelOf(chain, "2015-ttt"), "state/fast-weights.safetensors");
  expect([existsSync(file(kept)), existsSync(file(folded))]).toEqual([true, false]);
  const { memory, finishing } = json(kept.out, "phases/2015-ttt/phase.json");
  const dates = lines(kept.out, "jsonl/2015/cumulative.jsonl").map(({ filingDate }) => filingDate);
  expect([memory.readUntil, finishing.tokens]).toEqual([
    dates.sort().at(-1),
    json(kept.out, "jsonl/manifest.json").files["2015/cumulative.jsonl"].tokens,
  ]);
  const early = lines(kept.out, "jsonl/2015/eval.jsonl").filter(({ filingDate }) => filingDate <= memory.readUntil);
  expect(new Set(rows.filter(({ fresh }) => fresh).map(({ id }) => id))).toEqual(
    new Set(early.map(({ id }) => id.replace("-", "/"))),
  );
  const [ours, theirs] = [kept, folded].map((chain) =>
    lines(chain.out, "phases/2015-ttt/walk-forward.jsonl").map(({ loss }) => loss),
  );
  expect(largestGap(ours, theirs)).toBeLessThan(1e-4);
});

test("plain pretraining trains the same down projections, and adds no modules", async () => {
  const { phases } = await resultOf(plan(onText([ttt(2015, { fastWeights: false })]).file));
  expect(phases[0].training.identity.setup).toMatchObject({
    ttt: null,
    tensors: [0, 2].map((layer) => `model.layers.${layer}.mlp.down_proj.weight`),
  });
});

test.each([
  [
    { method: "ridge" },
    ["engine.kind=tfjs"],
    /needs a ridge solve, which the tfjs engine lacks. Set engine.kind to torch/,
  ],
  [{ method: "cartridge", positions: 8 }, ["engine.kind=tfjs"], /needs a key\/value prefix/],
  [{ method: "ttt", carry: "period" }, ["engine.kind=tfjs"], /needs fast weights that are carried/],
  [{ method: "cartridge" }, [], /adds up to 2,048 tokens.*the cartridge's positions/],
  [{ method: "cartridge", positions: 8, epochs: 2 }, [], /can't be set for self-study/],
  [{ method: "ridge", layers: [4] }, [], /layers are 0 to 3/],
  [{ method: "ttt", fold: true }, [], /needs carry: period/],
  [{ method: "ttt", carry: "company", fastWeights: false }, [], /has no fast weights/],
  [{ method: "icl", recall: "company" }, ["data.target=direction", "data.maxTokens=400"], /Set data.target: text/],
])("plan refuses %o with %j", async (phase, set, message) => {
  expect(await problemsOf(onText([{ period: 2015, ...phase }]), set)).toMatch(message);
});

test("stages have no companies to read by", async () => {
  const chain = stageRecipe({ phases: [{ stage: "one", method: "ttt", carry: "company" }] });
  expect(await problemsOf(chain)).toMatch(/rows have no companies or dates/);
});
