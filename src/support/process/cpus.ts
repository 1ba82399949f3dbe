// How many threads this process can keep busy, which on a shared machine is fewer than the machine's cores.
import { readFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { range, uniq } from "es-toolkit";
import { ancestorsOf } from "../places.js";

/** Empty where the system has no such file. */
export function systemFile(...path: string[]): string {
  try {
    return readFileSync(join(...path), "utf8").trim();
  } catch {
    return "";
  }
}

/** The cores that the affinity mask allows. Two hardware threads of one core share its arithmetic, and count once. */
function allowedCores(root: string): number {
  const list = systemFile(root, "proc/self/status").match(/^Cpus_allowed_list:\s*(\S+)/m)?.[1];
  const cpus = (list?.split(",") ?? []).flatMap((span) => {
    const [first = 0, last = first] = span.split("-").map(Number);
    return range(first, last + 1);
  });
  const cores = cpus.map((cpu) => systemFile(root, `sys/devices/system/cpu/cpu${cpu}/topology/thread_siblings_list`));
  return uniq(cores.filter(Boolean)).length || availableParallelism();
}

/** The CPU quotas of this process's cgroups and their ancestors. In a container only the topmost may be mounted. */
function quotas(root: string): number[] {
  const groups = [...systemFile(root, "proc/self/cgroup").matchAll(/^\d+:([^:\n]*):(\/.*)/gm)];
  return groups.flatMap(([, controllers = "", path = "/"]) => {
    if (controllers !== "" && !controllers.split(",").includes("cpu")) return [];
    return [path, ...ancestorsOf(path)].map((group) => {
      const [quota, period] =
        controllers === ""
          ? systemFile(root, "sys/fs/cgroup", group, "cpu.max").split(" ")
          : ["quota", "period"].map((name) => systemFile(root, "sys/fs/cgroup/cpu", group, `cpu.cfs_${name}_us`));
      return Math.ceil(Number(quota) / Number(period));
    });
  });
}

/** `root` is where /proc and /sys are found. */
export function usableCpus(root = "/"): number {
  // Not every cluster confines a job to the CPUs that it was given.
  const allotted = Number(process.env.SLURM_CPUS_PER_TASK || process.env.SLURM_CPUS_ON_NODE);
  // No limit is written as "max", as -1 or not at all.
  return Math.min(allowedCores(root), ...[allotted, ...quotas(root)].filter((limit) => limit > 0));
}
