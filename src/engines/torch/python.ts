// Finds the kernel's interpreter, and has its environment built on first use.
import { existsSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { writeDurably } from "../../support/files/durable.js";
import { digest } from "../../support/files/hash.js";
import { announceWait, withLock } from "../../support/files/lock.js";
import type { Job } from "../../support/job.js";
import { at } from "../../support/lists.js";
import { cacheFolder } from "../../support/places.js";
import { describeGpu, surveyGpus, visibleAmong } from "../hardware/gpus.js";
import type { EngineSettings } from "../settings.js";
import { CPU, chosenBuild, GPU_NEEDS, hasBuild, PYPI, suitableBuilds } from "./builds.js";
import {
  addExtra,
  buildEnvironment,
  EXTRAS,
  type Extra,
  Installation,
  makeEnvironment,
  NoBuildError,
  requirementsFile,
} from "./install.js";

export { kernelFolder } from "./install.js";

type DeviceSetting = EngineSettings["device"];

export interface Python {
  path: string;
  /** The environment that gainchain manages, or null when GAINCHAIN_PYTHON chose the interpreter. */
  managed: { folder: string; build: string } | null;
  ready: boolean;
}

function managedPython(build: string): Python {
  const name = `python-${digest(readFileSync(requirementsFile, "utf8")).slice(0, 12)}`;
  const folder = cacheFolder(build === PYPI ? name : `${name}-${build}`);
  const path = join(folder, "bin", "python");
  return { path, managed: { folder, build }, ready: existsSync(join(folder, "ready")) && existsSync(path) };
}

/** The preferred build comes first. A GPU whose driver is at fault today may work tomorrow, so it gets a CUDA build. */
async function buildsFor(job: Job, device: DeviceSetting): Promise<string[]> {
  const { gpus, fault } = device === "cpu" ? { gpus: [], fault: undefined } : await surveyGpus(job);
  const builds = suitableBuilds(gpus);
  // Elsewhere than on Linux, PyPI's build has no CUDA in it.
  if (device === "cuda" || process.platform !== "linux" || gpus.some(hasBuild)) return builds;
  return fault ? [...builds, CPU] : [CPU, ...builds];
}

/** Of the builds that would do, one that is installed already comes first. */
export async function locatePython(job: Job, device: DeviceSetting = "auto"): Promise<Python> {
  const userPython = process.env.GAINCHAIN_PYTHON;
  if (userPython)
    return { path: userPython.includes("/") ? resolve(userPython) : userPython, managed: null, ready: true };
  const chosen = chosenBuild();
  const candidates = (chosen ? [chosen] : await buildsFor(job, device)).map(managedPython);
  return candidates.find(({ ready }) => ready) ?? at(candidates, 0);
}

/** Why no build of torch can use this machine's GPUs. Undefined if one can, or if the user chose the build. */
export async function whyNoBuild(job: Job): Promise<string | undefined> {
  if (process.env.GAINCHAIN_PYTHON || chosenBuild()) return undefined;
  const gpus = visibleAmong((await surveyGpus(job)).gpus);
  return gpus[0] && !gpus.some(hasBuild)
    ? `no build of torch can use ${describeGpu(gpus[0])}. ${GPU_NEEDS}`
    : undefined;
}

async function ensureBuilt({ path, managed, ready }: Python, job: Job): Promise<string> {
  if (managed && !ready) {
    await withLock(`${managed.folder}.lock`, job, announceWait(job, "setting up Python"), async () => {
      if (!managedPython(managed.build).ready) await buildEnvironment(job, managed.folder, path, managed.build);
    });
  }
  return path;
}

export async function ensurePython(job: Job, device: DeviceSetting = "auto"): Promise<string> {
  const python = await locatePython(job, device);
  return ensureBuilt(python, job).catch((error) => {
    if (!(error instanceof NoBuildError) || python.managed?.build !== CPU || chosenBuild()) throw error;
    const message =
      "The cpu build can't be had from PyTorch's index, so torch comes from your usual one. It is larger, and computes the same.";
    job.emit({ type: "info", message });
    return ensureBuilt(managedPython(PYPI), job);
  });
}

/** An interpreter that the user chose is never changed. The kernel reports it if that interpreter lacks the package. */
export async function ensureExtra(name: Extra, { path, managed }: Python, job: Job): Promise<void> {
  if (!managed) return;
  const mark = join(managed.folder, `ready-${digest(EXTRAS[name].requirement).slice(0, 12)}`);
  if (existsSync(mark)) return;
  await withLock(`${managed.folder}.lock`, job, announceWait(job, "setting up Python"), async () => {
    if (existsSync(mark)) return;
    await addExtra(job, managed.folder, path, name);
    await writeDurably(mark, "");
  });
}

/** A tracker's client has a separate environment, so that its dependencies can't change the kernel's. */
export async function pythonWith(name: string, requirements: string[], job: Job): Promise<string> {
  if (process.env.GAINCHAIN_PYTHON) return process.env.GAINCHAIN_PYTHON;
  const folder = cacheFolder(`${name}-${digest(requirements).slice(0, 12)}`);
  const ready = join(folder, "ready");
  await withLock(`${folder}.lock`, job, announceWait(job, `installing ${name}`), async () => {
    if (existsSync(ready)) return;
    job.emit({ type: "info", message: `Installing ${name} in ${folder} (once)` });
    const otherWay = `set GAINCHAIN_PYTHON to an interpreter that has ${name} too`;
    const installation = new Installation(job, folder, `Installing ${name}`, otherWay);
    await installation.run([...(await makeEnvironment(installation, folder, job)), ...requirements]);
    await writeDurably(ready, "");
  });
  return join(folder, "bin", "python");
}
