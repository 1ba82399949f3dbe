// The target text: what is new in a filing, apart from what earlier filings have.
import { join } from "node:path";
import { mean, range, sumBy } from "es-toolkit";
import { expect, test } from "vitest";
import { lossesOf } from "../../src/evaluate/text-loss.js";
import { decidingRows } from "../../src/gain/selection.js";
import { prepare, resultOf, score } from "../../src/index.js";
import { chainOf } from "../../src/report/read.js";
import { gainTable } from "../../src/report/table.js";
import { draw } from "../../src/support/random.js";
import { copiedSpans, RunSet, wordRunsOf } from "../../src/tasks/filings/prepare/word-runs.js";
import { sideOf } from "../../src/tasks/sampling.js";
import { finish } from "../helpers/engine.js";
import { lines, scratch, text } from "../helpers/files.js";
import { finishRun } from "../helpers/learning.js";
import { tinyModel } from "../helpers/tiny-model.js";
import { lora, tinyRecipe } from "../helpers/tiny-recipe.js";

const NOTICE = "Our results may differ from what we expect of them";
const words = (stem, count = 8) =>
  range(count)
    .map((word) => `${stem}${word}`)
    .join(" ");

function setOf(runs) {
  const set = new RunSet();
  for (const run of runs.low.keys()) set.add(runs, run);
  return set;
}

test.each([
  ["seven words are too few", "Our results may differ from what we fear", []],
  [
    "eight are enough",
    "So our results may differ from what we expect today",
    ["our results may differ from what we expect"],
  ],
  [
    "case and punctuation aside",
    "(OUR results,\nmay differ from what we expect.) ",
    ["(OUR results,\nmay differ from what we expect.) "],
  ],
  ["each of two runs", `${NOTICE}. Sales 😀 rose. ${NOTICE}`, [`${NOTICE}.`, NOTICE]],
  ["order counts", "results Our may differ from what expect we of them", []],
  ["no words", " … ", []],
])("copied words: %s", (_, later, copied) => {
  const earlier = setOf(wordRunsOf(NOTICE));
  const runs = wordRunsOf(later);
  expect(copiedSpans(runs, (run) => earlier.has(runs, run)).map((span) => later.slice(...span))).toEqual(copied);
});

test("a set that has grown has all of its runs, and no others", () => {
  const added = wordRunsOf(words("a", 200_000));
  const others = wordRunsOf(words("b", 200_000));
  const set = setOf(added);
  const found = (runs) => runs.low.filter((_, run) => set.has(runs, run)).length;
  expect([found(added), found(others)]).toEqual([200_000 - 7, 0]);
});

test("copied targets are left out of the loss and of its stretches", () => {
  expect(lossesOf([-1, -1, -4, -2, -6], [{ start: 0, end: 3 }], 2)).toEqual({
    loss: 4,
    lossByPosition: [null, 2, 6],
    split: { newTokens: 2, copiedTokens: 3, copiedLoss: 2, wholeLoss: 2.8 },
  });
});

test("a decision goes by wholly copied rows only where there are no others", () => {
  const copied = { split: { newTokens: 0 } };
  const fresh = { split: { newTokens: 1 } };
  expect([decidingRows([copied, fresh]), decidingRows([copied])]).toEqual([[fresh], [copied]]);
});

test("which filings count as earlier", async () => {
  const data = { target: "text", heldOut: 0.3, validation: 0.3 };
  const unused = range(200).map(String);
  const filing = (side, filingDate, ...passages) => {
    const [id] = unused.splice(
      unused.findIndex((id) => sideOf(id, data, 1) === side),
      1,
    );
    return { id, filingDate, text: passages.map((stem) => `${words(stem)} end${id}`).join(" ") };
  };
  const all = ["untrained", "held", "december", "future"];
  const probes = ["train", "validation", "heldOut"].map((side) => filing(side, "2016-06-01", side, ...all));
  // Apart, since the training filing among them would be the source of all that the other two have.
  const copiedBy = async (probe, kind) => {
    const filings = [
      filing("train", "2014-03-01", "untrained"),
      filing("train", "2015-03-01", "first"),
      filing("heldOut", "2015-03-01", "held"),
      filing("heldOut", "2016-01-01", "second"),
      filing("train", "2016-12-01", "december"),
      filing("train", "2017-03-01", "future"),
      filing("heldOut", "2017-03-01", "third"),
      probe,
    ];
    const { file } = tinyRecipe({ filings, data, seed: 1, prompt: {}, phases: [lora(2015), lora(2016)] });
    const out = join(scratch(), "prepared");
    await resultOf(prepare(file, { out }));
    const { content_split: body, copied } = lines(out, `2016/${kind}.jsonl`).find(({ id }) => id === probe.id);
    return copied.map((span) => body.slice(...span));
  };
  expect(await copiedBy(probes[0], "forward")).toEqual([words("untrained"), words("held")]);
  expect(await copiedBy(probes[1], "validation")).toEqual([words("untrained"), words("december")]);
  expect(await copiedBy(probes[2], "eval")).toEqual([words("untrained"), words("held"), words("december")]);
});

