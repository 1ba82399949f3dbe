/**
 * Signals and faults, on the built command and its own kernel.
 * @module-tag long
 */
import { chmodSync, existsSync, mkdirSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { execaSync } from "execa";
import { describe, expect, test } from "vitest";
import { status } from "../../src/index.js";
import { ends, gainchain, kernelOf, kernelProcesses } from "../helpers/command.js";
import { json, lines, scratch, text, write } from "../helpers/files.js";
import { startFreshKernels } from "../helpers/shortcuts.js";
import { tinyModel } from "../helpers/tiny-model.js";
import { lora, tinyRecipe } from "../helpers/tiny-recipe.js";

const endless = (more) => tinyRecipe({ phases: [lora(2015, { steps: 20_000, saveEvery: 20_000, ...more })] });
const start = ({ file, out }, args = [], options = {}) => gainchain(["run", file, "--out", out, ...args], options);
const stepOf = async (out) => (await status(out).catch(() => undefined))?.phases[0]?.step ?? 0;

function script(body) {
  const path = write(join(scratch(), "python"), `#!/bin/sh\n${body}\n`);
  chmodSync(path, 0o755);
  return path;
}

describe("signals and kills", () => {
  startFreshKernels();

  test.each([
    ["SIGTERM", 1],
    ["SIGINT", 1],
    ["SIGUSR1", 1],
    ["SIGTERM", 2],
  ])("%s to the group while a kernel of %i processes loads exits 75 and leaves none", async (signal, processes) => {
    const chain = endless();
    const child = start(chain, ["--set", `engine.processes=${processes}`]);
    await child.until(() => kernelOf(child));
    const kernel = await kernelOf(child);
    process.kill(-child.pid, signal);
    const { exitCode, stderr } = await child;
    expect(exitCode).toBe(75);
    // The kernel starts while the data is prepared, and until there is a plan the way on is the same command.
    const isPlanned = json(chain.out, "run.json").plan !== null;
    expect(stderr).toContain(isPlanned ? `gainchain resume ${chain.out}` : `gainchain run ${chain.file}`);
    expect(stderr).not.toMatch(/debugger/i);
    expect(await ends(kernel)).toBe(true);
  });

  const ENGINES = ["{}", "{processes: 2, sharding: on, device: cpu}"];
  const allEnd = async (pids) => (await Promise.all(pids.map(ends))).every(Boolean);

  test.each(ENGINES)(
    "in mid-phase, a second run is refused, status works, and a signal to every process saves the last step: %s",
    async (engine) => {
      const chain = endless();
      const child = start(chain, ["--set", `engine=${engine}`]);
      await child.until(async () => (await stepOf(chain.out)) >= 3);

      const second = await gainchain(["resume", chain.out]);
      expect([second.exitCode, second.stderr]).toEqual([
        1,
        expect.stringContaining(`already being run by process ${child.pid}`),
      ]);
      const live = JSON.parse((await gainchain(["status", chain.out, "--json"])).stdout);
      expect(live).toMatchObject({ state: "running", phases: [{ state: "training", loss: expect.any(Number) }] });
      expect(live.phases[0].secondsLeft).toBeGreaterThan(0);

      // As Slurm does.
      const kernel = await kernelProcesses(child);
      for (const pid of [...kernel, child.pid]) process.kill(pid, "SIGTERM");
      expect([(await child).exitCode, await allEnd(kernel)]).toEqual([75, true]);
      const states = join(chain.out, "phases/2015-lora/states");
      expect(json(states, readdirSync(states)[0], "state.json").steps).toEqual(
        lines(chain.out, "phases/2015-lora/steps.jsonl"),
      );
      expect((await gainchain(["status", chain.out])).stdout).toMatch(
        /tiny: stopped.*2015-lora +training +\d+\/20000/s,
      );
    },
  );

  test("a silent kernel is restarted from the last state; a second SIGINT ends the controller, and a frozen kernel with it", async () => {
    const chain = endless({ saveEvery: 5 });
    const child = start(chain, ["--set", "engine.timeout=5"]);
    await child.until(async () => (await stepOf(chain.out)) > 5);
    const first = await kernelOf(child);
    process.kill(first, "SIGSTOP");
    await child.until(() => child.timesSaid("Resuming 2015-lora after step"));
    expect(await ends(first)).toBe(true);
    expect(text(chain.out, "kernel.log")).toContain("no answer for 5 seconds");

    const second = await kernelOf(child);
    process.kill(second, "SIGSTOP");
    child.kill("SIGINT");
    await sleep(500);
    expect(child.hasEnded()).toBe(false);
    child.kill("SIGINT");
    expect((await child).exitCode).toBe(75);
    expect(await ends(second)).toBe(true);
  });

  test("one rank's death ends the other and the run goes on; the controller's ends them all", async () => {
    const chain = endless({ saveEvery: 5 });
    const child = start(chain, ["--set", "engine={processes: 2, device: cpu}"]);
    await child.until(async () => (await stepOf(chain.out)) > 10);
    const first = await kernelProcesses(child);
    expect(first).toHaveLength(3);
    process.kill(first[2], "SIGKILL");
    await child.until(() => child.timesSaid("Resuming 2015-lora after step"));
    expect(await allEnd(first)).toBe(true);

    const second = await kernelProcesses(child);
    process.kill(second[2], "SIGSTOP");
    child.kill("SIGKILL");
    expect(await allEnd(second)).toBe(true);
  });
});

test("a kernel that keeps crashing is given up on, with its last words", async () => {
  const chain = endless();
  const child = start(chain, ["--set", "engine.restarts=2"], {
    env: { GAINCHAIN_PYTHON: script("echo driver lost >&2; exit 3") },
  });
  const { exitCode, stderr } = await child;
  expect([exitCode, child.timesSaid("Restarting it")]).toEqual([1, 2]);
  expect(stderr).toMatch(/after 2 restarts.*status 3.*driver lost/s);
  expect(text(chain.out, "kernel.log").match(/driver lost/g)).toHaveLength(3);
});

test("an interpreter without the kernel's packages is named, and not retried", async () => {
  const python = script(`echo "ModuleNotFoundError: No module named 'torch'" >&2; exit 1`);
  const { exitCode, stderr } = await start(endless(), [], { env: { GAINCHAIN_PYTHON: python } });
  expect([exitCode, stderr]).toEqual([1, expect.stringMatching(/No module named 'torch'.*requirements\.txt/)]);
  expect(stderr).not.toContain("Restarting");
});

// A small disk of the test's own needs a private mount namespace, which not every system allows.
const canMount = !execaSync("unshare", ["-rm", "mount", "-t", "tmpfs", "none", scratch()], { reject: false }).failed;

/** Runs `steps` in a shell in which "$@" is the command, and $DISK a disk of that size. */
function onSmallDisk(size, chain, steps) {
  const disk = join(chain.folder, "disk");
  mkdirSync(disk);
  const launcher = ["unshare", "-rm", "sh", "-c", `mount -t tmpfs -o size=${size} none "$DISK"\n${steps}`, "sh"];
  return start({ ...chain, out: join(disk, "run") }, [], { launcher, env: { DISK: disk, KEEP: chain.out } });
}

test.skipIf(!canMount)("too little disk is found before a kernel starts", async () => {
  const { exitCode, stderr } = await onSmallDisk(
    "3m",
    tinyRecipe({ model: tinyModel({ vocabulary: 16_000 }) }),
    '"$@"',
  );
  expect([exitCode, stderr]).toEqual([1, expect.stringMatching(/need up to .* of disk.*checkpoints\.keep/)]);
  expect(stderr).not.toContain("Starting the");
});

test.skipIf(!canMount).each([1, 2])(
  "a disk that fills in mid-phase loses nothing that %i processes saved",
  async (processes) => {
    const chain = tinyRecipe({
      engine: { processes, sharding: "on", device: "cpu" },
      phases: [lora(2015, { steps: 50, saveEvery: 5 })],
    });
    const { stdout, stderr } = await onSmallDisk(
      "4m",
      chain,
      `"$@" & until ls "$DISK"/run/phases/*/states/*10 >/dev/null 2>&1 || ! kill -0 $!; do sleep 0.01; done
     while kill -0 $! 2>/dev/null; do cat /dev/zero >>"$DISK/filler" 2>/dev/null; sleep 0.01; done
     wait $!; echo "status $?"; rm "$DISK/filler"; "$@"; echo "status $?"; cp -r "$DISK/run" "$KEEP"`,
    );
    expect(stdout.match(/status \d+/g)).toEqual(["status 1", "status 0"]);
    expect(stderr).toMatch(/The disk is full.*Resuming 2015-lora after step \d\d/s);
    expect(stderr).not.toContain("damaged");
    expect(lines(chain.out, "phases/2015-lora/steps.jsonl").map(({ step }) => step)).toEqual(
      Array.from({ length: 50 }, (_, i) => i + 1),
    );
    expect(existsSync(join(chain.out, "gain.svg"))).toBe(true);
  },
);

test.skipIf(!canMount)("on a disk with no room for every whole checkpoint, the older ones give way", async () => {
  const chain = tinyRecipe({
    model: tinyModel({ vocabulary: 16_000 }),
    phases: [lora(2015), lora(2016), lora(2017)],
  });
  const { stdout, stderr } = await onSmallDisk("8m", chain, '"$@"; echo "status $?"; cp -r "$DISK/run" "$KEEP"');
  expect(stdout).toContain("status 0");
  expect(stderr).toMatch(/Deleting \S+2015-lora\/model to make room.*no room for the whole checkpoint of 2015-lora/s);
  const written = () =>
    ["2015", "2016", "2017"].map((year) => existsSync(join(chain.out, `phases/${year}-lora/model`)));
  expect(written()).toEqual([false, false, true]);
  const resumed = await start(chain);
  expect([resumed.exitCode, written()]).toEqual([0, [true, true, true]]);
  expect(resumed.stderr).not.toContain("values to train");
});
