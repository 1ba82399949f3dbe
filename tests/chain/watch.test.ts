// Chains that grow as files arrive, from repeated runs and from `watch`.
import { appendFileSync, existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ChatTokenizer } from "../../src/core/chat/tokenizer.js";
import { fork, GainchainError, plan, resultOf, StoppedError, watch } from "../../src/index.js";
import { withLock } from "../../src/support/files/lock.js";
import { gainchain } from "../helpers/command.js";
import { documentsRecipe, noteOf, questionsOn } from "../helpers/documents.js";
import { beforeCall, finish, follow, quietJob } from "../helpers/engine.js";
import { flipLastByte, json, lines, write, writeLines } from "../helpers/files.js";
import { finishRun, followRun, recording } from "../helpers/learning.js";
import { tinyFilings, tinyRecipe } from "../helpers/tiny-recipe.js";

const ONE_STEP = [{ periods: "all", method: "lora", rank: 2, steps: 1 }];
const noteIn = ({ folder }, name) => join(folder, "notes", name);
const addYear = (chain, year) => write(noteIn(chain, `${year}-05-01-stock.md`), noteOf(year));
const idsOf = ({ out }) => json(out, "run.json").plan.phases.map(({ training }) => training.id);
const rowsOf = ({ out }, file) => lines(out, "jsonl", file);

test("late and corrected documents go into the next phase, and history stays", async () => {
  const phases = [{ periods: "all", method: "study", rank: 2, steps: 3, kl: null }];
  const chain = documentsRecipe({ phases, evaluate: { maxNewTokens: 1, controls: ["best-sentence"] } });
  await finishRun(chain);
  const history = idsOf(chain);
  const again = await finishRun(chain);
  expect(again.enginesOpened).toBe(0);
  expect(again.events.some(({ task }) => task === "Writing JSONL")).toBe(false);

  const [lamps, ...others] = questionsOn(2018);
  const late = { document: "2018-06-01-tides.md", question: "When is high water at the pier?", answer: "noon" };
  write(noteIn(chain, late.document), "# Tides\n\nHigh water at the pier comes at noon.");
  write(noteIn(chain, lamps.document), noteOf(2018).replace("118 lamps", "777 lamps"));
  writeLines(noteIn(chain, "asked.jsonl"), [{ ...lamps, answer: 777 }, ...others, late]);
  rmSync(noteIn(chain, "2019-05-01-stock.md"));
  const waiting = await finishRun(chain);
  expect(waiting.trained).toEqual([]);
  expect(waiting.warnings).toMatch(/will take 2 late or corrected documents/);

  // What a period took is fixed before it trains, so a change after a stop doesn't reach it.
  addYear(chain, 2020);
  const stopped = await followRun(chain, { onEvent: ({ type }, stop) => type === "plan" && stop() });
  expect(stopped.error).toBeInstanceOf(StoppedError);
  const planned = idsOf(chain);
  appendFileSync(noteIn(chain, "2020-05-01-stock.md"), "\nThe roof was mended in June.");
  const calls = [];
  expect((await finishRun(chain, { wrap: recording(calls, "forwardBackward") })).trained).toEqual(["2020-study"]);
  expect(idsOf(chain)).toEqual(planned);
  expect(planned.slice(0, 2)).toEqual(history);

  expect(rowsOf(chain, "2020/statements.jsonl").slice(0, 2)).toMatchObject([
    { date: "2018-05-01", content_split: expect.stringContaining("777 lamps") },
    { date: "2018-06-01", document: late.document },
  ]);
  const answersOf = (period) => rowsOf(chain, `${period}/eval.jsonl`).map(({ label }) => label);
  expect(["2018", "2019", "2020"].map((period) => answersOf(period).sort())).toEqual([
    ["125", "132"],
    ["119", "126", "133"],
    ["777", "noon"],
  ]);
  const tokenizer = await ChatTokenizer.open(chain.recipe.model);
  const studied = await Promise.all(
    calls.flatMap(({ args }) => args[0]).map(({ tokens }) => tokenizer.decode([...tokens])),
  );
  expect(studied.join()).toContain("125 ropes");
  expect(studied.join()).not.toContain("118");
  const retrievedAfter = (phase) =>
    lines(chain.out, "phases", phase, "predictions.jsonl").flatMap(({ arm, output }) =>
      arm === "best-sentence" ? output : [],
    );
  expect(retrievedAfter("2019-study").join()).toContain("118 lamps");
  expect(retrievedAfter("2020-study").join()).toContain("777 lamps");
  expect(retrievedAfter("2020-study").join()).not.toContain("118 lamps");

  const out = join(chain.folder, "fork");
  const forked = await finish((options) => fork(chain.out, { phase: "2018-study", out, ...options }));
  expect(forked.trained).toEqual(["2020-study"]);
  expect(idsOf({ out })[0]).toBe(history[0]);

  flipLastByte(join(chain.out, "intake", "2018.texts"));
  addYear(chain, 2021);
  expect((await followRun(chain)).error.message).toMatch(/2018.texts is damaged.*--replace/);
  await followRun(chain, { onEvent: ({ type }, stop) => type === "plan" && stop() }, { replace: true });
  expect(
    rowsOf(chain, "2018/statements.jsonl")
      .map(({ content_split }) => content_split)
      .join(),
  ).toMatch(/777.*noon/);
  expect(existsSync(join(chain.out, "intake", "2019.json"))).toBe(false);
});

