// Kills chains at random moments, and compares each finished run with an unbroken one.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { draw } from "../../src/support/random.js";
import { ends, gainchain, kernelOf } from "../helpers/command.js";
import { fingerprint } from "../helpers/files.js";
import { tinyModel } from "../helpers/tiny-model.js";
import { lora, tinyRecipe, ttt } from "../helpers/tiny-recipe.js";

const KERNEL_READY = "Computing on";
const options = { env: { OMP_NUM_THREADS: "1", CUDA_VISIBLE_DEVICES: "" } };

async function succeeded(child) {
  const { exitCode, stderr } = await child;
  if (exitCode !== 0) throw new Error(`A run ended with status ${exitCode}:\n${stderr}`);
}

async function unbrokenRun({ file, out }) {
  const startedAt = Date.now();
  const child = gainchain(["run", file, "--out", out], options);
  await child.until(() => child.timesSaid("Starting the"));
  const preparing = Date.now() - startedAt;
  await child.until(() => child.timesSaid(KERNEL_READY));
  const readyAt = Date.now();
  await succeeded(child);
  return { files: fingerprint(out), preparing, working: Date.now() - readyAt };
}

/**
 * Nothing is written while Python imports torch, which is most of a tiny run. So a fifth of the moments are drawn
 * from the time before the kernel starts, and the rest from the time after it is ready.
 */
export async function killTest({ kills, seed, lanes = 1, log = (_line) => {} }) {
  const chain = tinyRecipe({
    model: tinyModel({ dtype: "bfloat16", sharded: true }),
    engine: { restarts: kills },
    phases: [lora(2015, { epochs: 2, layers: [1, 2] }), ttt(2016, { epochs: 2 }), lora(2017, { epochs: 2 })],
    evaluate: { samples: 2, periods: [2016, 2018] },
  });
  const unbroken = await unbrokenRun(chain);
  const tally = { controller: 0, kernel: 0, runs: 0, differences: [], orphans: 0 };
  const killsLeft = () => kills - tally.controller - tally.kernel;

  async function brokenRun(number) {
    const out = join(chain.folder, `run-${number}`);
    let [draws, starts] = [0, 0];
    const random = () => draw(seed, number, draws++);
    function start() {
      starts = 0;
      const resumes = random() < 0.5 && existsSync(join(out, "run.json"));
      return gainchain(resumes ? ["resume", out] : ["run", chain.file, "--out", out], options);
    }
    let child = start();
    while (killsLeft() > 0) {
      const early = starts === 0 && random() < 0.2;
      if (!early) await child.until(() => child.hasEnded() || child.timesSaid(KERNEL_READY) > starts);
      await Promise.race([child, sleep(random() * (early ? unbroken.preparing : 0.7 * unbroken.working))]);
      const kernel = await kernelOf(child);
      if (child.hasEnded() || killsLeft() === 0) break;
      const victim = kernel && !early && random() < 0.5 ? "kernel" : "controller";
      try {
        process.kill(victim === "kernel" ? kernel : child.pid, "SIGKILL");
      } catch {
        break;
      }
      tally[victim]++;
      starts++;
      if (victim === "kernel") continue;
      await child;
      if (kernel && !(await ends(kernel))) tally.orphans++;
      child = start();
    }
    await succeeded(child);
    const files = fingerprint(out);
    const differing = Object.keys({ ...files, ...unbroken.files }).filter(
      (file) => files[file] !== unbroken.files[file],
    );
    tally.differences.push(...differing.map((file) => join(out, file)));
    log(`run ${number}: ${differing.length} of ${Object.keys(files).length} files differ; ${killsLeft()} kills to go`);
  }

  async function lane() {
    while (killsLeft() > 0) await brokenRun(++tally.runs);
  }
  await Promise.all(Array.from({ length: lanes }, lane));
  return tally;
}
