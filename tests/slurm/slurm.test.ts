// npm run test:slurm
import { join } from "node:path";
import { execa } from "execa";
import { beforeAll, describe, expect, test, vi } from "vitest";
import { status } from "../../src/index.js";
import { ends, gainchain } from "../helpers/command.js";
import { json, lines, scratch, text } from "../helpers/files.js";
import { startFreshKernels } from "../helpers/shortcuts.js";
import { lora, tinyRecipe, ttt } from "../helpers/tiny-recipe.js";
import { inKernel } from "../machine/stubs.js";
import { startCluster } from "./cluster.js";

startFreshKernels();

const STEPS = 300;
const patiently = { timeout: 280_000, interval: 100 };

async function submitted(slurm, steps) {
  const chain = tinyRecipe({
    engine: { device: "cpu" },
    slurm: {
      time: 30,
      setup: ["export GAINCHAIN_HOST=127.0.0.1 HF_HUB_OFFLINE=1"],
      flags: ['--comment=a "b" #c'],
      ...slurm,
    },
    phases: [lora(2015, { steps, saveEvery: 100_000 }), ttt(2016, { train: "all" })],
  });
  const out = join(chain.folder, "it's 100% a run");
  expect(await gainchain(["submit", chain.file, "--out", out])).toMatchObject({ exitCode: 0 });
  const trains = async () => {
    const { phases, job } = await status(out);
    if (job.state === "FAILED") throw new Error(text(out, "slurm/job.log"));
    return phases[0]?.step > 3;
  };
  await vi.waitUntil(trains, patiently);
  return { out, id: (await status(out)).job.id };
}

const over = (out) =>
  vi.waitUntil(async () => /COMPLETED|FAILED|CANCELLED/.test((await status(out)).job.state), patiently);

describe.skipIf(!process.env.GAINCHAIN_TEST_SLURM)("on a real Slurm", { timeout: 600_000 }, () => {
  beforeAll(startCluster);

  test.each([1, 2])("a job on %i nodes, warned in mid-phase, requeues itself and finishes", async (nodes) => {
    const { out, id } = await submitted({ nodes }, STEPS);
    await execa("scancel", ["--batch", "--signal=USR1", id]);
    await over(out);
    expect(await status(out)).toMatchObject({ state: "done", job: { state: "COMPLETED" } });
    expect((await execa("scontrol", ["show", "job", id])).stdout).toMatch(/Restarts=1 .*Comment=a "b" #c/s);
    expect(text(out, "slurm/job.log")).toMatch(/Stopped\..*Resuming 2015-lora after step \d+/s);
    expect(lines(out, "phases/2015-lora/steps.jsonl").map(({ step }) => step)).toEqual(
      Array.from({ length: STEPS }, (_, at) => at + 1),
    );
    expect(json(out, "run.json").hardware.processes).toBe(nodes);
  });

  test("a profile's variables don't override the recipe", async () => {
    const profile = { SBATCH_PARTITION: "absent", SBATCH_TIMELIMIT: "7", SBATCH_WAIT: "1", SBATCH_NO_REQUEUE: "1" };
    Object.assign(profile, { SBATCH_CPUS_PER_GPU: "9", SBATCH_MEM_PER_CPU: "9G" });
    const slurm = { partition: "main", time: 30, cpus: 2, memory: "0", flags: ["--hold"] };
    const { file, out } = tinyRecipe({ engine: { device: "cpu", processes: 2 }, slurm });
    expect(await gainchain(["submit", file, "--out", out], { env: profile })).toMatchObject({ exitCode: 0 });
    const { stdout } = await execa("scontrol", ["show", "job", (await status(out)).job.id]);
    expect(stdout).toMatch(/Requeue=1 .*TimeLimit=00:30:00 .*Partition=main .*CPUs\/Task=2 /s);
  });

  test("frozen ranks on two nodes are ended, and the kernel is restarted", async () => {
    const frozen = scratch();
    inKernel(`import signal
mark = "${frozen}/" + os.environ["RANK"]
def save_state(*args, save=Engine.save_state, **named):
    if not os.path.exists(mark):
        with open(mark, "w") as file:
            file.write(str(os.getpid()))
        os.kill(os.getpid(), signal.SIGSTOP)
    return save(*args, **named)
Engine.save_state = save_state`);
    vi.stubEnv("GAINCHAIN_TIMEOUT", "20");
    const { out } = await submitted({ nodes: 2 }, 10);
    await vi.waitUntil(() => text(out, "slurm/job.log").includes("Restarting it"), patiently);
    expect(await Promise.all(["0", "1"].map((rank) => ends(text(frozen, rank))))).toEqual([true, true]);
    await over(out);
    expect(await status(out)).toMatchObject({ state: "done" });
  });

  test("a job that is cancelled saves its state and stays cancelled", async () => {
    const { out, id } = await submitted({}, 100_000);
    await execa("scancel", [id]);
    await over(out);
    expect(await status(out)).toMatchObject({ state: "stopped", job: { state: "CANCELLED" } });
    expect(text(out, "slurm/job.log")).toContain("Stopped.");
  });
});
