// With no setting, nothing is scored that was seen, that couldn't be traded, or that a split made.
import { join } from "node:path";
import { expect, test } from "vitest";
import { prepare, resultOf } from "../../src/index.js";
import { reportSettings } from "../../src/report/settings.js";
import { FORMER_DEFAULTS } from "../../src/store/former-defaults.js";
import { lines, scratch } from "../helpers/files.js";
import { fileOf, paragraphs, prose, read, submission } from "../helpers/filings.js";
import { problemsOf, questions, stageRecipe } from "../helpers/learning.js";
import { phase, rows, verdictOn } from "../helpers/predictions.js";
import { lora, tinyFilings, tinyRecipe } from "../helpers/tiny-recipe.js";

const FORMER = Object.entries(FORMER_DEFAULTS)
  .filter(([key]) => !key.startsWith("phases."))
  .map(([key, value]) => `${key}=${value}`);
const onOne = [{ stage: "one", method: "lora", rank: 2 }];
const prepared = ({ file }, set = []) => resultOf(prepare(file, { out: join(scratch(), "jsonl"), set }));
const filing = (more) =>
  fileOf("f.jsonl", JSON.stringify({ ticker: "SWC", filingDate: "2015-03-02", text: "a", ...more }));
const first = async (path, prices, set = []) =>
  (await read(path, { prices: prices ? [fileOf("p.csv", prices)] : [], set })).filings[0];

test.each([
  ["whole text", {}, (text) => ({ text })],
  ["text in other spacing", {}, (text, index) => ({ text: text.replace(" ", " ".repeat(index + 1)) })],
  [
    "excerpt",
    { target: "text", corpusText: "excerpt", maxChars: 15 },
    (text, index) => ({ text: `${text} Firm ${index}.` }),
  ],
  ["chosen item", { sections: [7] }, (text, index) => ({ text: "", sections: { 1: `Firm ${index}.`, 7: text } })],
])("a filing whose %s is trained on is in no held-out, validation or walk-forward row", async (_, data, repeat) => {
  const filings = tinyFilings([2015, 2016], 40).map((one, index) => ({
    ...one,
    ...repeat(index % 2 ? "The same again." : one.text, index),
  }));
  const chain = tinyRecipe({ filings, data: { validation: 0.3, ...data }, phases: [lora(2015)] });
  const repeats = async (set) => {
    const { folder, plan } = await prepared(chain, set);
    const files = ["2015/train", "2015/eval", "2015/validation", "2016/eval", "2016/forward"];
    const found = files.map((file) => lines(folder, `${file}.jsonl`).some(({ id }) => id.split("-")[1] % 2));
    return { found, dropped: Object.keys(plan.data.dropped).length };
  };
  expect(await repeats([])).toEqual({ found: [true, false, false, false, false], dropped: 1 });
  for (const set of [FORMER, ["data.allowOverlap=true"]])
    expect(await repeats(set)).toEqual({ found: [true, true, true, true, true], dropped: 0 });
});

test("a stage's held-out and validation rows that are trained on are left out and counted", async () => {
  const asked = questions("q", 30).map(({ id: _, ...row }) => row);
  const train = [...asked, ...asked.map((row) => ({ ...row, prompt: row.prompt.toUpperCase() }))];
  const chain = stageRecipe({
    stages: [{ name: "one", train, eval: [asked[0], ...questions("held", 2)] }],
    data: { validation: 0.4 },
    phases: onOne,
  });
  const { folder, plan } = await prepared(chain);
  const promptsIn = (side) =>
    lines(folder, `one/${side}.jsonl`).map(({ messages }) => messages[0].content.toLowerCase());
  expect(promptsIn("validation").length).toBeGreaterThan(0);
  expect(
    [...promptsIn("validation"), ...promptsIn("eval")].filter((prompt) => promptsIn("train").includes(prompt)),
  ).toEqual([]);
  expect(plan.warnings.join()).toMatch(/1 row of one: held out, but.*rows of one: set aside, but/);
  const allSeen = stageRecipe({ stages: [{ name: "one", train: asked, eval: asked }], phases: onOne });
  expect(await problemsOf(allSeen)).toMatch(/only rows that the training data has too.*allowOverlap/);
  expect(await problemsOf(stageRecipe({ phases: onOne }), FORMER)).toBe("none");
});

