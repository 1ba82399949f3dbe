// A change in any file of a user's code gives new results, and nothing else does.
import { createHash } from "node:crypto";
import { cpSync, readdirSync, rmSync, symlinkSync, utimesSync } from "node:fs";
import { basename, join } from "node:path";
import { expect, test } from "vitest";
import { fork, plan, resultOf, resume } from "../../src/index.js";
import { packageFolder } from "../../src/support/places.js";
import { findModule, readCode } from "../../src/support/user-code/module.js";
import { environmentRecipe, episodesOf } from "../environments/helpers.js";
import { finish, follow } from "../helpers/engine.js";
import { json, lines, scratch, text, write } from "../helpers/files.js";
import { finishRun, followRun, recording, stageRecipe } from "../helpers/learning.js";

const JOB = { signal: new AbortController().signal, emit() {} };
const sha256 = (content) => createHash("sha256").update(content).digest("hex");
const digestOf = async (folder, file = "main.mjs") => (await findModule(join(folder, file), JOB)).sha256;

function folderOf(files) {
  const folder = scratch();
  for (const [name, content] of Object.entries(files)) write(join(folder, name), content);
  return folder;
}

test.for([
  ['import { a } from "./leaf.mjs";', "leaf.mjs"],
  ["import{a}from'./lib/le%20af.mjs?v=1'", "lib/le af.mjs"],
  ['import "./cycle.mjs";', "leaf.mjs", { "cycle.mjs": 'import "./main.mjs"; export * from "./leaf.mjs";' }],
  ["export default () => import(\n`./leaf.mjs`);", "leaf.mjs"],
  ['import table from "./leaf.json" with { type: "json" };', "leaf.json"],
  ['import "./lib/a.cjs";', "leaf/index.js", { "lib/a.cjs": 'module.exports = require("../leaf");' }],
  ['const require = createRequire(import.meta.url); require("./leaf");', "leaf.json"],
  ['import "./a.ts";', "leaf.ts", { "a.ts": 'import { type A, b } from "./leaf.js"; let c: A = b!;' }],
  ['import "#leaf";', "leaf.mjs", { "package.json": { imports: { "#leaf": "./leaf.mjs" } } }],
  ['const site = "http://a"; /* it\'s */ import "./leaf.mjs";', "leaf.mjs"],
])("`%s` is another module once %s changes, and the same once it has moved", async ([main, leaf, others]) => {
  const folder = folderOf({ "main.mjs": main, [leaf]: "1", ...others });
  const [before, moved] = [await digestOf(folder), join(scratch(), "deeper")];
  cpSync(folder, moved, { recursive: true });
  write(join(folder, leaf), "2");
  expect([await digestOf(moved), await digestOf(folder)]).toEqual([before, expect.not.stringMatching(before)]);
});

test("a module with no local imports has the hash of its file", async () => {
  const main = `import fs from "fs"; import "node:os"; import "gainchain"; import "package"; import("./absent.mjs");
    // import "./unused.mjs";
    /** @type {import("./unused.mjs").A} */ const prompt = 'Explain: import "./unused.mjs"';`;
  const folder = folderOf({ "main.mjs": main, "unused.mjs": "", "node_modules/package/index.js": "" });
  symlinkSync(packageFolder, join(folder, "node_modules", "gainchain"));
  expect(await digestOf(folder)).toBe(sha256(main));
});

test.for([
  ['JSON.parse(readFileSync(new URL("./data.json", import.meta.url)));', ["data.json"]],
  ['const file = join(here, "data.json");\nawait readFile(file);', ["data.json"]],
  ['readFileSync("data.json");\nappendFileSync("log.txt", "");', ["data.json"]],
  ['const cache = "data.json";\nreadFileSync(cache);\nwriteFileSync(cache, "");', []],
  ['import "node:child_process"; execSync("python3 run.py --fast");', ["run.py"]],
  ['import "node:child_process"; writeFileSync("run.py", reply);\nexecSync("python3 run.py");', []],
  ['const prompt = "Fix run.py and data.json";', []],
])("`%s` uses the files %j", async ([main, used]) => {
  const folder = folderOf({ "main.mjs": main, "data.json": "", "log.txt": "", "run.py": "" });
  expect((await readCode(join(folder, "main.mjs"))).resources.map((file) => basename(file))).toEqual(used);
});

