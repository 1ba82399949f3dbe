// ./run [PART…] [--out DIR] [--work DIR] [--limit SECONDS] [--cpu-rehearsal]
import { renameSync, writeFileSync } from "node:fs";
import { mkdir, mkdtemp } from "node:fs/promises";
import { join, resolve } from "node:path";
import { gpuVerdicts, gpuVerdictsText } from "../../bench/gpu-targets.js";
import { remove } from "../../src/support/files/durable.js";
import { jsonText } from "../../src/support/json.js";
import { readOptions } from "./options.js";
import type { Workplace } from "./part.js";
import { faultsOf, type Result } from "./result.js";
import { supervise } from "./supervise.js";
import { versionsOf } from "./versions.js";

const { parts, cpuRehearsal, out, work, limit } = readOptions();
// Always named, or gainchain would try to install an environment of its own.
const chosen = process.env.GAINCHAIN_PYTHON || "python3";
const python = chosen.includes("/") ? resolve(chosen) : chosen;
const env = {
  ...process.env,
  ...(cpuRehearsal && { CUDA_VISIBLE_DEVICES: "" }),
  GAINCHAIN_PYTHON: python,
  GAINCHAIN_CACHE: join(work, "cache"),
  HF_HUB_OFFLINE: "1",
};
const stop = new AbortController();
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => stop.abort());
// The JSON must outlive a closed pipe or terminal.
for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});

const models = join(work, "models");
for (const folder of [out, models]) await mkdir(folder, { recursive: true });
const versions = await versionsOf(python);
const results = parts.map(
  (part): Result => ({
    ...{ part, status: "waiting", passed: false, cpuRehearsal, seconds: 0, limitSeconds: limit, device: null },
    ...{ versions, checks: [], figures: {}, measurements: [], errors: [], log: "" },
  }),
);

/** Whole at every moment, since the runner too may be killed. */
function write(name: string, value: unknown): void {
  const file = join(out, `${name}.json`);
  writeFileSync(`${file}.partial`, jsonText(value));
  renameSync(`${file}.partial`, file);
}

const measurements = () => results.flatMap((result) => result.measurements);
const targets = () => gpuVerdicts(measurements(), !cpuRehearsal);

function save(result: Result): void {
  write(result.part, result);
  const brief = results.map((result) => ({
    part: result.part,
    status: result.status,
    seconds: result.seconds,
    faults: faultsOf(result),
  }));
  write("summary", { passed: results.every(({ passed }) => passed), cpuRehearsal, parts: brief, targets: targets() });
}

// At once, so that no earlier run's pass stands for a part that this one never reaches.
for (const result of results) save(result);
for (const result of results) {
  if (stop.signal.aborted) break;
  console.error(result.part);
  const scratch = await mkdtemp(join(work, `${result.part}-`));
  const device = results.find((earlier) => earlier.measurements.length > 0)?.device;
  const earlier = { measurements: measurements(), engine: device ? { ...device, versions: {} } : undefined };
  const place: Workplace = { device: cpuRehearsal ? "cpu" : "cuda", python, scratch, models, earlier };
  await supervise(result, place, { env, save: () => save(result), stop: stop.signal });
  await remove(scratch).catch((error) => console.error(`${scratch} is left behind: ${error.message}`));
}

for (const result of results) {
  const passed = result.checks.filter((check) => check.passed).length;
  console.log(
    `${result.part}: ${result.status}, ${passed} of ${result.checks.length} checks, ${Math.round(result.seconds)} s`,
  );
  for (const fault of faultsOf(result)) console.log(`  ${fault}`);
}
if (targets().length > 0) console.log(`\n${gpuVerdictsText(targets())}\n`);
console.log(
  `${cpuRehearsal ? "This was a rehearsal on the CPU, and says nothing of a GPU. " : ""}The JSON is in ${out}`,
);
process.exit(results.every(({ passed }) => passed) ? 0 : 1);
