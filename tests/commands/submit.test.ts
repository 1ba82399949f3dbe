// The job's script, run by bash with stand-ins for Slurm's commands. tests/slurm/ has the test on a real Slurm.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { execa } from "execa";
import { expect, test, vi } from "vitest";
import { resultOf, status, submit } from "../../src/index.js";
import { jobScript } from "../../src/slurm/script.js";
import { secondsOf, slurmSettings } from "../../src/slurm/settings.js";
import { json, scratch, text, write } from "../helpers/files.js";
import { lora, tinyRecipe } from "../helpers/tiny-recipe.js";
import { HANGS, notingJob, standIns } from "../machine/stubs.js";

test("a dry run writes nothing, and its script has the job's settings", async () => {
  const slurm = {
    partition: "gpu",
    account: 'a "b" #c',
    time: "4:00:00",
    nodes: 2,
    gpus: 4,
    setup: ["module load cuda"],
    flags: ["--comment=x y", "--exclusive"],
  };
  const { file, folder } = tinyRecipe({ slurm });
  const { script } = await resultOf(submit(file, { out: join(folder, "100%"), dryRun: true }));
  expect(script.match(/(?<=^#SBATCH ).*/gm)).toEqual([
    ...[
      "--job-name=tiny",
      "--partition=gpu",
      '--account="a \\"b\\" #c"',
      "--time=4:00:00",
      "--nodes=2",
      "--ntasks-per-node=1",
    ],
    ...["--gpus-per-node=4", `--output=${folder}/100%%/slurm/job.log`, "--open-mode=append", "--signal=B:USR1@300"],
    ...["--requeue", '--comment="x y"', "--exclusive"],
  ]);
  expect([script.includes("\nmodule load cuda\n"), existsSync(join(folder, "100%"))]).toEqual([true, false]);
});

test.each([
  [{ partition: "a\nrm -r x" }, /slurm.partition .*one line/],
  [{ time: 5 }, /slurm.time is 5.*slurm.notice/],
  [{ time: "4 hours" }, /slurm.time .*H:MM:SS/],
])("the settings %j are refused", async (slurm, message) => {
  await expect(resultOf(submit(tinyRecipe({ slurm }).file, { dryRun: true }))).rejects.toThrow(message);
});

test.each([
  [{ engine: { processes: 4 } }, {}, ["--cpus-per-task=16", "--mem=128G"]],
  [{}, {}, ["--cpus-per-task=4", "--mem=32G"]],
  [{ slurm: { gpus: 2, cpus: 3, memory: "0" } }, {}, ["--cpus-per-task=3", "--mem=0"]],
  [{ slurm: { flags: ["--cpus-per-gpu=6", "--mem-per-cpu=8G"] } }, {}, ["--cpus-per-gpu=6", "--mem-per-cpu=8G"]],
  [{}, { SBATCH_MEM_PER_GPU: "60G" }, ["--cpus-per-task=4"]],
  [{ engine: { device: "cpu", processes: 3 } }, {}, ["--cpus-per-task=3"]],
])("a job of %j, with %j set, asks for %j", async (recipe, env, share) => {
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
  const { script } = await resultOf(submit(tinyRecipe(recipe).file, { dryRun: true }));
  expect(script.match(/(?<=^#SBATCH )--(cpus|mem).*/gm)).toEqual(share);
});

test("the recipe's flags are on sbatch's command line, where a profile's variables can't override them", async () => {
  const log = join(scratch(), "log");
  standIns({ sbatch: `printf '%s\\n' "$@" "dropped=$SBATCH_WAIT$SBATCH_GPUS" "qos=$SBATCH_QOS" >${log}; echo 41` });
  vi.stubEnv("SBATCH_WAIT", "1");
  vi.stubEnv("SBATCH_GPUS", "8");
  vi.stubEnv("SBATCH_QOS", "normal");
  const slurm = { partition: "gpu", account: 'a "b"', time: 90, flags: ["-C h100", "--comment=x y"] };
  const { file, out } = tinyRecipe({ slurm, phases: [lora(2015)] });
  await resultOf(submit(file, { out }));
  const asked = text(log).trim().split("\n");
  expect(asked.slice(0, 5)).toEqual([
    "--parsable",
    "--job-name=tiny",
    "--partition=gpu",
    '--account=a "b"',
    "--time=90",
  ]);
  expect(asked.slice(-6)).toEqual(["-C", "h100", "--comment=x y", join(out, "slurm/job.sh"), "dropped=", "qos=normal"]);
});

test("Slurm's commands are given up on when they hang, and a job that may be queued isn't submitted again", async () => {
  const { file, out } = tinyRecipe({ phases: [lora(2015)] });
  const [job, begun] = [notingJob(), join(scratch(), "begun")];
  standIns({ sbatch: `touch ${begun}; ${HANGS}` });
  const stopped = resultOf(submit(file, { out, signal: job.signal }));
  await vi.waitUntil(() => existsSync(begun), { timeout: 60_000 });
  job.stop();
  await expect(stopped).rejects.toThrow("Stopped.");
  vi.stubEnv("GAINCHAIN_TIMEOUT", "2");
  await expect(resultOf(submit(file, { out }))).rejects.toThrow(/sbatch made no progress for 2 seconds.*squeue/);
  standIns({ sbatch: "echo 41", squeue: HANGS });
  await resultOf(submit(file, { out }));
  await expect(resultOf(submit(file, { out }))).rejects.toThrow(/Job 41 may still be queued.*squeue made no progress/);
});

test("times are read as Slurm reads them", () => {
  expect([30, "2:30", "1:00:05", "1-2", "1-0:30"].map(secondsOf)).toEqual([1800, 150, 3605, 93_600, 88_200]);
});

test.each([
  ["USR1", "RUNNING", 75, "requeue 7"],
  ["TERM", "COMPLETING", 75, ""],
  [null, "RUNNING", 3, ""],
])("after signal %s, a job that is %s exits with %i and asks for %j", async (signal, state, exitCode, asked) => {
  const folder = scratch();
  standIns({ squeue: `echo ${state}`, scontrol: 'echo "$@"' });
  const awkward = join(folder, `it's $(echo x) "a"; b`);
  const body = signal
    ? `trap 'sleep 0.2; exit 75' TERM; touch "$0"; while :; do sleep 0.02; done`
    : 'touch "$0"; exit 3';
  const script = jobScript({
    ...slurmSettings.parse({}),
    name: "a",
    nodes: 1,
    gpus: 0,
    log: "log",
    commands: [["sh", "-c", body, awkward]],
  });
  const job = execa("bash", [write(join(folder, "job.sh"), script)], { reject: false, env: { SLURM_JOB_ID: "7" } });
  await vi.waitUntil(() => existsSync(awkward), { timeout: 20_000 });
  if (signal) await sleep(50).then(() => process.kill(job.pid, `SIG${signal}`));
  expect(await job).toMatchObject({ exitCode, stdout: asked });
});

test("a job is checked, submitted with a copy of its recipe, shown by status, and not submitted twice", async () => {
  standIns({ sbatch: "echo '41;cluster'", squeue: "echo 'PENDING (Resources)'" });
  const { file, out } = tinyRecipe({ slurm: { nodes: 2, gpus: 4 }, phases: [lora(2015)] });
  await expect(resultOf(submit(file, { out, set: ["phases.0.period=1999"] }))).rejects.toThrow(
    /1999, which has no filings/,
  );
  const { jobId, script } = await resultOf(submit(file, { out, set: ["seed=7"] }));
  expect([jobId, text(out, "slurm/job.sh")]).toEqual(["41", script]);
  expect(json(out, "slurm/recipe.json")).toMatchObject({ seed: 7, engine: { nodes: 2, processes: 4, device: "cuda" } });
  expect(await status(out)).toMatchObject({
    state: "queued",
    job: { id: "41", state: "PENDING", detail: "(Resources)" },
  });
  await expect(resultOf(submit(file, { out }))).rejects.toThrow(/Job 41 is already pending/);
});

test("a sweep is an array whose tasks each run one member's recipe into its own folder", async () => {
  standIns({ sbatch: "echo 50", squeue: "echo 'PENDING (Resources)'" });
  const { file, out } = tinyRecipe({ phases: [lora(2015, { steps: 1 })], seeds: [3, 4], engine: { device: "cpu" } });
  const { script } = await resultOf(submit(file, { out }));
  expect(script).toContain("#SBATCH --array=0-1\n");
  await execa("bash", [write(join(scratch(), "job.sh"), script)], {
    env: { SLURM_JOB_ID: "51", SLURM_ARRAY_TASK_ID: "1" },
  });
  expect(json(out, "seed-4/run.json").recipe.trainingSeed).toBe(4);
  expect(json(out, "gain.json")).toMatchObject({ runs: 1, complete: false });
  expect((await status(out)).runs.map(({ state }) => state)).toEqual(["queued", "done"]);
});