/** One turn, whose reward is the expression `reward`. */
const paying = (reward, prelude = "") => `${prelude}
export default {
  cases: (side) => [0, 1].map((n) => ({ id: side + n, name: "reward" })),
  open: ({ id, name }) => ({
    start: () => ({ messages: [{ role: "user", content: id }] }),
    step: async () => ({ done: true, reward: ${reward} }),
  }),
};`;
const STATIC = paying("reward", 'import reward from "./reward.mjs";');
const rewardsOf = (chain, phase = "one-icl") => episodesOf(chain, phase, "stateless").map(({ reward }) => reward);

async function samplingCalls(chain, more) {
  const calls = [];
  await finishRun(chain, { wrap: recording(calls, "sample") }, more);
  return calls.length;
}

function movedCopy({ folder }) {
  const moved = scratch();
  cpSync(folder, moved, { recursive: true });
  // Copies often leave hidden files behind.
  rmSync(join(moved, "run/.gainchain/run-files.json"));
  return { folder: moved, file: join(moved, "recipe.json"), out: join(moved, "run") };
}

test.for([
  ["a static import", STATIC, "reward.mjs", "export default VALUE;"],
  ["a computed import", paying('(await import("./" + name + ".mjs")).default'), "reward.mjs", "export default VALUE;"],
  [
    "JSON by a computed require",
    paying('load("./" + name)', 'import M from "node:module"; const load = M.createRequire(import.meta.url);'),
    "reward.json",
    "VALUE",
  ],
  [
    "a program",
    paying(
      'Number(execSync("sh reward.sh", { cwd: import.meta.dirname }))',
      'import { execSync } from "node:child_process";',
    ),
    "reward.sh",
    "echo VALUE",
  ],
])("an environment whose reward comes from %s is played again only when that changes", async ([, main, file, code]) => {
  const first = environmentRecipe(main, [{ method: "icl" }]);
  write(join(first.folder, file), code.replace("VALUE", "1"));
  await finishRun(first);
  const chain = movedCopy(first);
  expect([await samplingCalls(chain), rewardsOf(chain)]).toEqual([0, [1, 1]]);

  write(join(chain.folder, file), code.replace("VALUE", "2"));
  expect((await resultOf(plan(chain.file, { out: chain.out }))).replacements).toHaveLength(1);
  expect((await followRun(chain)).error.name).toBe("ReplaceError");
  await finishRun(chain, {}, { replace: true });
  expect([rewardsOf(chain), await samplingCalls(chain)]).toEqual([[2, 2], 0]);
});

test("code that an environment writes and then loads is no change", async () => {
  const reward = '(fs.writeFileSync(file, "export default 1; //" + Math.random()), await import(file)).default';
  const main = paying(reward, 'import fs from "node:fs"; const file = new URL("./tried.mjs", import.meta.url);');
  const chain = environmentRecipe(main, [{ method: "icl" }]);
  await finishRun(chain);
  expect(await samplingCalls(chain)).toBe(0);
});

const IMPORTING = 'import value from "./value.mjs"; export default ';
const withMethod = () =>
  stageRecipe({
    files: { "method.mjs": `${IMPORTING}{ step: () => ({ memory: { notes: "Note " + value } }) };` },
    phases: [{ stage: "one", method: "own", module: "method.mjs" }],
  });

