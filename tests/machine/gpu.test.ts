// GPUs that are there but can't be used. kernel/tests/test_machine.py has torch's other ways of failing.
import { join } from "node:path";
import { execaSync } from "execa";
import { expect, test, vi } from "vitest";
import { Session } from "../../src/core/session.js";
import { EngineCrashError } from "../../src/engines/contract.js";
import { checkFallback } from "../../src/engines/hardware/cpu-fallback.js";
import { plannedGpuBytes } from "../../src/engines/hardware/device.js";
import { openEngine } from "../../src/engines/open.js";
import { engineSettings } from "../../src/engines/settings.js";
import { ensurePython } from "../../src/engines/torch/python.js";
import { doctor, resultOf } from "../../src/index.js";
import { scratch, write } from "../helpers/files.js";
import { startFreshKernels } from "../helpers/shortcuts.js";
import { tinyModel } from "../helpers/tiny-model.js";
import { gpu, inKernel, notingJob, nvidiaSmi, standIns } from "./stubs.js";

startFreshKernels();

const NONE = "echo 'No devices were found'; exit 6";
const H100 = () => nvidiaSmi(gpu("NVIDIA H100", "580.65.06", "9.0"));

test.each([
  ["no GPU", {}, {}, () => NONE, "quiet"],
  ["a GPU", {}, {}, H100, "warns"],
  ["a broken driver", {}, {}, () => "echo 'NVIDIA-SMI has failed'; exit 9", "warns"],
  ["a GPU that is hidden", {}, { CUDA_VISIBLE_DEVICES: "" }, H100, "quiet"],
  ["a recipe for a GPU", { gpuMemory: 80 }, {}, () => NONE, "warns"],
  ["a recipe that insists", { device: "cuda" }, {}, () => NONE, "stops"],
  ["a job's GPU", {}, { SLURM_JOB_GPUS: "0" }, () => NONE, "stops"],
  ["a job's GPU and a recipe for the CPU", { device: "cpu" }, { SLURM_GPUS_ON_NODE: "4" }, H100, "quiet"],
])("an engine on the CPU, with %s", async (_, settings, env, smi, outcome) => {
  standIns({ "nvidia-smi": smi() });
  for (const [name, value] of Object.entries({ CUDA_VISIBLE_DEVICES: undefined, ...env })) vi.stubEnv(name, value);
  const job = notingJob();
  const error = await checkFallback(engineSettings.parse(settings), job, { reason: "it can't." }).catch((own) => own);
  const said = expect.stringMatching(/it can't\. To compute on the CPU on purpose/);
  expect([error?.message, job.warnings]).toEqual(
    { quiet: [undefined, []], warns: [undefined, [said]], stops: [said, []] }[outcome],
  );
});

/** What the CUDA runtime and torch ask of a driver before they find it too old. NVML still counts a GPU. */
const OLD_DRIVER = `
int cuInit(unsigned flags) { return 0; }
int cuDriverGetVersion(int *version) { *version = 12080; return 0; }
int nvmlInit(void) { return 0; }
int nvmlInit_v2(void) { return 0; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = 1; return 0; }
`;
const hasCompiler = !execaSync("cc", ["--version"], { reject: false }).failed;

test.skipIf(!hasCompiler)(
  "a driver for CUDA 12.8 stops only a run that insists on the GPU",
  { tags: ["long"] },
  async () => {
    vi.stubEnv("GAINCHAIN_PYTHON", await ensurePython(notingJob()));
    const folder = scratch();
    for (const name of ["libcuda.so.1", "libnvidia-ml.so.1"]) {
      execaSync("cc", ["-shared", "-fPIC", "-o", join(folder, name), write(join(folder, "driver.c"), OLD_DRIVER)]);
    }
    vi.stubEnv("LD_LIBRARY_PATH", folder);
    vi.stubEnv("CUDA_VISIBLE_DEVICES", undefined);
    const tooOld = /driver on your system is too old \(found version 12080\)/;
    expect(await resultOf(doctor())).toMatchObject({
      engine: { device: "cpu", gpus: [] },
      problems: [expect.stringMatching(tooOld)],
    });
    await expect(openEngine(engineSettings.parse({ device: "cuda" }), notingJob())).rejects.toThrow(tooOld);

    const job = notingJob();
    const engine = await openEngine(engineSettings.parse({ device: "cpu" }), job);
    await engine.load(tinyModel());
    await engine.beginPhase({ seed: 1, lora: null, ttt: null, tensors: "all" });
    await engine.forwardBackward([{ tokens: Int32Array.of(1, 2, 3), nextTokenWeight: 1 }]);
    const norm = await engine.optimStep({ rates: { default: 0.01 }, weightDecay: 0, clip: 1 });
    await engine.close();
    expect([norm > 0, job.warnings]).toEqual([true, []]);
  },
);

test("one rank's unusable GPU stops them all, with its reason", { tags: ["long"] }, async () => {
  inKernel(`from gainchain_kernel.distributed import hardware
hardware.try_gpu = lambda rank: {"reason": "its GPU is lost.", "isPresent": True} if rank else None`);
  const settings = engineSettings.parse({ device: "cuda", processes: 2 });
  await expect(openEngine(settings, notingJob())).rejects.toThrow("engine.device is cuda, but its GPU is lost.");
});

test("a run plans with a whole GPU if it is alone there, and else within what is free", () => {
  expect([plannedGpuBytes(80e9, 79.4e9), plannedGpuBytes(80e9, 19e9)]).toEqual([80e9, 20e9]);
});

test("a restart doesn't move a run from a lost GPU to the CPU", async () => {
  const devices = ["cuda", "cpu"];
  const open = async () => ({ info: { device: devices.shift() }, load: vi.fn(), close: vi.fn() });
  const [session, folder] = [new Session(open, 3, "kernel.log", notingJob()), tinyModel()];
  const work = async () => {
    await session.load({ label: "base", checkpoint: { digest: "a", locate: async () => folder } });
    if (devices.length > 0) throw new EngineCrashError("The GPU has fallen off the bus.");
  };
  await expect(session.supervise("training", work)).rejects.toThrow(/GPU .* can no longer be used/);
});
