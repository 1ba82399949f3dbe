// Which of PyTorch's builds suits this machine's GPUs and their driver.
import { InputError } from "../../support/errors.js";
import { shown } from "../../support/words.js";
import { type Gpu, visibleAmong } from "../hardware/gpus.js";

export const PYPI = "pypi";
/** The build without CUDA's libraries. */
export const CPU = "cpu";

/**
 * In order of preference. PyPI's is for CUDA 13. The drivers are from NVIDIA's table of minor version compatibility, and
 * the compute capabilities from PyTorch's support matrix.
 */
const BUILDS = [
  { name: PYPI, driver: 580, from: 7.5, below: Infinity },
  { name: "cu126", driver: 525, from: 5, below: 10 },
  { name: "cu128", driver: 570, from: 10, below: Infinity },
];

const BUILD_NAMES = BUILDS.map(({ name }) => name);

export const GPU_NEEDS = "It needs driver 525 or newer and compute capability 5.0 or higher.";

function buildsFor({ driver, capability = 9 }: Gpu): string[] {
  const fitting = BUILDS.filter(
    (build) => Number.parseInt(driver, 10) >= build.driver && capability >= build.from && capability < build.below,
  );
  return fitting.map(({ name }) => name);
}

export function hasBuild(gpu: Gpu): boolean {
  return buildsFor(gpu).length > 0;
}

/** The builds that serve the most GPUs. Where none serves any, they are all equally good for the CPU. */
export function suitableBuilds(present: Gpu[]): string[] {
  const gpus = visibleAmong(present);
  const served = BUILD_NAMES.map((name) => gpus.filter((gpu) => buildsFor(gpu).includes(name)).length);
  return BUILD_NAMES.filter((_, position) => served[position] === Math.max(...served));
}

/** For a machine that prepares for another, as a cluster's login node does. */
export function chosenBuild(): string | undefined {
  const name = process.env.GAINCHAIN_TORCH_BUILD || undefined;
  if (!name || /^(pypi|cpu|cu\d+)$/.test(name)) return name;
  throw new InputError(`GAINCHAIN_TORCH_BUILD is ${shown(name)}, but it must be pypi, cpu or a name such as cu126.`);
}

export function indexOf(build: string): string {
  return `${(process.env.GAINCHAIN_TORCH_INDEX || "https://download.pytorch.org/whl").replace(/\/$/, "")}/${build}`;
}
