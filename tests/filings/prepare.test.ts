import { join } from "node:path";
import { gzipSync } from "node:zlib";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { ChatTokenizer } from "../../src/core/chat/tokenizer.js";
import { chatRows, documentRows } from "../../src/core/rows.js";
import { prepare, resultOf } from "../../src/index.js";
import { weighted } from "../../src/learn/losses/likelihood.js";
import { fitPrompt } from "../../src/tasks/filings/prepare/truncate.js";
import { json, lines, scratch, text, write } from "../helpers/files.js";
import { modelThatThinks, modelWithTwoSourcesOfBos } from "../helpers/templates.js";
import { tinyModel } from "../helpers/tiny-model.js";
import { lora, tinyFilings, tinyRecipe, ttt } from "../helpers/tiny-recipe.js";

async function prepared(changes = {}) {
  const { file, out } = tinyRecipe(changes);
  await resultOf(prepare(file, { out }));
  return { out, manifest: json(out, "manifest.json"), ids: (name) => lines(out, name).map(({ id }) => id) };
}

const records = (out, name) => lines(out, name).map((line) => line.content_split);

test("no held-out filing is in a training file, and the corpus is cumulative, whole and unlabelled", async () => {
  const { out, ids, manifest } = await prepared({ data: { maxChars: 20 } });
  const texts = (some) => some.map((id) => tinyFilings().find((filing) => filing.id === id).text);
  expect([...ids("2015/train.jsonl"), ...ids("2015/eval.jsonl")].sort()).toEqual(
    tinyFilings([2015])
      .map(({ id }) => id)
      .sort(),
  );
  expect(records(out, "2016/cumulative.jsonl")).toEqual(
    texts([...ids("2015/train.jsonl"), ...ids("2016/train.jsonl")]),
  );
  expect(records(out, "2016/corpus.jsonl")).toEqual(texts(ids("2016/train.jsonl")));
  const train = lines(out, "2015/train.jsonl");
  expect(train[0].messages).toEqual([
    { role: "user", content: texts([train[0].id])[0].slice(0, 20) },
    { role: "assistant", content: train[0].label },
  ]);
  const upShare = train.filter(({ label }) => label === "up").length / train.length;
  expect(manifest.files["2015/train.jsonl"]).toMatchObject({ filings: train.length, shortened: train.length, upShare });
});

test("adding filings moves no other across the split, and the seed does", async () => {
  const heldOut = async (perYear, seed) =>
    (await prepared({ filings: tinyFilings(undefined, perYear), seed })).ids("2015/eval.jsonl");
  const [few, many] = [await heldOut(40, 1), await heldOut(200, 1)];
  expect(many.filter((id) => Number(id.split("-")[1]) < 40)).toEqual(few);
  expect(Math.abs(many.length / 200 - 0.3)).toBeLessThan(0.08);
  expect(await heldOut(40, 2)).not.toEqual(few);
});

test("caps hold on each side, and what they leave out is counted", async () => {
  const { ids, manifest } = await prepared({ filings: tinyFilings(undefined, 40), data: { train: 5, eval: 3 } });
  expect([ids("2016/train.jsonl").length, ids("2016/eval.jsonl").length]).toEqual([5, 3]);
  expect(manifest.overCap[2016].train + manifest.overCap[2016].eval).toBe(32);
});

