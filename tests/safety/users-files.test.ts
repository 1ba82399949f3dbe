// gainchain removes and overwrites only what it wrote, and nothing that the recipe reads.
import { cpSync, existsSync, readdirSync, renameSync, rmSync, statSync, symlinkSync, utimesSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { beforeAll, expect, test, vi } from "vitest";
import { evaluate, exportModel, InputError, prepare, report, resultOf, resume, run, submit } from "../../src/index.js";
import { cachePath, sweepCache } from "../../src/support/files/cache.js";
import { gainchain } from "../helpers/command.js";
import { finish, follow } from "../helpers/engine.js";
import { fingerprint, flipLastByte, json, pathsIn, scratch, text, write, writeLines } from "../helpers/files.js";
import { finishRun, followRun, questions, stageRecipe } from "../helpers/learning.js";
import { lora, tinyFilings, tinyRecipe } from "../helpers/tiny-recipe.js";
import { standIns } from "../machine/stubs.js";
import { unpack } from "../release/archive.js";
import { recipeFile, STORED } from "../release/chains.js";

const small = { filings: tinyFilings([2015, 2016, 2017], 8), evaluate: { walkForward: "heldOut" } };
const chain = tinyRecipe({ ...small, phases: [lora(2015, { batchSize: 2 }), lora(2016)] });
beforeAll(() => finishRun(chain));

function copyOfRun() {
  const out = join(scratch(), "run");
  cpSync(chain.out, out, { recursive: true });
  return out;
}

/** Writes files whose content is their own path, and gives back a check that all are still so. */
function planter() {
  const planted = [];
  return {
    plant: (...paths) => planted.push(...paths.map((path) => write(path, `mine: ${path}`))),
    harmed: () => planted.filter((path) => !existsSync(path) || text(path) !== `mine: ${path}`),
    planted,
  };
}

const foldersUnder = (root) =>
  ["", ...pathsIn(root)].map((own) => join(root, own)).filter((own) => statSync(own).isDirectory());

/** Names that no command needs where they are planted, and names that one may. */
const HARMLESS = [
  "notes.txt",
  "mine.svg",
  "mine.csv",
  "README.md",
  "drafts/plot.png",
  "model.partial",
  "jsonl.partial/a",
  "gain.csv.partial",
];
const CONTESTED = [
  "comparison.json",
  "sweep.json",
  "memory.txt",
  "online.jsonl",
  "kernel.log",
  "activity.json",
  "gain.svg",
  "controls.csv",
  "manifest.json",
  "state.json",
  "job.sh",
  "vocab.json",
  "steps.jsonl",
];

test.for([1, 2])("files planted throughout the output outlast every command that writes (seed %i)", async (seed) => {
  standIns({ sbatch: "echo 7", squeue: "exit 0", sacct: "exit 0", scontrol: "exit 1" });
  const root = scratch();
  const [out, swept, prepared, compared, exported, judged] = ["run", "sweep", "jsonl", "both", "onnx", "judged"].map(
    (name) => join(root, name),
  );
  const sweep = tinyRecipe({ ...small, phases: [lora(2015)], sweep: { "phases.0.rank": { charts: 1, tables: 2 } } });
  const stopsEarly = { onEvent: (event, stop) => event.step === 2 && stop() };
  const commands = {
    stopped: () => follow((options) => run(chain.file, { out, ...options }), stopsEarly).then(() => ({})),
    resume: () => follow((options) => resume(out, options)),
    prepare: () => follow(() => prepare(chain.file, { out: prepared })),
    sweep: () => follow((options) => run(sweep.file, { out: swept, ...options })),
    compare: () => follow(() => report([out, swept], { out: compared })),
    export: () =>
      follow((options) => exportModel(out, { format: "onnx", out: exported, openEngine: undefined, ...options })),
    evaluate: () => follow((options) => evaluate([chain.recipe.model], chain.file, { out: judged, ...options })),
    submit: () => follow(() => submit(chain.file, { out })),
    rebuild: () => {
      // It is gone where a planted file stopped the first try.
      const weights = join(out, "phases/2016-lora/model/model.safetensors");
      if (existsSync(weights)) flipLastByte(weights);
      return follow((options) => resume(out, options));
    },
    "report on one": () => follow(() => report([out], { out: compared })),
    "prepare fewer": () =>
      follow(() => prepare(chain.file, { out: prepared, set: ["phases=[{period: 2016, method: lora}]"] })),
    "export again": () =>
      follow((options) => exportModel(out, { format: "onnx", phase: "2015-lora", out: exported, ...options })),
    prune: () => follow((options) => resume(out, { set: ["checkpoints.keep=1"], ...options })),
    replace: () =>
      follow((options) =>
        run(chain.file, { out, replace: true, set: ["phases=[{period: 2016, method: lora, rank: 1}]"], ...options }),
      ),
    "replace the sweep": () =>
      follow((options) =>
        run(sweep.file, { out: swept, replace: true, set: ["phases.0.learningRate=0.02"], ...options }),
      ),
    report: () => follow(() => report([out])),
  };
  const { plant, harmed, planted } = planter();
  let draws = 0;
  for (const [name, command] of Object.entries(commands)) {
    for (const folder of foldersUnder(root).filter((own) => own !== root && !/drafts$|partial$/.test(own))) {
      const [names] = fc.sample(fc.tuple(fc.constantFrom(...HARMLESS), fc.constantFrom(...CONTESTED)), {
        seed: 1000 * seed + draws++,
        numRuns: 1,
      });
      plant(...names.map((own) => join(folder, own)).filter((path) => !existsSync(path)));
    }
    // A file under a name that the command needs is named, and once the user has moved it the command succeeds.
    for (let { error } = await command(); error; { error } = await command()) {
      expect([name, harmed()]).toEqual([name, []]);
      const blocker = planted.findIndex((path) => error instanceof InputError && error.message.startsWith(path));
      if (blocker < 0) throw new Error(`${name}: ${error.stack}`);
      rmSync(planted.splice(blocker, 1)[0]);
    }
    expect([name, harmed()]).toEqual([name, []]);
  }
  expect(planted.length).toBeGreaterThan(200);
  // What was gainchain's own did go.
  expect(
    readdirSync(join(out, "phases/2015-lora"), { recursive: true }).filter((file) =>
      /safetensors|phase.json/.test(file),
    ),
  ).toEqual([]);
  expect(existsSync(join(prepared, "2015/train.jsonl"))).toBe(false);
  for (const member of ["charts", "tables"]) expect(json(swept, member, "gain.json").complete).toBe(true);
});

test("in a folder of the first release, a user's files are told from gainchain's", async () => {
  const root = await unpack("runs.tar.br");
  const out = join(root, "finished");
  const before = Object.keys(fingerprint(out));
  cpSync(join(out, "phases/2016-ttt"), join(out, "phases/backup"), { recursive: true });
  cpSync(join(out, "charts/pnl.svg"), join(out, "charts/gain-for-the-talk.svg"));
  const { plant, harmed } = planter();
  const mine = [
    "comparison.json",
    "charts/loss-notes.csv",
    "charts/gain-mine.svg",
    "jsonl/2016/notes.jsonl",
    "phases/2016-ttt/model/README.md",
  ];
  plant(...mine.map((file) => join(out, file)));

  await resultOf(report([out]));
  const shorter = recipeFile(root, "shorter", { ...STORED.finished, phases: STORED.finished.phases.slice(0, 1) });
  const { trained } = await finish((options) => run(shorter, { out, replace: true, ...options }));
  expect([trained, harmed()]).toEqual([[], []]);
  expect(
    ["phases/backup/model/model.safetensors", "charts/gain-for-the-talk.svg"].filter(
      (file) => !existsSync(join(out, file)),
    ),
  ).toEqual([]);
  expect(before.filter((file) => /2016-ttt|corpus/.test(file) && existsSync(join(out, file)))).toEqual([]);
});

test.for(['{"my": "experiment"}', "not JSON"])(
  "a folder with someone else's run.json (%s) is left as it is",
  async (content) => {
    const out = scratch();
    const { plant, harmed } = planter();
    write(join(out, "run.json"), content);
    plant(join(out, "jsonl/data.jsonl"));
    for (const start of [() => run(chain.file, { out }), () => resume(out)]) {
      const { error } = await follow(start);
      expect([
        error instanceof InputError,
        /Choose another/.test(error.message),
        /delete|move/i.test(error.message),
      ]).toEqual([true, true, false]);
    }
    expect(readdirSync(out)).toEqual(["jsonl", "run.json"]);
    renameSync(join(out, "run.json"), join(out, "theirs.json"));
    // The first release left this behind when it refused.
    write(join(out, "run.lock"), "");
    expect((await follow(() => run(chain.file, { out }))).error.message).toMatch(/would overwrite its jsonl/);
    expect(harmed()).toEqual([]);
  },
);

test("a checkpoint that the recipe reads is never replaced or pruned, however it is named", async () => {
  const out = copyOfRun();
  const own = join(out, "phases/2015-lora/model");
  const [linked, ofLinks] = [join(scratch(), "link"), scratch()];
  symlinkSync(own, linked);
  for (const file of readdirSync(own)) symlinkSync(join(own, file), join(ofLinks, file));
  const before = fingerprint(out);
  for (const set of [
    [`model=${own}`],
    [`model=${linked}`],
    [`model=${ofLinks}`],
    [`baseline=${own}`, "phases.0.rank=3"],
  ]) {
    const { error } = await followRun(chain, {}, { out, replace: true, set });
    expect(error.message).toMatch(/would replace .*2015-lora.model.*, which the recipe reads/);
    expect([error instanceof InputError, fingerprint(out)]).toEqual([true, before]);
  }
  await finishRun(chain, {}, { out, set: [`baseline=${own}`, "checkpoints.keep=1"] });
  expect([readdirSync(own), json(own, "../phase.json").pruned]).toEqual([readdirSync(ofLinks), false]);
});

test("prepared rows that the recipe reads aren't prepared over", async () => {
  const stages = stageRecipe({ phases: [{ stage: "one", method: "lora" }] });
  const out = join(stages.folder, "prepared");
  await resultOf(prepare(stages.file, { out }));
  const before = fingerprint(out);
  const set = [`stages.0.train=${join(out, "one/train.jsonl")}`, "data.train=2"];
  await expect(resultOf(prepare(stages.file, { out, set }))).rejects.toThrow(/train.jsonl, which the recipe reads/);
  expect(fingerprint(out)).toEqual(before);
});

test("one command's output is not another's to replace", async () => {
  const out = copyOfRun();
  const before = fingerprint(out);
  await expect(resultOf(prepare(chain.file, { out }))).rejects.toThrow(/holds something other than prepared/);
  const onto = { format: "onnx", out: join(out, "phases/2016-lora/model") };
  await expect(resultOf(exportModel(out, onto))).rejects.toThrow(/holds something other than an export/);
  expect(fingerprint(out)).toEqual(before);
});

test("a checkpoint that was moved away and linked to outlasts pruning", async () => {
  const [out, kept] = [copyOfRun(), join(scratch(), "kept")];
  renameSync(join(out, "phases/2015-lora/model"), kept);
  symlinkSync(kept, join(out, "phases/2015-lora/model"));
  const files = readdirSync(kept);
  await finish((options) => resume(out, { set: ["checkpoints.keep=1"], ...options }));
  expect(readdirSync(kept)).toEqual(files);
});

test("a run within the folder that it reads doesn't read itself", async () => {
  const stages = stageRecipe({ stages: [{ name: "one", train: "data" }], phases: [{ stage: "one", method: "icl" }] });
  writeLines(join(stages.folder, "data/rows.jsonl"), questions("one", 8));
  const out = join(stages.folder, "data/run");
  await finishRun(stages, {}, { out });
  expect((await finishRun(stages, {}, { out })).trained).toEqual([]);
});

test("sweeping the cache leaves a user's old files in a folder of the same name", async () => {
  vi.stubEnv("GAINCHAIN_CACHE", scratch());
  const files = [join(process.env.GAINCHAIN_CACHE, "filings/2015/a.htm"), cachePath("filings", "ab".repeat(32))];
  for (const file of files) utimesSync(write(file, "old"), 0, 0);
  await sweepCache();
  expect(files.map((file) => existsSync(file))).toEqual([true, false]);
});

test("output that can't be written in full is a failure", async () => {
  const status = ["status", chain.out, "--json"];
  for (const args of [status, ["--version"], ["report", chain.out]]) {
    const { exitCode, stderr } = await gainchain(args, { launcher: ["sh", "-c", '"$@" > /dev/full', "sh"] });
    expect([exitCode, stderr]).toEqual([1, expect.stringMatching(/Standard output couldn't be written .ENOSPC/)]);
  }
  // A file that fills after its first 512 bytes.
  const filling = `trap "" XFSZ; ulimit -f 1; "$@" > ${join(scratch(), "out")}`;
  expect((await gainchain(["--help"], { launcher: ["sh", "-c", filling, "sh"] })).exitCode).toBe(1);
});
