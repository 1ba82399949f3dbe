// npm run test:slurm
import { join } from "node:path";
import { execa } from "execa";
import { beforeAll, describe, expect, test, vi } from "vitest";
import { status } from "../../src/index.js";
import { gainchain } from "../helpers/command.js";
import { json, lines, text } from "../helpers/files.js";
import { lora, tinyRecipe, ttt } from "../helpers/tiny-recipe.js";
import { startCluster } from "./cluster.js";

const STEPS = 300;
const patiently = { timeout: 280_000, interval: 100 };

async function submitted(slurm, steps) {
  const chain = tinyRecipe({
    engine: { device: "cpu" },
    slurm: {
      time: 30,
      setup: ["export GAINCHAIN_HOST=127.0.0.1 GLOO_SOCKET_IFNAME=lo HF_HUB_OFFLINE=1"],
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

  test("a job that is cancelled saves its state and stays cancelled", async () => {
    const { out, id } = await submitted({}, 100_000);
    await execa("scancel", [id]);
    await over(out);
    expect(await status(out)).toMatchObject({ state: "stopped", job: { state: "CANCELLED" } });
    expect(text(out, "slurm/job.log")).toContain("Stopped.");
  });
});