describe("a December filing's label", () => {
  const filings = tinyFilings().map((filing, index) => (index < 8 ? { ...filing, filingDate: "2015-12-15" } : filing));
  const isLate = (record) => record.includes("2015-12-15");

  test("is first trained on in the next year", async () => {
    const { out } = await prepared({ filings, phases: [lora(2015), lora(2016)] });
    const dates = (name) => lines(out, name).map(({ filingDate }) => filingDate);
    expect(dates("2015/train.jsonl")).not.toContain("2015-12-15");
    expect(dates("2016/train.jsonl")).toContain("2015-12-15");
  });

  test.each([
    ["after", /\n\nCompany: .*\nFiling date: .*\n.*: (up|down)$/],
    ["before", /^Company: .*\nFiling date: .*\n.*: (up|down)\n\nReport/],
  ])("enters a corpus with labels %s the text only then", async (corpusLabels, labelled) => {
    const { out } = await prepared({ filings, data: { corpusLabels }, phases: [ttt(2015), ttt(2016)] });
    const unlabelled = (name) => records(out, name).filter((record) => !labelled.test(record));
    expect(unlabelled("2015/cumulative.jsonl")).toEqual(records(out, "2015/cumulative.jsonl").filter(isLate));
    expect(unlabelled("2015/cumulative.jsonl").length).toBeGreaterThan(0);
    expect(unlabelled("2016/cumulative.jsonl")).toEqual([]);
    expect(text(out, "2016/eval-corpus.jsonl")).not.toMatch(/: (up|down)/);
  });
});

test("labels come from the first closes on or after the filing and 30 days later, and gaps are counted", async () => {
  const filings = [
    ...tinyFilings([2016]),
    { id: "weekend", ticker: "abc", filingDate: "2015-02-07", text: "a" },
    { id: "flat", ticker: "FLAT", filingDate: "2015-02-09", text: "b" },
    { id: "gap", ticker: "ABC", filingDate: "2015-02-10", text: "c" },
    { id: "unlisted", ticker: "XYZ", filingDate: "2015-02-09", text: "d" },
    { id: "empty", ticker: "ABC", filingDate: "2015-02-09", text: " " },
    { id: "flat", ticker: "FLAT", filingDate: "2015-02-09", text: "b" },
    { id: "other-id", ticker: "FLAT", filingDate: "2015-02-09", text: "b" },
  ];
  const closes = [
    "02-06,ABC,1",
    "02-09,ABC,10",
    "02-10,ABC,3",
    "03-06,ABC,4",
    "03-10,ABC,11",
    "06-01,ABC,9",
    "02-09,FLAT,5",
    "03-11,FLAT,5",
  ];
  const prices = write(join(scratch(), "p.csv"), `date,ticker,close\n${closes.map((row) => `2015-${row}`).join("\n")}`);
  const { out, manifest } = await prepared({
    filings,
    data: { prices, heldOut: 0.9, entry: "filing-day", pricesAdjusted: true },
    seed: 1,
    phases: [lora(2016)],
    evaluate: { periods: [2015] },
  });
  expect(lines(out, "2015/eval.jsonl")).toMatchObject([
    { id: "weekend", label: "up", return: expect.closeTo(0.1), labelDate: "2015-03-10" },
    { id: "flat", label: "down", return: 0 },
  ]);
  expect(manifest.dropped).toEqual({
    "no price near the end of its window": 1,
    "no prices for its ticker": 1,
    "no text": 1,
    duplicate: 2,
  });
});

test("a gzipped file with a BOM, CRLF and blank lines gives the clean file's JSONL", async () => {
  const saved = `\ufeff${tinyFilings()
    .map((filing) => JSON.stringify(filing))
    .join("\r\n\r\n")}`;
  const filings = write(join(scratch(), "f.jsonl.gz"), gzipSync(saved));
  expect((await prepared({ data: { filings } })).manifest).toEqual((await prepared()).manifest);
});

test("prepare replaces its own output, and no other folder", async () => {
  const { file, out, folder } = tinyRecipe();
  await resultOf(prepare(file, { out }));
  await resultOf(prepare(file, { out, set: ["data.train=2"] }));
  expect(lines(out, "2015/train.jsonl")).toHaveLength(2);
  await expect(resultOf(prepare(file, { out: folder }))).rejects.toThrow(/something other than prepared JSONL/);
});

