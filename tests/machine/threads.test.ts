import { readFileSync } from "node:fs";
import { join } from "node:path";
import { range } from "es-toolkit";
import { beforeEach, expect, test, vi } from "vitest";
import { openMpVariables, threadCount } from "../../src/engines/hardware/threads.js";
import { openEngine, openInferenceEngine } from "../../src/engines/open.js";
import { engineSettings } from "../../src/engines/settings.js";
import { ensurePython } from "../../src/engines/torch/python.js";
import { usableCpus } from "../../src/support/process/cpus.js";
import { scratch, text, write } from "../helpers/files.js";
import { startFreshKernels } from "../helpers/shortcuts.js";
import { tinyModel } from "../helpers/tiny-model.js";
import { notingJob, script } from "./stubs.js";

startFreshKernels();

beforeEach(() => {
  const names = ["OMP_NUM_THREADS", "OMP_WAIT_POLICY", "GOMP_SPINCOUNT", "SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE"];
  for (const name of names) vi.stubEnv(name, undefined);
});

/** Linux's files for 16 cores of two hardware threads each. */
function machine({ allowed = "0-31", cgroup = "0::/", files = {} } = {}) {
  const root = scratch();
  write(join(root, "proc/self/status"), `Name:\tnode\nCpus_allowed_list:\t${allowed}\nMems_allowed_list:\t0\n`);
  write(join(root, "proc/self/cgroup"), `${cgroup}\n`);
  for (const cpu of range(32)) {
    const siblings = `${cpu % 16},${(cpu % 16) + 16}\n`;
    write(join(root, `sys/devices/system/cpu/cpu${cpu}/topology/thread_siblings_list`), siblings);
  }
  for (const [path, value] of Object.entries(files)) write(join(root, "sys/fs/cgroup", path), `${value}\n`);
  return root;
}

const v1 = (group, quota) => ({ [`cpu/${group}/cpu.cfs_quota_us`]: quota, [`cpu/${group}/cpu.cfs_period_us`]: 50_000 });

test.each([
  ["no limit", { files: { "cpu.max": "max 100000" } }, 16],
  ["an affinity mask", { allowed: "0-2,7,16-17" }, 4],
  ["a container's quota", { files: { "cpu.max": "250000 100000" } }, 3],
  ["a quota of less than a CPU", { files: { "cpu.max": "10000 100000" } }, 1],
  ["a quota above the mask", { allowed: "3", files: { "cpu.max": "800000 100000" } }, 1],
  ["a parent's quota", { cgroup: "0::/a/b", files: { "a/cpu.max": "200000 100000", "a/b/cpu.max": "max 100000" } }, 2],
  ["a v1 quota", { cgroup: "5:cpuset:/x\n4:cpu,cpuacct:/job\n0::/", files: { ...v1("job", 3e5), ...v1("x", 1) } }, 6],
  ["a v1 container's quota", { cgroup: "4:cpu,cpuacct:/docker/1f", files: v1(".", 100_000) }, 2],
  ["no v1 quota", { cgroup: "4:cpu:/", files: v1(".", -1) }, 16],
])("the CPUs under %s", (_, layout, cpus) => {
  expect(usableCpus(machine(layout))).toBe(cpus);
});

test("Slurm's CPUs count where nothing enforces them", () => {
  vi.stubEnv("SLURM_CPUS_ON_NODE", "8");
  expect(usableCpus(machine())).toBe(8);
  vi.stubEnv("SLURM_CPUS_PER_TASK", "6");
  expect(usableCpus(machine())).toBe(6);
});

test("ranks share the CPUs, and a user's own variables win", () => {
  const cpus = usableCpus();
  expect([1, cpus, 2 * cpus].map((ranks) => threadCount(ranks))).toEqual([cpus, 1, 1]);
  vi.stubEnv("OMP_NUM_THREADS", "7");
  vi.stubEnv("OMP_WAIT_POLICY", "ACTIVE");
  expect(openMpVariables(4)).toEqual({ OMP_NUM_THREADS: "7" });
});

test("the kernel and ONNX Runtime take no more threads than the job has CPUs", async () => {
  vi.stubEnv("SLURM_CPUS_PER_TASK", "1");
  for (const kind of ["torch", "onnx"]) {
    const engine = await openInferenceEngine(engineSettings.parse({ kind }), notingJob());
    await engine.close();
    expect(engine.info.threads).toBe(1);
  }
});

test("OpenMP's threads soon sleep, and that changes no byte of a step", { tags: ["long"] }, async () => {
  const [folder, python] = [tinyModel(), await ensurePython(notingJob())];
  vi.stubEnv("OMP_NUM_THREADS", "2");
  async function step() {
    const [shown, state] = [join(scratch(), "openmp"), join(scratch(), "state")];
    vi.stubEnv("GAINCHAIN_PYTHON", script(`OMP_DISPLAY_ENV=VERBOSE exec "${python}" "$@" 2>${shown}`));
    const engine = await openEngine(engineSettings.parse({}), notingJob());
    await engine.load(folder);
    await engine.beginPhase({ seed: 1, lora: null, ttt: null, tensors: "all" });
    await engine.forwardBackward([{ tokens: Int32Array.from(range(1000)), nextTokenWeight: 1 }]);
    await engine.optimStep({ rates: { default: 0.01 }, weightDecay: 0, clip: 1 });
    await engine.saveState(state).finally(() => engine.close());
    return { turns: text(shown).match(/GOMP_SPINCOUNT = '(\d+)'/)[1], state: readFileSync(state, "base64") };
  }
  const ours = await step();
  vi.stubEnv("GOMP_SPINCOUNT", "300000");
  const spinning = await step();
  expect([ours.turns, spinning.turns, ours.state === spinning.state]).toEqual(["1000", "300000", true]);
});