test("the verdict has no rows against previous while that is the untrained model", () => {
  const periods = ["2015", "2016", "2017", "2018"];
  const phases = periods.slice(0, 3).map((period, position) => ({
    planned: { name: period, period },
    record: { decision: { refusal: position === 0 ? "It diverged." : null } },
    forward: [{ arm: "stateful" }, { arm: "previous" }],
    heldOut: [],
    online: [],
    within: [],
  }));
  const chain = chainOf({ runs: [{ plan: { stream: "filings", timeline: periods, evalSets: periods }, phases }] });
  expect(chain.phases.map(({ forward }) => forward.length)).toEqual([1, 1, 2]);
});

test("a model that gains only on copied text has no gain", async () => {
  const BOILERPLATE = `${NOTICE}, and the risks that we list are not the only ones.`;
  // Each year's new words have no space before them, and no character of the other year, so that nothing of them can be learned.
  const newWord = (alphabet, index) =>
    range(6)
      .map((letter) => alphabet[Math.floor(draw(index, letter) * alphabet.length)])
      .join("");
  const filings = Object.entries({ 2015: "01234567", 2016: "ABCDEFGHIJKLMNOPQRSTUVWXYZ" }).flatMap(([year, alphabet]) =>
    range(12).map((index) => ({
      id: `${year}-${index}`,
      filingDate: `${year}-03-${10 + index}`,
      text: year === "2016" && index === 0 ? BOILERPLATE : BOILERPLATE + newWord(alphabet, index),
    })),
  );
  // A model that starts nearly uniform can't gain on random words by becoming less sure.
  const model = tinyModel({
    edit({ "lm_head.weight": head }) {
      head.values = head.values.map((value) => value / 4);
    },
  });
  const chain = tinyRecipe({
    filings,
    model,
    data: { target: "text" },
    prompt: {},
    phases: [lora(2015, { epochs: 12 })],
  });

  const included = await finishRun(chain, {}, { set: ["data.copiedText=included"] });
  const before = included.result.gain;
  expect([before.verdict.finding, before.copiedText]).toEqual(["gain", undefined]);
  expect(gainTable(before)).toMatch(/Note: These losses include text that is copied/);

  const { result, trained } = await finishRun(chain);
  const { verdict, walkForward, copiedText } = result.gain;
  expect(trained).toEqual([]);
  expect(verdict.finding).toBe("none");
  expect(verdict.headline).toMatch(/^No gain on the new text of unseen periods/);
  expect([walkForward.n, copiedText.rowsWithoutNewText, copiedText.copied.n]).toEqual([11, 1, 12]);
  expect(copiedText.copied.loss.interval[0]).toBeGreaterThan(0.5);
  expect(copiedText.whole.loss.gain).toBeCloseTo(before.walkForward.loss.gain, 6);

  const logprobsOf = async (body) =>
    (await finish((options) => score(chain.recipe.model, body, options))).result.logprobs;
  const copiedTokens = (await logprobsOf(BOILERPLATE)).length;
  const logprobs = await logprobsOf(filings.at(-1).text);
  const rows = lines(chain.out, "phases/2015-lora/walk-forward.jsonl").filter(({ arm }) => arm === "stateless");
  expect(rows.find(({ id }) => id === "2016-11")).toMatchObject({
    loss: expect.closeTo(-mean(logprobs.slice(copiedTokens)), 4),
    split: { copiedTokens, copiedLoss: expect.closeTo(-mean(logprobs.slice(0, copiedTokens)), 4) },
  });
  const total = (part) => sumBy(rows, ({ split }) => split[part]);
  const share = total("copiedTokens") / (total("copiedTokens") + total("newTokens"));
  expect(copiedText.share).toBeCloseTo(share, 9);
  for (const shown of [gainTable(result.gain), text(chain.out, "report.html")]) {
    expect(shown).toContain(`${Math.round(100 * share)}% of the tokens are copied`);
    expect(shown).toContain("wholly copied: 1 filing.");
  }
});
