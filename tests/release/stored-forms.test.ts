// What 7ab7e41 stored opens whole.
import { join } from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { download, exportModel, plan, report, resultOf, resume, run, status } from "../../src/index.js";
import { finish } from "../helpers/engine.js";
import { fingerprint, json } from "../helpers/files.js";
import { read } from "../helpers/filings.js";
import { mockEdgar } from "../helpers/mock-edgar.js";
import { clearNetworkVariables } from "../helpers/mock-server.js";
import { ask, correct, exactly, tell, withServer } from "../serve/helpers.js";
import { unpack } from "./archive.js";
import { recipeFile, writeFilings } from "./chains.js";
import { gainsIn, learned, near } from "./comparing.js";
import { COMPANIES, CONTACT, FORMS, LEARNERS, learnerAt, logprobsOf } from "./stored-forms.js";

const unpacked = () => unpack("stored-forms.tar.br");

describe.each(Object.keys(FORMS))("the run %s", (name) => {
  test("opens with the same gains, and nothing is computed again", async () => {
    const root = await unpacked();
    const out = join(root, name);
    const file = join(root, `${name}-recipe.json`);
    const gains = gainsIn(json(out, "gain.json"));
    const weights = learned(out);
    expect(Object.keys(gains).length).toBeGreaterThan(5);
    expect((await status(out)).state).toBe("done");
    expect((await resultOf(plan(file, { out }))).replacements).toEqual([]);
    const commands = [
      (options) => report([out], { signal: options.signal }),
      (options) => resume(out, options),
      (options) => run(file, { ...options, out }),
      // Again, now that today's code has written its record.
      (options) => run(file, { ...options, out }),
    ];
    for (const command of commands) {
      expect((await finish(command)).enginesOpened).toBe(0);
      expect(gainsIn(json(out, "gain.json"))).toMatchObject(near(gains, 9));
    }
    expect(learned(out)).toEqual(weights);
  });

  test("takes another phase, and trains that alone", async () => {
    const root = await unpacked();
    const out = join(root, name);
    const { recipe, added } = FORMS[name];
    const before = json(out, "gain.json");
    const weights = learned(out);
    writeFilings(root, [2015, 2016, 2017, 2018]);
    const file = recipeFile(root, name, { ...recipe, phases: [...recipe.phases, added] });
    const { trained, result } = await finish((options) => run(file, { ...options, out }));
    expect(trained).toEqual([result.gain.phases.at(-1).name]);
    expect(learned(out)).toEqual(expect.arrayContaining(weights));
    for (const [position, { cells, accepted }] of before.phases.entries()) {
      expect(gainsIn(result.gain.phases[position].cells)).toMatchObject(near(gainsIn(cells), 9));
      expect(result.gain.phases[position].accepted).toBe(accepted);
    }
  });
});

test("a run says which former defaults it keeps, unless its recipe names them, and a new folder has none", async () => {
  const root = await unpacked();
  const file = join(root, "adapters-recipe.json");
  async function planned(options) {
    const { events, result } = await finish(() => plan(file, options));
    return { matrix: result.recipe.evaluate.matrix, said: events.map(({ message }) => message).join("\n") };
  }
  const out = join(root, "adapters");
  expect(await planned({ out })).toEqual({ matrix: "full", said: expect.stringMatching(/keeps.*evaluate.matrix/) });
  const silent = { matrix: "banded", said: expect.not.stringContaining("evaluate.matrix") };
  expect(await planned({ out, set: ["evaluate.matrix=banded"] })).toEqual(silent);
  expect(await planned({ out: join(root, "new") })).toEqual(silent);
});

test("a stored gate keeps its former rule", async () => {
  const root = await unpacked();
  const rulesOf = async (out) =>
    (await resultOf(plan(join(root, "gate-recipe.json"), { out: join(root, out) }))).phases[0].training.selection;
  expect([(await rulesOf("gate")).require, (await rulesOf("new")).require]).toEqual(["no-harm", "gain"]);
});

