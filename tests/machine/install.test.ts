// Which torch is installed, with stand-ins for nvidia-smi and the installers.
import { existsSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { beforeEach, expect, test, vi } from "vitest";
import { expectedDevice } from "../../src/engines/hardware/device.js";
import { openEngine } from "../../src/engines/open.js";
import { engineSettings } from "../../src/engines/settings.js";
import { ensurePython, locatePython } from "../../src/engines/torch/python.js";
import { doctor, resultOf } from "../../src/index.js";
import { StoppedError } from "../../src/support/errors.js";
import { scratch, text } from "../helpers/files.js";
import { gpu, HANGS, notingJob, nvidiaSmi, script, standIns } from "./stubs.js";

const RELEASED = "python-fbb6a334e539";
const H100 = (driver) => gpu("NVIDIA H100 80GB HBM3", driver, "9.0");
const K80 = gpu("Tesla K80", "470.256.02", undefined, 11_441);
const folderOf = (python) => basename(dirname(dirname(python)));

beforeEach(() => {
  vi.stubEnv("GAINCHAIN_CACHE", scratch());
  vi.stubEnv("GAINCHAIN_PYTHON", undefined);
});

/** Returns what reads their log. `onInstall` is what `pip install` does. */
function installers({ uv = true, onInstall = "", version = "2.14.1+cu126" } = {}) {
  const log = join(scratch(), "log");
  const install = `echo "$*" >>${log}; ${onInstall}`;
  const python = script(`case $1 in -c) echo ${version};; -m) ${install};; esac`);
  const venv = `for last; do :; done; mkdir -p "$last/bin"; cp ${python} "$last/bin/python"`;
  standIns({
    uv: uv ? `case $1 in venv) ${venv};; pip) ${install};; esac` : "exit 127",
    python3: `[ "$1" = -c ] || { ${venv}; }`,
  });
  return () => (existsSync(log) ? text(log).trim().split("\n") : []);
}

test.each([
  ["driver 580", [H100("580.65.06")], ""],
  ["driver 535", [H100("535.183.01")], "-cu126"],
  ["driver 575", [H100("575.57.08")], "-cu126"],
  ["a V100", [gpu("Tesla V100-SXM2-32GB", "580.65.06", "7.0")], "-cu126"],
  ["a T4", [gpu("Tesla T4", "590.44.01", "7.5")], ""],
  ["a B200 on driver 570", [gpu("NVIDIA B200", "570.133.20", "10.0")], "-cu128"],
  ["an old GPU beside a new one", [H100("580.65.06"), gpu("Tesla P100", "580.65.06", "6.0")], "-cu126"],
  ["a GPU that no build can use", [K80], "-cpu"],
])("%s gets the right build", async (_, gpus, suffix) => {
  standIns({ "nvidia-smi": nvidiaSmi(...gpus) });
  expect(folderOf((await locatePython(notingJob())).path)).toBe(RELEASED + suffix);
});

test("with no GPU torch is the CPU's build, the installer's chatter goes to a log, and a GPU's run gets another", async () => {
  standIns({ "nvidia-smi": "echo 'No devices were found'; exit 6" });
  const calls = installers({ version: "2.16.0+cpu", onInstall: "seq -f 'Collecting package%g' 70" });
  const events = [];
  const python = await ensurePython({ ...notingJob(), emit: (event) => events.push(event) });
  expect([folderOf(python), calls()[0]]).toEqual([`${RELEASED}-cpu`, expect.stringContaining("/whl/cpu torch")]);
  expect(events.filter(({ type }) => type !== "progress")).toHaveLength(1);
  expect(events.at(-1)).toMatchObject({ unit: "packages", done: 70 });
  expect(text(`${dirname(dirname(python))}.log`)).toContain("Collecting package35");
  expect(folderOf((await locatePython(notingJob(), "cuda")).path)).toBe(RELEASED);
});

test("where the CPU's build is out of reach, the usual index serves, once, under the name that it always had", async () => {
  standIns({ "nvidia-smi": "echo 'No devices were found'; exit 6" });
  const calls = installers({ onInstall: `case "$*" in *index-url*) exit 2; esac` });
  expect([await ensurePython(notingJob()), await ensurePython(notingJob())].map(folderOf)).toEqual([
    RELEASED,
    RELEASED,
  ]);
  expect(calls().slice(1)).toEqual([
    expect.stringMatching(/^pip install --python \S+ --requirement \S+requirements.txt$/),
  ]);
  vi.stubEnv("GAINCHAIN_TORCH_BUILD", "cpu");
  await expect(ensurePython(notingJob())).rejects.toThrow(/-cpu\.log.*GAINCHAIN_TORCH_INDEX/s);
});

test.each([true, false])("an old driver's torch comes from PyTorch's index, once (uv: %s)", async (uv) => {
  standIns({ "nvidia-smi": nvidiaSmi(H100("535.183.01")) });
  const calls = installers({ uv });
  const python = await ensurePython(notingJob());
  expect([await ensurePython(notingJob()), await ensurePython(notingJob(), "cpu")]).toEqual([python, python]);
  expect(calls()).toEqual([
    expect.stringContaining("--no-deps --index-url https://download.pytorch.org/whl/cu126 torch>=2.11,<3"),
    expect.stringMatching(/install (--python \S+|--no-compile) --requirement/),
  ]);
});

test("an index out of reach names the ways out, and a run on the CPU doesn't need it", async () => {
  standIns({ "nvidia-smi": nvidiaSmi(H100("535.183.01")) });
  installers({ onInstall: `case "$*" in *index-url*) echo 'error: Failed to fetch' >&2; exit 2; esac` });
  await expect(ensurePython(notingJob())).rejects.toThrow(
    /Failed to fetch.*GAINCHAIN_TORCH_INDEX.*GAINCHAIN_PYTHON.*engine.device/s,
  );
  expect((await locatePython(notingJob())).ready).toBe(false);
  expect(folderOf(await ensurePython(notingJob(), "cpu"))).toBe(RELEASED);
});

test("a login node can name the build and a mirror, and another index's torch isn't taken for it", async () => {
  vi.stubEnv("GAINCHAIN_TORCH_BUILD", "cu126");
  vi.stubEnv("GAINCHAIN_TORCH_INDEX", "file:///mirror/");
  const calls = installers({ version: "2.16.0" });
  await expect(ensurePython(notingJob())).rejects.toThrow(/took torch 2.16.0, which isn't the cu126 build/);
  expect(calls()).toEqual([expect.stringContaining("--index-url file:///mirror/cu126 ")]);
  vi.stubEnv("GAINCHAIN_TORCH_BUILD", "12.6");
  await expect(ensurePython(notingJob())).rejects.toThrow(/GAINCHAIN_TORCH_BUILD is "12.6"/);
});

test("a GPU that no build can use is named before anything is installed, by a run, plan and doctor", async () => {
  standIns({ "nvidia-smi": nvidiaSmi(K80) });
  const calls = installers();
  const said = /no build of torch can use Tesla K80 \(driver 470.256.02\). It needs driver 525/;
  await expect(openEngine(engineSettings.parse({ device: "cuda" }), notingJob())).rejects.toThrow(said);
  expect(await expectedDevice(engineSettings.parse({}), notingJob())).toMatchObject({
    device: { kind: "cpu" },
    warnings: [expect.stringMatching(said)],
  });
  expect([(await resultOf(doctor())).problems, calls()]).toEqual([[expect.stringMatching(said)], []]);
});

test.each([
  [undefined, 16_384],
  ["1", 81_559],
  ["GPU-1a,0", 81_559],
  ["-1", undefined],
  ["", undefined],
])("with CUDA_VISIBLE_DEVICES=%s, plan takes a GPU of %s MiB", async (visible, mebibytes) => {
  standIns({ "nvidia-smi": nvidiaSmi(gpu("Tesla T4", "580.65.06", "7.5", 16_384), H100("580.65.06")) });
  vi.stubEnv("CUDA_VISIBLE_DEVICES", visible);
  const { device } = await expectedDevice(engineSettings.parse({}), notingJob());
  expect(device).toMatchObject(mebibytes ? { kind: "gpu", bytes: mebibytes * 2 ** 20 } : { kind: "cpu" });
});

test.each([
  [HANGS, /nvidia-smi made no progress for 2 seconds/],
  ["echo 'Failed to initialize NVML: Driver/library version mismatch'; exit 18", /version mismatch/],
  ["echo 'No devices were found'; exit 6", /has no GPU. Set engine.gpuMemory/],
])("plan says why it has no GPU when nvidia-smi does %s", async (body, said) => {
  vi.stubEnv("GAINCHAIN_TIMEOUT", "2");
  standIns({ "nvidia-smi": body });
  const { warnings } = await expectedDevice(engineSettings.parse({ device: "cuda" }), notingJob());
  expect(warnings).toEqual([expect.stringMatching(said)]);
});

test("an installer that hangs is ended by the time-out, or by a stop", async () => {
  vi.stubEnv("GAINCHAIN_TORCH_BUILD", "pypi");
  const calls = installers({ onInstall: HANGS });
  const job = notingJob();
  const stopped = ensurePython(job, "cpu");
  await vi.waitUntil(() => calls().length > 0, { timeout: 20_000 });
  job.stop();
  await expect(stopped).rejects.toThrow(StoppedError);
  vi.stubEnv("GAINCHAIN_TIMEOUT", "2");
  await expect(ensurePython(notingJob(), "cpu")).rejects.toThrow(/uv made no progress for 2 seconds.*GAINCHAIN_TIME/);
});

test.each([
  ["prints", "echo Downloading"],
  ["writes in silence", `head -c 5000 /dev/zero >>"$GAINCHAIN_CACHE/wheel"`],
])("an installer that %s may take longer than the time-out", async (_, work) => {
  vi.stubEnv("GAINCHAIN_TIMEOUT", "2");
  vi.stubEnv("GAINCHAIN_TORCH_BUILD", "pypi");
  installers({ onInstall: `for turn in $(seq 20); do ${work}; sleep 0.2; done` });
  await ensurePython(notingJob(), "cpu");
  expect((await locatePython(notingJob(), "cpu")).ready).toBe(true);
});
