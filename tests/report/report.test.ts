import { cpSync, existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { parse } from "csv-parse/sync";
import { range } from "es-toolkit";
import { chromium } from "playwright-core";
import { beforeAll, expect, test } from "vitest";
import { plan, report, resultOf, resume, run } from "../../src/index.js";
import { comparisonTable } from "../../src/report/table.js";
import { draw } from "../../src/support/random.js";
import { signed, withInterval } from "../../src/support/words.js";
import { addDays } from "../../src/tasks/filings/dates.js";
import { anonymise } from "../../src/tasks/filings/prepare/prompt.js";
import { gainchain } from "../helpers/command.js";
import { finish } from "../helpers/engine.js";
import { json, lines, scratch, text, write, writeLines } from "../helpers/files.js";
import { drawCharts } from "../helpers/shortcuts.js";
import { lora, tinyFilings, tinyRecipe, ttt } from "../helpers/tiny-recipe.js";
import { browserPath, hasBrowser } from "./browser.js";

drawCharts();

const MARKUP = '</script><img src="missing.png" onerror="document.title=1">';
const FORMULA = "=SUM(1,2)";

const runOf = ({ file, out }, options = {}, hooks = {}) =>
  finish((own) => run(file, { out, ...options, ...own }), hooks);

const chain = tinyRecipe({
  filings: tinyFilings().map((filing, index) => ({
    ...filing,
    company: [MARKUP, FORMULA][index % 16] ?? filing.company,
    ...(index === 16 && { return: 50 }),
  })),
  phases: [lora(2015, { epochs: 6 }), ttt(2016)],
  evaluate: { every: 8, controls: ["reset"] },
});
const pagesSeen = [];
beforeAll(async () => {
  const onEvent = (event) => event.type === "phase" && pagesSeen.push(text(chain.out, "report.html"));
  await runOf(chain, {}, { onEvent });
});

/** Without weights, and with an output that only a stranger model would give. */
async function rebuilt() {
  const copy = join(scratch(), "<b>copy");
  cpSync(chain.out, copy, {
    recursive: true,
    filter: (path) => !/\/(model|adapter|answers|jsonl|charts|report.html)$/.test(path),
  });
  const file = join(copy, "phases/2015-lora/walk-forward.jsonl");
  const rows = lines(file);
  const first = rows.findIndex(({ arm }) => arm === "stateless");
  Object.assign(rows[0], { output: MARKUP, reward: 0, parsed: 1 });
  Object.assign(rows[first], { output: FORMULA, reward: 1, parsed: 1 });
  writeLines(file, rows);
  await resultOf(report([copy], { pricePerHour: 3600 }));
  return copy;
}

test("the page is rewritten after every phase, and each chart is saved with its numbers", () => {
  expect(pagesSeen.map((page) => page.match(/\d of 2 phases/)[0])).toEqual(["1 of 2 phases", "2 of 2 phases"]);
  const files = readdirSync(join(chain.out, "charts"));
  const charts = files.flatMap((file) => file.match(/(.*)\.svg$/)?.[1] ?? []);
  expect(charts).toEqual(
    expect.arrayContaining([
      "gain-reset-balanced",
      "gain-fast-weights-off-accuracy",
      "matrix-balanced",
      "walk-forward-gain-balanced",
      "within-2015-lora",
      "pnl",
      "loss-2016-ttt",
      "loss-by-position-2016-ttt",
      "sources",
    ]),
  );
  expect(charts.filter((name) => !files.includes(`${name}.csv`))).toEqual([]);
});

test("the terminal, the page and the CSV give the same gain, in the same opening sentences", async () => {
  const [{ stdout }, { summary, gain }] = [await gainchain(["report", chain.out]), await resultOf(report([chain.out]))];
  const table = parse(text(chain.out, "charts/gain.csv"), { columns: true });
  const page = text(chain.out, "report.html").replaceAll("&quot;", '"');
  expect(summary.points.map(({ topic }) => topic)).toEqual([
    "Result",
    "How sure",
    "Forgetting",
    "Which phase",
    "Fast weights",
    "Cost",
  ]);
  for (const { text: sentences } of summary.points)
    expect([stdout, page]).toEqual([0, 1].map(() => expect.stringContaining(sentences)));
  expect(+table[0].gain).toBeCloseTo(gain.walkForward.formatFree.balanced.gain, 6);
  expect(summary.points[0].text).toContain(`The gain is ${signed(+table[0].gain)}.`);
  const cells = table.filter((own) => own.rows !== "verdict" && own.gain !== "");
  expect(cells.length).toBeGreaterThan(6);
  for (const { gain: own, low, high } of cells)
    expect([stdout, page]).toEqual([0, 1].map(() => expect.stringContaining(withInterval(+own, [+low, +high]))));
});

test("gain within a phase runs from the inherited state's to the saved one's", () => {
  const [{ within, cells }] = json(chain.out, "gain.json").phases;
  const own = within.filter(({ evalSet }) => evalSet === "2015");
  expect(own.map(({ step }) => step)).toEqual([0, 8, 16, 18]);
  expect([own[0].gain, own.at(-1).gain]).toEqual([0, cells[0].gain]);
  expect(cells[0].gain).toBeGreaterThan(0);
});

test("a report needs no weights, prices device time, and keeps formulas as text", async () => {
  const copy = await rebuilt();
  const table = (name) => parse(text(copy, "charts", name), { columns: true });
  const [learning] = table("cost.csv");
  const steps = lines(copy, "phases/2015-lora/steps.jsonl");
  const total = (key) => steps.reduce((sum, step) => sum + step[key], 0);
  expect([learning.purpose, +learning.tokens, +learning.money]).toEqual([
    "learning",
    total("tokens"),
    expect.closeTo(total("seconds"), 4),
  ]);
  const cells = table("predictions.csv").flatMap(({ company, output, statelessOutput }) => [
    company,
    output,
    statelessOutput,
  ]);
  expect(cells).toEqual(expect.arrayContaining([MARKUP, `'${FORMULA}`]));
  expect(cells).not.toContain(FORMULA);
});

test.runIf(hasBrowser)(
  "in a browser, the page asks for nothing, filters, fits a phone and keeps text as text",
  async () => {
    const copy = await rebuilt();
    const [twin, out] = [join(scratch(), MARKUP.replaceAll("/", "")), join(scratch(), "both")];
    cpSync(copy, twin, { recursive: true });
    await resultOf(report([copy, twin], { out }));
    const browser = await chromium.launch({ executablePath: browserPath, args: ["--disable-quic"] });
    try {
      const page = await browser.newPage({ viewport: { width: 375, height: 700 } });
      const [requests, complaints] = [[], []];
      page.on("request", (request) => requests.push(request.url()));
      page.on("console", (message) => complaints.push(message.text()));
      const urls = [join(out, "report.html"), join(out, "charts/pareto-gain.svg"), join(copy, "report.html")].map(
        (path) => pathToFileURL(path).href,
      );
      for (const url of urls) {
        await page.goto(url);
        expect(await page.locator("img, script, b, parsererror").count()).toBe(0);
        expect(await page.evaluate(() => document.documentElement.textContent)).toContain("<b>copy");
        if (url.endsWith("html"))
          expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBeLessThanOrEqual(375);
      }
      expect([requests, complaints]).toEqual([urls, []]);
      const { summary } = await resultOf(report([copy], { pricePerHour: 3600 }));
      expect(await page.locator("h1").textContent()).toBe(summary.title);
      expect(await page.locator("#pnl .warning").textContent()).toContain(`${MARKUP} on 2016-03-01 (5000%)`);
      const shown = () => page.locator("#predictions tbody tr:visible").allTextContents();
      const all = await shown();
      await page.getByLabel("Worse with the chain").check();
      expect(await shown()).toEqual(all.filter((line) => line.endsWith("worse")));
      expect(await shown()).toContainEqual(expect.stringContaining(`wrong ${MARKUP}`));
      await page.getByLabel("Better with the chain").check();
      expect(await shown()).toEqual(all.filter((line) => line.endsWith("better")));
      expect((await shown()).length).toBeGreaterThan(0);

      await page.goto(urls[0]);
      await page.getByRole("link", { name: "<b>copy" }).click();
      expect(await page.locator("h1").textContent()).toBe(summary.title);
      await page.getByRole("link", { name: "Back to the comparison" }).click();
      expect(page.url()).toBe(urls[0]);
      const background = () => page.evaluate(() => getComputedStyle(document.documentElement).backgroundColor);
      const light = await background();
      await page.emulateMedia({ colorScheme: "dark" });
      expect(await background()).not.toBe(light);
    } finally {
      await browser.close();
    }
  },
);

test("no walk-forward answer or position changes with text or prices that are dated after its filing", async () => {
  const cutoff = "2017-01-10";
  async function walk(future) {
    const dates = ["01-05", "03-01", "06-01", "12-20", "12-28"];
    const filings = tinyFilings().map(({ return: _, ...filing }, index) => {
      const filingDate = `${filing.filingDate.slice(0, 5)}${dates[(index % 16) % 5]}`;
      return { ...filing, filingDate, text: filingDate > cutoff ? `${filing.text} ${future}` : filing.text };
    });
    const days = range(1520).map((day) => addDays("2015-01-01", day));
    const closes = days.flatMap((date) =>
      range(16).map((ticker) => `${date},T${ticker},${100 + 10 * draw(date, ticker, date > cutoff ? future : "")}\n`),
    );
    const prices = write(join(scratch(), "prices.csv"), `date,ticker,close\n${closes.join("")}`);
    const own = tinyRecipe({
      filings,
      data: { prices, corpusLabels: "after" },
      phases: [lora(2015), ttt(2016), lora(2016), lora(2017)],
    });
    const { result } = await runOf(own);
    const rows = result.gain.phases.flatMap(({ name }) => {
      const file = join(own.out, "phases", name, "walk-forward.jsonl");
      return existsSync(file) ? lines(file).map((row) => ({ ...row, name })) : [];
    });
    const said = (some) =>
      some.map(({ name, id, arm, output, answer, pUp }) => [name, id, arm, output, answer, pUp.toFixed(5)]);
    return {
      rows,
      early: said(rows.filter(({ filingDate }) => filingDate <= cutoff)),
      late: said(rows.filter(({ evalSet }) => evalSet === "2018")),
    };
  }
  const [one, other] = [await walk("Up."), await walk("Down.")];
  expect(new Set(one.early.map(([name]) => name))).toEqual(new Set(["2015-lora", "2016-lora"]));
  expect(other.early).toEqual(one.early);
  expect(other.late).not.toEqual(one.late);
  const { trade, filingDate, id } = one.rows[0];
  const close = (days) => 100 + 10 * draw(addDays(filingDate, days), Number(id.slice(5)), "");
  expect(trade).toEqual({ entry: "next-close", return: expect.closeTo(close(30) / close(1) - 1, 8) });
});

test("seeds and variants share data and the stateless answers, and are pooled and compared", async () => {
  const own = tinyRecipe({ phases: [lora(2015)], seeds: [1, 2], sweep: { "phases.*.layers": [[0], [1, 2]] } });
  const { result, events } = await runOf(own);
  const members = ["layers-0_seed-1", "layers-0_seed-2", "layers-1-2_seed-1", "layers-1-2_seed-2"];
  const of = (file, pick) => new Set(members.map((member) => pick(json(own.out, member, file))));
  expect([
    of("jsonl/manifest.json", JSON.stringify).size,
    of("phases/2015-lora/phase.json", ({ digest }) => digest).size,
  ]).toEqual([1, 4]);
  const lastRun = events.findLastIndex(({ type }) => type === "plan");
  expect(events.slice(lastRun).filter(({ state }) => state === "the stateless model")).toEqual([]);
  expect(result.comparison).toMatchObject({
    commonRows: 16,
    notices: [expect.stringContaining("flattered by that choice")],
    entrants: ["layers-0", "layers-1-2"].map((name) => ({
      name,
      gain: { runs: 2, complete: true, verdict: { variants: 2 } },
    })),
    differences: [{ ours: "layers-1-2", theirs: "layers-0", n: 16 }],
  });
  expect(json(own.out, members[0], "gain.json")).toMatchObject({ runs: 1, verdict: { variants: 2 } });
  for (const page of ["report.html", "charts/run-2.html", `${members[0]}/report.html`]) {
    const links = [...text(own.out, page).matchAll(/href="(\.\/[^"]+)"/g)].map(([, path]) =>
      join(own.out, page, "..", path),
    );
    expect([links.length > 0, links.filter((path) => !existsSync(path))]).toEqual([true, []]);
  }
  expect(result.summary.points.find(({ topic }) => topic.includes("noise")).text).toContain("may be noise");
  expect((await runOf(own)).enginesOpened).toBe(0);
  const resumed = await finish((options) => resume(own.out, options));
  expect(resumed.result).toEqual({ ...result, outcome: "nothing-new", accepted: [] });

  const six = [..."abcdef"].map((name) => join(scratch(), name));
  for (const [place, copy] of six.entries()) cpSync(join(own.out, members[place % 4]), copy, { recursive: true });
  const { comparison } = await resultOf(report(six, { out: join(scratch(), "six") }));
  const printed = comparisonTable(comparison).match(/^[a-f] +[a-f] +16 /gm);
  expect([comparison.differences.length, printed.length]).toEqual([15, 5]);
  await expect(resultOf(plan(own.file, { set: ["seeds=[1,1]"] }))).rejects.toThrow(/has a seed twice/);
});