test("the download folder is read, and a later download fetches only what is new", async () => {
  const out = join(await unpacked(), "edgar");
  const edgar = await mockEdgar(COMPANIES);
  onTestFinished(edgar.close);
  clearNetworkVariables();
  vi.stubEnv("GAINCHAIN_EDGAR_URL", edgar.url);
  const filed = async () => (await read(out, { set: ["data.target=text"] })).filings.map((each) => each.filingDate);
  expect(await filed()).toEqual(["2014-03-02", "2015-03-02"]);
  const before = Object.entries(fingerprint(out)).filter(([file]) => file.endsWith(".gz"));
  expect(await resultOf(download(["AAA"], { contact: CONTACT, out }))).toMatchObject({ fetched: 1, present: 2 });
  expect(await filed()).toEqual(["2014-03-02", "2015-03-02", "2016-03-02"]);
  expect(Object.entries(fingerprint(out))).toEqual(expect.arrayContaining(before));
});

test.each(Object.keys(LEARNERS))("the %s learner answers as it did, and goes on learning", async (learn) => {
  const root = await unpacked();
  vi.stubEnv("GAINCHAIN_BASE", join(root, "base"));
  const learners = join(root, `${learn}-learners`);
  const { corrected, awaited, logprobs } = json(root, `${learn}-replies.json`);
  await withServer(
    join(root, "adapters"),
    { learn, learners, settings: { learn: LEARNERS[learn] } },
    async ({ url }) => {
      const ann = learnerAt(url);
      expect(logprobsOf(await ann.ask("Name?"))).toEqual(near(logprobs, 3));
      expect(await ann.tell({ id: corrected, answer: "Zorblax" })).toMatchObject({ repeated: true });
      expect(await ann.tell({ id: awaited, answer: "Oslo" })).toMatchObject({ t: 3, repeated: false });
      expect(logprobsOf(await ann.ask("Name?"))).not.toEqual(near(logprobs, 3));
    },
  );
  expect((await resultOf(report([join(learners, "ann")]))).gain.online).not.toBeNull();
});

test.each(Object.keys(LEARNERS))("the %s learner comes along to a newer state of its run", async (learn) => {
  const root = await unpacked();
  vi.stubEnv("GAINCHAIN_BASE", join(root, "base"));
  const out = join(root, "adapters");
  const { recipe, added } = FORMS.adapters;
  writeFilings(root, [2015, 2016, 2017, 2018]);
  const file = recipeFile(root, "adapters", { ...recipe, phases: [...recipe.phases, added] });
  const { trained } = await finish((options) => run(file, { ...options, out }));
  const options = { learn, learners: join(root, `${learn}-learners`), settings: { learn: LEARNERS[learn] } };
  await withServer(out, options, async ({ as, client }) => {
    const { data: lessons } = await client.get("/learners/ann/feedback");
    expect(lessons).toHaveLength(2);
    for (const { question, answer } of lessons) await correct(as("bob"), question, answer);
    const stateOfAnn = async () => (await ask(as("ann"), "Name?")).system_fingerprint;
    await expect.poll(stateOfAnn, { timeout: 60_000 }).toContain(`${trained[0]}@`);
    expect(await exactly(as("ann"), "Name?")).toEqual(await exactly(as("bob"), "Name?"));
    const { awaited } = json(root, `${learn}-replies.json`);
    expect(await tell(as("ann"), { id: awaited, answer: "Oslo" })).toMatchObject({ t: 3 });
  });
});

test("the lora learner is exported", async () => {
  const root = await unpacked();
  vi.stubEnv("GAINCHAIN_BASE", join(root, "base"));
  const options = { format: "merged", out: join(root, "exported") };
  await finish((more) => exportModel(join(root, "lora-learners", "ann"), { ...options, ...more }));
  expect(Object.keys(fingerprint(options.out))).toContain("model.safetensors");
});