test("a method is trained again when its import changes", async () => {
  const chain = withMethod();
  write(join(chain.folder, "value.mjs"), "export default 1;");
  await finishRun(chain);
  write(join(chain.folder, "value.mjs"), "export default 2;");
  expect((await followRun(chain)).error.message).toMatch(/one-own: its module/);
  await finishRun(chain, {}, { replace: true });
  expect(text(chain.out, "phases/one-own/memory.txt")).toMatch("Note 2");
});

test.for([
  ["scorer", "() => value"],
  ["task", "{ eval: () => [], score: () => value }"],
])("what was learned from a %s is replaced when its import changes, and never resumed", async ([key, exported]) => {
  const chain = stageRecipe({
    stages: [{ name: "one", [key]: "code.mjs" }],
    files: { "code.mjs": IMPORTING + exported, "value.mjs": "export default 1;" },
    phases: [{ stage: "one", method: "grpo", samples: 2, rank: 1, steps: 1 }],
  });
  await finishRun(chain);
  write(join(chain.folder, "value.mjs"), "export default 0.5;");
  expect((await follow((options) => resume(chain.out, options))).error.message).toMatch(/has changed since/);
  expect((await followRun(chain)).error.name).toBe("ReplaceError");
  await finishRun(chain, {}, { replace: true });
  expect(lines(chain.out, "phases/one-grpo/predictions.jsonl")[0].reward).toBe(0.5);
});

/** A run that knows its module by its own file alone, as release 7ab7e41 did: the import is a package meanwhile. */
async function formerRun(chain, file, phase) {
  const [local, packaged] = [join(chain.folder, file), join(chain.folder, "node_modules", file)];
  symlinkSync(write(packaged, "export default 1;"), local);
  await finishRun(chain);
  rmSync(local);
  write(local, text(packaged));
  expect(JSON.stringify(json(chain.out, "run.json"))).toMatch(sha256(text(chain.folder, phase)));
  for (const name of readdirSync(chain.folder).filter((entry) => entry.endsWith(".mjs")))
    utimesSync(join(chain.folder, name), 1e9, 1e9);
  return chain;
}
const formerEnvironment = () =>
  formerRun(environmentRecipe(STATIC, [{ method: "icl" }]), "reward.mjs", "environment.mjs");

test("an earlier release's run keeps its results, in a fork too, until an import changes", async () => {
  const chain = await formerEnvironment();
  const [calls, forked] = [[], { out: join(scratch(), "fork") }];
  const wrap = recording(calls, "sample");
  await finish((options) => fork(chain.out, { phase: "one-icl", ...forked, ...options }), { wrap });
  await finish((options) => resume(chain.out, options), { wrap });
  expect([calls.length, await samplingCalls(chain), rewardsOf(forked)]).toEqual([0, 0, [1, 1]]);
  // From now on its content decides, and not its time.
  write(join(chain.folder, "reward.mjs"), "export default 1;");
  expect(await samplingCalls(chain)).toBe(0);
  utimesSync(write(join(chain.folder, "reward.mjs"), "export default 2;"), 1e9, 1e9);
  await finishRun(chain, {}, { replace: true });
  expect(rewardsOf(chain)).toEqual([2, 2]);
});

test("an import that is newer than an earlier release's run has changed, unless all its files are", async () => {
  const chain = await formerEnvironment();
  const copy = movedCopy(chain);
  for (const file of ["environment.mjs", "reward.mjs"]) write(join(copy.folder, file), text(copy.folder, file));
  expect(await samplingCalls(copy)).toBe(0);
  write(join(chain.folder, "reward.mjs"), "export default 2;");
  await finishRun(chain, {}, { replace: true });
  expect(rewardsOf(chain)).toEqual([2, 2]);
});

test("an earlier release's method is judged in the same way", async () => {
  const chain = await formerRun(withMethod(), "value.mjs", "method.mjs");
  const replacements = async () => (await resultOf(plan(chain.file, { out: chain.out }))).replacements;
  expect(await replacements()).toEqual([]);
  write(join(chain.folder, "value.mjs"), "export default 2;");
  expect(await replacements()).toHaveLength(1);
});
