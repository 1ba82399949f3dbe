import { readdirSync, readFileSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { ChatTokenizer } from "../../src/core/chat/tokenizer.js";
import { prepare, resultOf } from "../../src/index.js";
import { gainchain } from "../helpers/command.js";
import { flipLastByte, json, lines, scratch } from "../helpers/files.js";
import { fileOf, folderOf, read, submission } from "../helpers/filings.js";
import { mockHub } from "../helpers/mock-hub.js";
import { modelThatThinks } from "../helpers/templates.js";
import { tinyModel } from "../helpers/tiny-model.js";
import { lora, tinyFilings, tinyRecipe, ttt } from "../helpers/tiny-recipe.js";

function company(cik) {
  const filing = (filingDate, ret) => ({
    filingDate,
    form: "10-K",
    labels: { "30d": ret > 0 ? "positive" : "negative", "5d": "positive" },
    returns: {
      "30d": {
        ret,
        startDate: `${filingDate.slice(0, 8)}01T00:00:00-05:00`,
        endDate: `${filingDate.slice(0, 5)}04-06T00:00:00-04:00`,
      },
      "5d": { ret: 0.01 },
    },
    report: {
      section_1: ["ITEM 1.BUSINESS Widgets.", `Of kind ${cik}.`],
      section_10: ["Three."],
      section_1A: [],
      section_2: ["A plant."],
      section_7: null,
    },
  });
  return JSON.stringify({
    cik: String(cik),
    name: `CO ${cik}`,
    tickers: [`T${cik}`, "PFD"],
    filings: [filing("2015-03-02", -0.1), filing("2016-03-02", cik === 1 ? 5002 : 0.2), filing("2015-03-02", -0.1)],
  });
}

test("financial-reports-sec is read from the Hub: only the files named, with its own labels, then offline", async () => {
  const shard = (from) => Array.from({ length: 8 }, (_, index) => company(from + index)).join("\n");
  const hub = await mockHub("owner/reports", {
    "README.md": "",
    "data/large/train/more.arrow": "",
    "data/large/train/shard_0.jsonl": shard(1),
    "data/large/train/shard_1.jsonl": shard(9),
    "data/large/test/shard_0.jsonl": shard(50),
  });
  const address = "hf://datasets/owner/reports/data/large/train";
  const found = await read(address, { set: ["data.entry=filing-day", "data.allowOverlap=true"] });
  expect(hub.downloads()).toEqual(["data/large/train/shard_0.jsonl", "data/large/train/shard_1.jsonl"]);
  expect(hub.requests.every(({ url }) => url.includes("/datasets/"))).toBe(true);
  expect([found.filings.length, found.duplicates]).toEqual([32, 16]);
  expect(found.filings[0]).toMatchObject({
    ...{ cik: "0000000001", ticker: "T1", company: "CO 1", filingDate: "2015-03-02" },
    ...{ label: "down", return: -0.1, endDate: "2015-04-06" },
    text: "ITEM 1.BUSINESS Widgets. Of kind 1.\n\nItem 2.\nA plant.\n\nItem 10.\nThree.",
  });
  expect(found.filings[0].sections).toEqual({ 1: "Widgets. Of kind 1.", 2: "A plant.", 10: "Three." });
  expect(found.warnings).toContain("isn't read: hf://datasets/owner/reports/data/large/train/more.arrow.");
  expect(found.warnings).toMatch(/In 32 filings.*nobody could trade.*\nIn 1 filing.*implausible/);
  expect((await read(`${address}/*_1.jsonl`, { set: ["data.horizon=5"] })).filings.map(({ label }) => label)).toEqual(
    Array(16).fill("up"),
  );
  await expect(read(`${address}ing`)).rejects.toThrow(/No file of owner\/reports matches.*such as data/);

  hub.close();
  vi.stubEnv("HF_HUB_OFFLINE", "1");
  const { file, out } = tinyRecipe({
    data: { filings: address, entry: "filing-day", allowOverlap: true },
    phases: [lora(2015)],
  });
  await resultOf(prepare(file, { out }));
  expect(json(out, "manifest.json")).toMatchObject({
    read: 48,
    dropped: { duplicate: 16 },
    datasets: [`owner/reports@${hub.main}`],
  });
});

test("data.sections picks and orders a prompt's items, follows 10-KSB's numbers, and leaves the corpus whole", async () => {
  const texts = {
    "10-K": "Item 1. Business\nB.\nItem 1A. Risk Factors\nR.\nItem 7. Management's Discussion\nM.",
    "10-KSB": "Item 6. Management's Discussion\nS.\nItem 7. Financial Statements\nF.",
    "10-K405": "Item 1. Business\nOnly.",
  };
  const forms = Object.keys(texts);
  const filings = tinyFilings([2015], 30).map((filing, index) => ({
    ...filing,
    form: forms[index % 3],
    text: texts[forms[index % 3]],
  }));
  const { file, out } = tinyRecipe({
    filings,
    data: { sections: [7, "1a"], maxTokens: 200, allowOverlap: true },
    phases: [ttt(2015)],
  });
  const { plan } = await resultOf(prepare(file, { out }));
  expect(new Set(lines(out, "2015/train.jsonl").map(({ messages }) => messages[0].content))).toEqual(
    new Set([
      "Item 7. Management's Discussion\nM.\n\nItem 1A. Risk Factors\nR.",
      "Item 6. Management's Discussion\nS.",
    ]),
  );
  expect(new Set(lines(out, "2015/corpus.jsonl").map((line) => line.content_split))).toEqual(
    new Set([texts["10-K"], texts["10-KSB"]]),
  );
  expect(plan.data.dropped).toEqual({ "none of the items in data.sections": 10 });
  expect(plan.warnings.join()).toMatch(/In 10 filings.*Item 1A of data.sections wasn't found/);
});

function ownCache(kind) {
  const cache = scratch();
  vi.stubEnv("GAINCHAIN_CACHE", cache);
  const entries = () =>
    readdirSync(join(cache, kind), { recursive: true })
      .map((name) => join(cache, kind, name))
      .filter((path) => statSync(path).isFile());
  return { cache, entries };
}

test("a file is read once for its content, whatever its name, and again when it or its cached copy changes", async () => {
  const { entries, cache } = ownCache("filings");
  const textOf = async (name, content) =>
    (await read(fileOf(name, content))).filings.map(({ text, ticker }) => [ticker, text]);
  await textOf("A_2015-03-02.txt", "First words");
  const [shelf] = entries();
  const { ino } = statSync(shelf);
  expect(await textOf("B_2015-03-02.txt", "First words")).toEqual([["B", "First words"]]);
  expect([entries(), statSync(shelf).ino]).toEqual([[shelf], ino]);
  expect(await textOf("A_2015-03-02.txt", "Other words")).toEqual([["A", "Other words"]]);

  flipLastByte(shelf);
  expect(await textOf("a.txt", "First words")).toEqual([[null, "First words"]]);
  writeFileSync(shelf, readFileSync(shelf, "utf8").replace("First", "Worst"));
  await expect(textOf("a.txt", "First words")).rejects.toThrow(/was damaged/);
  expect(await textOf("a.txt", "First words")).toEqual([[null, "First words"]]);

  for (const old of [shelf, join(cache, "swept")]) utimesSync(old, new Date(0), new Date(0));
  await textOf("a.txt", "Other words");
  expect([entries().length, entries().includes(shelf)]).toEqual([1, false]);
});

test("long texts are tokenised once, and a damaged entry is never believed", async () => {
  const { entries } = ownCache("tokens");
  const [tokenizer, text] = [await ChatTokenizer.open(tinyModel()), "Net sales rose. ".repeat(200)];
  const tokens = await tokenizer.encode(text);
  const fresh = vi.spyOn(tokenizer, "encodeOnce");
  expect([await tokenizer.encode(text), fresh.mock.calls.length]).toEqual([tokens, 0]);
  flipLastByte(entries()[0]);
  expect([await tokenizer.encode(text), fresh.mock.calls.length]).toEqual([tokens, 1]);
});

test("where a long filing is cut follows the limit, the prompt and the template, cached or not", async () => {
  const filings = tinyFilings().map((filing) => ({ ...filing, text: filing.text.repeat(60) }));
  const variants = [
    {},
    { data: { maxTokens: 80 } },
    { prompt: { user: "Read: {text}", system: "" } },
    { model: modelThatThinks() },
  ];
  const files = async (changes) => {
    const { file, out } = tinyRecipe({ filings, phases: [lora(2015)], ...changes });
    return (await resultOf(prepare(file, { out }))).plan.data.sha256;
  };
  const alone = [];
  for (const changes of variants) alone.push(ownCache("tokens") && (await files(changes)));
  for (const [index, changes] of variants.entries()) expect(await files(changes)).toEqual(alone[index]);
});

test("the command prints a filing a line, the same from several threads, and exits 2 on a bad file", async () => {
  const exhibit = ["GRAPHIC", "M".repeat(9e6)];
  const files = [1, 2, 3, 4].map((day) => [
    `${day}.txt`,
    submission({
      accession: `0000000042-15-00000${day}`,
      filed: `2015030${day}`,
      documents: [["10-K", `Day ${day}`], exhibit],
    }),
  ]);
  const folder = folderOf({ ...Object.fromEntries(files), "5.jsonl": "{" });
  const env = { GAINCHAIN_CACHE: scratch() };
  expect(await gainchain(["filings", folder], { env })).toMatchObject({
    exitCode: 2,
    stderr: expect.stringMatching(/5.jsonl, line 1: .*data.skipBad/),
  });
  const { stdout, stderr } = await gainchain(["filings", folder, "--json", "--set", "data.skipBad=true"], { env });
  expect(stdout.split("\n").map((line) => JSON.parse(line))).toMatchObject(
    [1, 2, 3, 4].map((day) => ({ filingDate: `2015-03-0${day}`, text: `Day ${day}`, sections: {}, label: null })),
  );
  expect(stderr).toContain("Skipped 1");
  expect((await gainchain(["filings", join(folder, "*.txt")], { env })).stdout).toContain(
    "4 filings read, 0 usable. Missing: ticker in 4, label in 4.",
  );
});