test("runs on different rows are compared on those they share, and the command says so", async () => {
  const other = tinyRecipe({ filings: tinyFilings(undefined, 12), phases: [lora(2015)], seeds: [1, 2] });
  const { result } = await runOf(other);
  expect([result.comparison, result.gain.runs, existsSync(join(other.out, "charts/seeds.svg"))]).toEqual([
    null,
    2,
    true,
  ]);
  const cwd = scratch();
  const { stdout, exitCode } = await gainchain(["report", chain.out, other.out, "--price-per-hour", "2"], { cwd });
  expect([exitCode, stdout]).toEqual([
    0,
    expect.stringMatching(/money.*These runs used different rows.*run has 32 rows and tiny has 12 rows/s),
  ]);
  expect(json(cwd, "checkpoints/comparison/comparison.json").commonRows).toBeLessThanOrEqual(12);
  await expect(resultOf(report([chain.out, other.out], { out: chain.out }))).rejects.toThrow(
    /would overwrite the report of/,
  );
  const before = readdirSync(cwd);
  for (const stranger of [cwd, join(cwd, "absent")])
    await expect(resultOf(report([stranger]))).rejects.toThrow(/isn't a run folder/);
  expect(readdirSync(cwd)).toEqual(before);
  await expect(resultOf(report([chain.out], { pricePerHour: -1 }))).rejects.toThrow(/pricePerHour is -1/);
});

test("an anonymous prompt has no company, ticker or year", async () => {
  const filing = { company: "Smith & Wesson Corp /DE/", ticker: "SW", filingDate: "2016-02-01" };
  expect(anonymise("SMITH AND WESSON (SW) swung in 2015 to $2016, and 2016.", filing)).toBe(
    "COMPANY (TICKER) swung in YEAR-1 to $2016, and YEAR.",
  );
  const own = tinyRecipe({
    prompt: { anonymous: true },
    data: { maxTokens: 500 },
    phases: [lora(2015, { steps: 1 })],
    evaluate: { periods: [2015] },
  });
  await runOf(own);
  expect(JSON.stringify(lines(own.out, "jsonl/2015/eval.jsonl").map(({ messages }) => messages))).not.toMatch(
    /Company \d|2015/,
  );
  expect(json(own.out, "gain.json").verdict.headline).toMatch(/^No verdict/);
});
