// What a part's JSON holds, and when it has passed.
import type { Measurement } from "../../bench/setting.js";
import type { EngineInfo } from "../../src/engines/contract.js";

/** A value that isn't finite is written as null, and fails. */
export type Check = { name: string; value: number | null; passed: boolean } & (
  | { atMost: number }
  | { atLeast: number }
);

/** What a part's process tells the runner, as it happens. */
export type Entry =
  | { check: Check }
  | { figure: [name: string, value: unknown] }
  | { measurement: Measurement }
  | { error: string }
  | { engine: EngineInfo };

export interface Result {
  part: string;
  /** `running` is left by a runner that was itself killed. */
  status: "waiting" | "running" | "passed" | "failed" | "timed out";
  passed: boolean;
  /** On the CPU and at small shapes, which says nothing of a GPU. */
  cpuRehearsal: boolean;
  seconds: number;
  limitSeconds: number;
  device: Omit<EngineInfo, "versions"> | null;
  versions: Record<string, string | null>;
  checks: Check[];
  figures: Record<string, unknown>;
  measurements: Measurement[];
  errors: string[];
  /** The end of what its process printed. */
  log: string;
}

export function enter(result: Result, entry: Entry): void {
  if ("check" in entry) result.checks.push(entry.check);
  else if ("figure" in entry) result.figures[entry.figure[0]] = entry.figure[1];
  else if ("measurement" in entry) result.measurements.push(entry.measurement);
  else if ("error" in entry) result.errors.push(entry.error);
  else {
    const { versions, ...device } = entry.engine;
    Object.assign(result, { device, versions: { ...result.versions, ...versions } });
  }
}

/** A part must show that it checked something, and on the device that was asked for. */
export function conclude(result: Result, timedOut: boolean): void {
  const expected = result.cpuRehearsal ? "cpu" : "cuda";
  const used = result.device?.device ?? "no device";
  if (timedOut) result.errors.push(`It was ended at its limit of ${result.limitSeconds} seconds.`);
  if (result.errors.length === 0 && used !== expected) result.errors.push(`It ran on ${used}, not on ${expected}.`);
  if (result.errors.length === 0 && result.checks.length === 0) result.errors.push("It checked nothing.");
  result.passed = result.errors.length === 0 && result.checks.every(({ passed }) => passed);
  result.status = timedOut ? "timed out" : result.passed ? "passed" : "failed";
}

export function checkLine(check: Check): string {
  const limit =
    "atMost" in check ? `at most ${check.atMost.toPrecision(2)}` : `at least ${check.atLeast.toPrecision(2)}`;
  return `${check.name}: ${check.value?.toPrecision(3) ?? "not finite"}, ${limit}`;
}

export function faultsOf({ checks, errors }: Result): string[] {
  return [
    ...checks.filter(({ passed }) => !passed).map(checkLine),
    ...errors.map((error) => error.split("\n")[0] ?? ""),
  ];
}