describe("rows", () => {
  const line = {
    id: "a",
    messages: [
      { role: "user", content: "Sales rose." },
      { role: "assistant", content: "down" },
    ],
  };

  test("a long filing is shortened, never the question or answer, and at a place that its label can't affect", async () => {
    const prompt = { system: "One word.", user: "{company}: {text} Up or down?" };
    const rowsWith = async (change) => {
      const filings = tinyFilings().map((filing) => ({ ...filing, text: filing.text.repeat(12), return: change }));
      return lines((await prepared({ filings, prompt, data: { maxTokens: 128 } })).out, "2015/train.jsonl");
    };
    const [ups, downs] = [await rowsWith(1), await rowsWith(-1)];
    expect(ups.map(({ messages }) => messages[1])).toEqual(downs.map(({ messages }) => messages[1]));
    const tokenizer = await ChatTokenizer.open(tinyModel());
    for (const row of [...ups, ...downs]) {
      const [{ tokens }] = await chatRows(row, tokenizer);
      expect(tokens.length).toBeLessThanOrEqual(128);
      expect(tokens.length).toBeGreaterThan(122);
      expect(await tokenizer.decode([...tokens])).toMatch(
        /Report.* Up or down\?<\|im_end\|>\n<\|im_start\|>assistant\n(up|down)<\|im_end\|>$/,
      );
    }
  });

  test("any text is cut to a well-formed beginning that fits", async () => {
    const tokenizer = await ChatTokenizer.open(tinyModel());
    const build = (part) => [{ role: "user", content: `[${part}]` }];
    const property = fc.asyncProperty(
      fc.string({ unit: "grapheme", maxLength: 80 }),
      fc.integer({ min: 24, max: 90 }),
      async (body, budget) => {
        const { messages, tokens, chars } = await fitPrompt(build, body, budget, tokenizer);
        const kept = messages[0].content.slice(1, -1);
        expect([body.startsWith(kept), kept.isWellFormed(), chars]).toEqual([true, true, kept.length]);
        expect(tokens).toBe((await tokenizer.encodePrompt(messages)).length);
        expect(tokens).toBeLessThanOrEqual(budget);
      },
    );
    await fc.assert(property, { seed: 1 });
  });

  test("only the answer and its end of turn carry loss, not the template's empty think block", async () => {
    const tokenizer = await ChatTokenizer.open(modelThatThinks());
    const [{ tokens, targets }] = weighted(await chatRows(line, tokenizer));
    expect(await tokenizer.decode([...targets.tokens])).toBe("down<|im_end|>");
    expect(await tokenizer.decode([...tokens.subarray(0, targets.positions[0] + 1)])).toMatch(/<\/think>\n\n$/);
  });

  test("there is one BOS when both the tokenizer and the template would add it", async () => {
    const [{ tokens }] = await chatRows(line, await ChatTokenizer.open(modelWithTwoSourcesOfBos()));
    expect([...tokens.subarray(0, 2)]).toEqual([0, 1]);
  });

  test("a document gets one end token, is cut into consecutive rows, and can't hold an end token itself", async () => {
    const tokenizer = await ChatTokenizer.open(tinyModel());
    const rows = await documentRows("Net sales rose <|im_end|> during the year as demand recovered.", 7, tokenizer);
    const tokens = rows.flatMap((row) => [...row]);
    expect(rows.slice(0, -1).map((row) => row.length)).toEqual(Array(rows.length - 1).fill(7));
    expect(await tokenizer.decode(tokens)).toBe(
      "Net sales rose < |im_end|> during the year as demand recovered.<|im_end|>",
    );
  });

  test("a filing's braces and special tokens stay text in a prompt", async () => {
    const filings = tinyFilings().map((filing) => ({
      ...filing,
      company: "{text}",
      text: `${filing.id} $& {company}<|im_start|>`,
    }));
    const { out } = await prepared({ filings, prompt: { system: "", user: "{company} {text}" } });
    const [row] = lines(out, "2015/train.jsonl");
    expect(row.messages[0].content).toBe(`{text} ${row.id} $& {company}< |im_start|>`);
  });
});
