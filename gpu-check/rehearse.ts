// npm run gpu-check:rehearse
// Packs the check, and runs it on the CPU from an empty folder, with no Node on the PATH.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { mkdir, readdir, readFile, readlink, symlink, writeFile } from "node:fs/promises";
import { delimiter, join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { execa } from "execa";
import { withScratchFolder } from "../src/support/files/scratch.js";
import { packageFolder } from "../src/support/places.js";
import { ARCHIVE_FILE, FOLDER_NAME, writeArchive } from "./archive/write.js";
import { PARTS } from "./parts/index.js";
import type { Result } from "./runner/result.js";

/** The tests' environment has PEFT. */
const python = process.env.GAINCHAIN_PYTHON || join(packageFolder, ".venv", "bin", "python");
const NODE_PROGRAMS = ["node", "nodejs", "npm", "npx", "corepack"];

/** Links to every other program, since Node may share a folder with the shell and the compiler. */
async function pathWithoutNode(folder: string): Promise<string> {
  await mkdir(folder);
  const seen = new Set(NODE_PROGRAMS);
  for (const source of (process.env.PATH ?? "").split(delimiter).filter((folder) => !folder.includes("node_modules"))) {
    for (const name of await readdir(source).catch(() => [])) {
      if (!seen.has(name)) await symlink(resolve(source, name), join(folder, name));
      seen.add(name);
    }
  }
  return folder;
}

/** Every process that works in `folder`, as parts, kernels and compilers do. */
async function processesIn(folder: string): Promise<string[]> {
  const pids = (await readdir("/proc")).filter(Number);
  const places = await Promise.all(pids.map((pid) => readlink(`/proc/${pid}/cwd`).catch(() => "")));
  return pids.filter((_, index) => places[index]?.startsWith(folder));
}

function assertPassed(result: Result): void {
  const { part, status, errors, checks, cpuRehearsal, device, versions } = result;
  const failed = checks.filter(({ passed }) => !passed);
  assert.deepEqual({ part, status, errors, failed }, { part, status: "passed", errors: [], failed: [] });
  assert(checks.length > 0 && checks.every(({ value }) => Number.isFinite(value)), `${part} lacks values.`);
  assert(cpuRehearsal && device?.device === "cpu" && versions.torch, `${part} doesn't say where it ran.`);
}

await withScratchFolder(async (scratch) => {
  assert(!python.includes("/") || existsSync(python), `There is no ${python}. Run npm run dev-python first.`);
  const archive = join(scratch, ARCHIVE_FILE);
  const folder = join(scratch, "empty");
  console.log(`The archive has ${((await writeArchive(archive)) / 1e6).toFixed(1)} MB.`);
  await mkdir(folder);
  const env = {
    PATH: await pathWithoutNode(join(scratch, "bin")),
    HOME: folder,
    GAINCHAIN_PYTHON: python.includes("/") ? resolve(python) : python,
    CUDA_VISIBLE_DEVICES: "",
    OMP_NUM_THREADS: "1",
  };
  const bare = execa({ cwd: folder, env, extendEnv: false, reject: false });
  assert((await bare`sh -c ${"command -v node"}`).exitCode, "Node is still on the PATH.");
  assert.equal((await bare`tar -xf ${archive}`).exitCode, 0);

  let runs = 0;
  async function run(title: string, parts: string[], flags: string[], exitCode: number): Promise<Result[]> {
    console.log(`\n${title}`);
    const out = join(folder, `out-${++runs}`);
    const ended = await bare({ env: { ...env, OUT: out } })(`${FOLDER_NAME}/run`, [...parts, ...flags]);
    console.log(ended.stdout);
    assert.equal(ended.exitCode, exitCode, ended.stderr);
    const read = async (name: string) => JSON.parse(await readFile(join(out, `${name}.json`), "utf8"));
    const [summary, results]: [{ passed: boolean; parts: Result[] }, Result[]] = [
      await read("summary"),
      await Promise.all(parts.map(read)),
    ];
    assert.equal(summary.passed, exitCode === 0);
    assert.deepEqual(
      summary.parts.map(({ status }) => status),
      results.map(({ status }) => status),
    );
    return results;
  }

  // The other parts pass below, after a failure, which spares running them twice.
  const first = ["conformance", "compiled"];
  const others = PARTS.map(({ name }) => name).filter((name) => !first.includes(name));
  for (const result of await run("The first parts pass", first, ["--cpu-rehearsal"], 0)) assertPassed(result);

  for (const { status, errors } of await run("Without the flag, a CPU fails", ["serving"], [], 1)) {
    assert.equal(status, "failed");
    assert.match(errors.join(), /sees no GPU/);
  }

  // Without measurements to compare with, the peer fails at once.
  const limited = PARTS.map(({ name }) => name).filter((name) => name !== "peer");
  for (const { status } of await run(
    "Each part is ended at its limit",
    limited,
    ["--cpu-rehearsal", "--limit", "1.5"],
    1,
  ))
    assert.equal(status, "timed out");
  await sleep(1000);
  assert.deepEqual(await processesIn(folder), [], "Processes outlived their part.");

  const vectors = join(folder, FOLDER_NAME, "tests", "vectors", "qwen3-ttt.expected.json");
  const expected = JSON.parse(await readFile(vectors, "utf8"));
  await writeFile(
    vectors,
    JSON.stringify({ ...expected, logprobs: expected.logprobs.with(60, expected.logprobs[60] - 0.5) }),
  );
  const [wrong, ...later] = await run(
    "One wrong score fails its part, and the later ones pass",
    ["compiled", ...others],
    ["--cpu-rehearsal"],
    1,
  );
  assert.equal(
    wrong?.checks
      .filter(({ passed }) => !passed)
      .map(({ name }) => name)
      .at(-1),
    "FP8: qwen3-ttt: packed scores, fast weights on, worst error",
  );
  for (const result of later) assertPassed(result);
  console.log("\nThe rehearsal passed.");
});
