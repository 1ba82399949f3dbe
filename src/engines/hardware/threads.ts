// How many threads an engine computes with, and how they wait for each other.
import { usableCpus } from "../../support/process/cpus.js";

/**
 * Tens of microseconds, about what it costs to wake a thread. GNU OpenMP's default of 300,000 spins holds a core for
 * milliseconds, while the thread that is waited for may have none to run on.
 */
const SPIN_COUNT = "1000";

/** Threads per process. The count affects rounding, so it never follows the machine's load. */
export function threadCount(processes = 1): number {
  const asked = Number.parseInt(process.env.OMP_NUM_THREADS ?? "", 10);
  return asked > 0 ? asked : Math.max(1, Math.floor(usableCpus() / processes));
}

/** OpenMP reads these once, as it loads. */
export function openMpVariables(processes = 1): Record<string, string> {
  const hasUserPolicy = process.env.OMP_WAIT_POLICY || process.env.GOMP_SPINCOUNT;
  return {
    OMP_NUM_THREADS: String(threadCount(processes)),
    ...(!hasUserPolicy && { OMP_WAIT_POLICY: "PASSIVE", GOMP_SPINCOUNT: SPIN_COUNT }),
  };
}
