// The report as a reader meets it: on a desk, on a phone and on paper.
import { cpSync, existsSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { parse } from "csv-parse/sync";
import { beforeAll, describe, expect, test } from "vitest";
import { report, resultOf } from "../../src/index.js";
import { lines, scratch, text, writeLines } from "../helpers/files.js";
import { finishRun, stageRecipe } from "../helpers/learning.js";
import { drawCharts } from "../helpers/shortcuts.js";
import { lora, tinyRecipe, ttt } from "../helpers/tiny-recipe.js";
import { hasBrowser, openBrowser } from "./browser.js";

drawCharts();

const chain = tinyRecipe({ phases: [lora(2015), ttt(2016)], evaluate: { controls: ["previous"] } });
const NAMES = ["rank-2", "rank-4"].map((end) => `learningRate-0.0003_layers-0-1-2-3_moduleStepLimit-0.05_${end}`);
const comparison = join(scratch(), "both");
let gain: object;

/** Of each four rows, the chain is wrong on the first. The stateless model names no label, and leans right on two. */
function plantAnswers(file) {
  const rows = lines(file);
  for (const row of rows) {
    const place = Number(row.id.split("-")[1]) % 4;
    const other = row.label === "up" ? "down" : "up";
    const answer = place === 0 ? other : row.label;
    const silent = { output: "Well", answer: null, parsed: 0, reward: 0, likelier: place < 2 ? row.label : other };
    Object.assign(row, row.arm === "stateless" ? silent : { output: answer, answer, parsed: 1, reward: +(place > 0) });
  }
  writeLines(file, rows);
}

beforeAll(async () => {
  await finishRun(chain);
  for (const phase of ["2015-lora", "2016-ttt"]) plantAnswers(join(chain.out, "phases", phase, "walk-forward.jsonl"));
  ({ gain } = await resultOf(report([chain.out])));
  const twins = NAMES.map((name) => join(scratch(), name));
  for (const twin of twins) cpSync(chain.out, twin, { recursive: true });
  const steps = join(twins[1], "phases/2015-lora/steps.jsonl");
  writeLines(
    steps,
    lines(steps).map((step) => ({ ...step, seconds: step.seconds + 1 })),
  );
  await resultOf(report(twins, { out: comparison }));
});

async function opened(folder, width = 1200, file = "report.html") {
  const page = await (await openBrowser()).newPage({ viewport: { width, height: 700 } });
  await page.goto(pathToFileURL(join(folder, file)).href);
  return page;
}

const cellsOf = (rows) => rows.evaluateAll((all) => all.map((row) => [...row.cells].map((cell) => cell.textContent)));
const csv = (...path) => parse(text(...path), { columns: true });

test("the gain over previous leaves out the phase that starts from the untrained model", () => {
  expect([gain.walkForward.n, gain.walkForward.controls]).toMatchObject([32, [{ control: "previous", n: 16 }]]);
  const periods = csv(chain.out, "charts/controls.csv").filter(({ control }) => control === "previous");
  expect(periods.map(({ phase, n }) => [phase, n])).toEqual([
    ["2017", "16"],
    ["all", "16"],
  ]);
});

test("a prompt is shown only by a run that asks with it", async () => {
  expect(text(chain.out, "report.html")).toContain("{text}");
  const stages = stageRecipe({ phases: [{ stage: "one", method: "lora", rank: 2 }] });
  await finishRun(stages);
  expect(text(stages.out, "report.html")).not.toMatch(/up or down|horizon|10-K/);
});

test("runs of equal tokens cost the same in the charts, however long they took", () => {
  for (const measure of ["gain", "reward"]) {
    const [one, other] = csv(comparison, `charts/pareto-${measure}.csv`);
    expect(+other.deviceSeconds).toBeGreaterThan(+one.deviceSeconds + 1);
    expect([one.onFrontier, other.onFrontier]).toEqual(["true", "true"]);
    expect(text(comparison, `charts/pareto-${measure}.svg`)).toContain("Tokens to learn and answer");
  }
});

describe.runIf(hasBrowser)("in a browser", () => {
  test("rows are judged by the headline's measure, show their text, and can be cut down to the wrong ones", async () => {
    const page = await opened(chain.out);
    const set = page.locator("#predictions details").first();
    expect(await set.locator("summary").textContent()).toBe(
      "walk-forward: 32 rows, 16 better, 8 worse; the chain is wrong on 8",
    );
    const changes = csv(chain.out, "charts/predictions.csv").filter((row) => row.set === "walk-forward");
    expect(changes.filter(({ change }) => change === "broke")).toHaveLength(8);
    const rows = await cellsOf(set.locator("tbody tr"));
    expect(rows.filter(([year, row]) => row.includes(`Report ${year}/`))).toHaveLength(32);

    await set.locator(".scroll").evaluate((box) => box.scrollTo(0, 400));
    const [box, header] = await Promise.all([".scroll", "th"].map((part) => set.locator(part).first().boundingBox()));
    expect(Math.abs(header.y - box.y)).toBeLessThan(2);

    await page.getByLabel("The chain is wrong").check();
    const wrong = await cellsOf(set.locator("tbody tr:visible"));
    expect(wrong.map((cells) => cells[3])).toEqual(Array(8).fill(expect.stringMatching(/wrong (up|down)$/)));
  });

  test("each balanced accuracy says how it counts an answer with no label", async () => {
    const page = await opened(chain.out);
    expect(await page.locator("header").textContent()).toContain("names no label counts as");
    const [header, , stateless] = await cellsOf(page.locator("#guards table").first().locator("tr"));
    const { controlReward } = gain.walkForward.periods[0].formatFree.balanced;
    expect(controlReward).toBeGreaterThan(0.3);
    const shown = ["Balanced, as answered", "Balanced, format aside"].map((name) => stateless[header.indexOf(name)]);
    expect(shown).toEqual(["0.00", controlReward.toFixed(2)]);
  });

  test("profit has a total, nats are explained, and fast weights have a caption of their own", async () => {
    const page = await opened(chain.out);
    const { total } = csv(chain.out, "charts/pnl.csv").findLast(({ strategy }) => strategy === "chain");
    const [[, shown]] = await cellsOf(page.locator("#pnl tbody tr"));
    expect(shown).toBe(`+${(100 * total).toFixed(1)}%`);
    expect(await page.locator("#loss").textContent()).toMatch(/A nat is(?!.*fast weights)/is);
    expect(await page.locator("#fast-weights").textContent()).toMatch(/\d+ tokens of \d+ held-out texts/);
  });

  test("no chart cuts a run's name", async () => {
    const page = await opened(comparison);
    const charts = await page.locator("svg").allTextContents();
    expect(charts.length).toBeGreaterThan(3);
    expect(charts.filter((chart) => !NAMES.every((name) => chart.includes(name)))).toEqual([]);
  });

  test.each([
    ["a run", () => [chain.out]],
    ["a comparison", () => [comparison]],
    ["a run in a comparison", () => [comparison, "charts/run-2.html"]],
  ])("the page of %s links each chart to its files, and hides nothing on a phone or on paper", async (_, place) => {
    const [folder, file] = place();
    const page = await opened(folder, 375, file);
    const links = await page
      .locator("svg")
      .evaluateAll((charts) =>
        charts.map((chart) => [...(chart.closest("figure")?.querySelectorAll("a") ?? [])].map(({ href }) => href)),
      );
    const saved = links.map((urls) => urls.filter((url) => existsSync(fileURLToPath(url))).map((url) => url.slice(-3)));
    expect(saved).toEqual(links.map(() => ["svg", "csv"]));

    const clipped = (sides) =>
      page.locator("html, .scroll, pre, [role=img]").evaluateAll(
        (boxes, sides) =>
          boxes
            .filter((box) => sides.some((side) => box[`scroll${side}`] > box[`client${side}`] + 1))
            .filter((box) => box.tagName !== "HTML" || box.scrollWidth > box.clientWidth)
            .map((box) => box.textContent.slice(0, 60)),
        sides,
      );
    await page.locator("details").evaluateAll((all) => all.map((details) => details.setAttribute("open", "")));
    expect(await clipped(["Width"])).toEqual([]);
    const sizes = await page.locator("svg text").evaluateAll((all) =>
      all.map((label) => {
        const { a, b } = label.getScreenCTM();
        return Math.hypot(a, b) * Number.parseFloat(getComputedStyle(label).fontSize);
      }),
    );
    expect(Math.min(...sizes)).toBeGreaterThanOrEqual(10);

    // A4, within its margins.
    await page.setViewportSize({ width: 718, height: 1047 });
    await page.emulateMedia({ media: "print" });
    expect(await clipped(["Width", "Height"])).toEqual([]);
  });
});