test("a file that changes while it is read is read again", async () => {
  const chain = documentsRecipe({ years: [2018], phases: ONE_STEP });
  let hasChanged = false;
  function onEvent({ type, task }, stop) {
    if (type === "plan") stop();
    if (task !== "Writing JSONL" || hasChanged) return;
    hasChanged = true;
    appendFileSync(noteIn(chain, "2018-05-01-stock.md"), "\nThe roof was mended in June.");
  }
  await followRun(chain, { onEvent });
  expect(rowsOf(chain, "2018/statements.jsonl").at(-1).content_split).toBe("The roof was mended in June.");
});

test("watch outlasts an empty folder, a bad file and a failed phase, whose files it takes anew", async () => {
  const chain = documentsRecipe({ years: [], questions: null, phases: ONE_STEP, watch: { settle: 0, poll: 0.01 } });
  const script = [
    () => addYear(chain, 2018),
    () => {
      write(noteIn(chain, "2019-01-01-broken.pdf"), "%PDF-1.7 cut short");
      addYear(chain, 2019);
    },
    () => write(noteIn(chain, "2019-05-01-stock.md"), noteOf(2019, 4)),
    (stop) => stop(),
  ];
  const isOutcome = ({ type }) => type === "ran" || type === "failed";
  const { events, warnings } = await finish((options) => watch(chain.file, { out: chain.out, ...options }), {
    onEvent: (event, stop) => isOutcome(event) && script.shift()(stop),
    wrap: beforeCall("optimStep", 2, () => Promise.reject(new GainchainError("The step failed."))),
  });
  expect(events.filter(isOutcome)).toMatchObject([
    { type: "failed", unfinished: [] },
    { type: "ran" },
    { type: "failed", unfinished: ["2019-lora"], retrySeconds: 0.02 },
    { type: "ran" },
  ]);
  expect(warnings.match(/Left out .*broken.pdf/g)).toHaveLength(1);
  expect(warnings).toMatch(/The step failed.\nThe chain can't pass 2019-lora/);
  expect(rowsOf(chain, "2019/statements.jsonl")).toHaveLength(4);

  const listed = documentsRecipe({ phases: [{ period: 2018, method: "lora" }] });
  expect((await follow((options) => watch(listed.file, options))).error.message).toMatch(/periods: all/);
});

test("a late or corrected filing is learned in the next phase, and is never scored as unseen", async () => {
  const filings = tinyFilings([2015, 2016, 2017], 10);
  const of = (year) => filings.filter(({ filingDate }) => filingDate.startsWith(year));
  const phases = [{ ...ONE_STEP[0], replay: 0.5 }];
  const chain = tinyRecipe({ filings: [...of(2015), ...of(2016)], phases, watch: { settle: 0 } });
  await finishRun(chain);
  const history = idsOf(chain);
  const [{ id }] = rowsOf(chain, "2015/train.jsonl");
  const corrected = { ...filings.find((filing) => filing.id === id), text: "Net sales were restated." };
  const late = of(2016).map((filing) => ({
    ...filing,
    id: `late-${filing.id}`,
    cik: `9${filing.cik}`,
    text: `Late. ${filing.text}`,
  }));
  const source = writeLines(join(chain.folder, "filings.jsonl"), [corrected, ...late, ...of(2017)]);
  appendFileSync(source, "{ half a line");
  expect((await finishRun(chain)).trained).toEqual(["2017-lora"]);
  expect(idsOf(chain).slice(0, 2)).toEqual(history);

  const yearsIn = (file) => new Set(rowsOf(chain, file).map(({ filingDate }) => filingDate.slice(0, 4)));
  expect(yearsIn("2017/train.jsonl")).toEqual(new Set(["2015", "2016", "2017"]));
  for (const file of ["2017/forward.jsonl", "2017/eval.jsonl"]) expect(yearsIn(file)).toEqual(new Set(["2017"]));
  expect(json(chain.out, "run.json").plan.phases[2].training.outdated).toEqual([{ 2015: [id] }]);

  rmSync(source);
  expect((await resultOf(plan(chain.file, { out: chain.out }))).replacements).toEqual([]);
});

test("a run that finds another at work ends with 0, and so does an idle watch on SIGTERM", async () => {
  const chain = documentsRecipe({ years: [new Date().getFullYear() + 1], phases: ONE_STEP });
  const args = ["run", chain.file, "--out", chain.out];
  const second = await withLock(
    join(chain.out, "run.lock"),
    quietJob(),
    () => {},
    () => gainchain(args),
  );
  expect(second).toMatchObject({ exitCode: 0, stderr: expect.stringContaining("already being run") });

  const watching = gainchain([...args, "--watch"]);
  await watching.until(() => watching.timesSaid("Watching for new files"));
  watching.kill("SIGTERM");
  expect(await watching).toMatchObject({ exitCode: 0, stderr: expect.stringContaining("isn't over") });
});