test("a window opens at the first close after the filing was public", async () => {
  const prices = "date,SWC\n2015-03-02,10\n2015-03-03,12\n2015-03-04,13\n2015-04-01,11";
  const acceptedAt = (time) =>
    fileOf(
      "SWC_2015-03-02.txt",
      submission({ documents: [["10-K", paragraphs(prose("Sales rose."))]] }).replace(
        "ACCESSION",
        `<ACCEPTANCE-DATETIME>20150302${time}\nACCESSION`,
      ),
    );
  expect(await first(filing(), prices)).toMatchObject({ startDate: "2015-03-03", label: "down" });
  expect(await first(acceptedAt("090000"), prices)).toMatchObject({ startDate: "2015-03-02" });
  expect(await first(acceptedAt("170000"), prices)).toMatchObject({ startDate: "2015-03-03" });
  expect(await first(filing(), prices, ["data.horizon=1"])).toMatchObject({
    startDate: "2015-03-03",
    endDate: "2015-03-04",
  });
  expect(await first(filing(), prices, FORMER)).toMatchObject({ startDate: "2015-03-02", label: "up" });
});

test("a filing's own return is kept, unless it is known to open before the filing", async () => {
  const early = filing({ return: 0.1, windowStart: "2015-03-01" });
  expect(await first(filing({ return: 0.1 }))).toMatchObject({ label: "up", dropped: null });
  expect((await read(early)).warnings).toMatch(/Dropped 1 filing: its own return opens before.*data.entry/);
  expect(await first(early, undefined, FORMER)).toMatchObject({ label: "up", dropped: null });
});

test.each([
  ["a split", "date,SWC\n2015-03-03,100\n2015-03-04,51\n2015-04-01,52", []],
  ["a reverse split", "date,SWC\n2015-03-03,1\n2015-03-31,1\n2015-04-01,10", []],
  ["a split between distant closes", "date,SWC\n2015-03-03,100\n2015-04-01,25", []],
  [
    "a split, for volatility",
    "date,SWC\n2015-03-03,90\n2015-03-04,60\n2015-03-05,61",
    ["data.horizon=3", "data.target=volatility", "data.heldOut=0.001"],
  ],
  ["the benchmark's split", "date,SWC,SPY\n2015-03-03,1,100\n2015-03-04,1,50\n2015-04-01,1,50", ["data.benchmark=SPY"]],
])("a window with %s is dropped, unless the user vouches for the prices", async (_, prices, set) => {
  expect((await first(filing(), prices, set)).dropped).toMatch(/apparent split/);
  expect((await first(filing(), prices, [...set, "data.pricesAdjusted=true"])).dropped).toBe(null);
});

test("a split outside the window, and a crash in adjusted closes, drop nothing", async () => {
  expect(
    (await first(filing(), "date,SWC\n2015-03-02,100\n2015-03-03,50\n2015-04-01,55\n2015-04-02,11")).return,
  ).toBeCloseTo(0.1);
  expect((await first(filing(), "date,SWC adj close\n2015-03-03,100\n2015-03-04,50\n2015-04-01,50")).return).toBe(-0.5);
});

test("filings of one company that succeed together are no evidence of a gain", () => {
  const labels = "ud".repeat(20);
  const forward = rows(labels, labels, "du".repeat(10) + "ud".repeat(10), (id) => ({
    cik: String(Math.floor(id / 10)),
  }));
  const chain = { timeline: ["2015", "2016"], phases: [phase("2015", { forward })] };
  expect([{}, { clusterBy: "row" }].map((given) => verdictOn(chain, reportSettings.parse(given)).finding)).toEqual([
    "none",
    "gain",
  ]);
});
