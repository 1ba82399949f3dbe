// Stand-ins for the programs of a machine with GPUs, and faults to put into a real kernel.
import { chmodSync } from "node:fs";
import { join } from "node:path";
import { vi } from "vitest";
import { scratch, write } from "../helpers/files.js";

export function script(body, path = join(scratch(), "program")) {
  chmodSync(write(path, `#!/bin/sh\n${body}\n`), 0o755);
  return path;
}

/** Puts shell scripts first on the PATH, and returns their folder. */
export function standIns(commands) {
  const folder = scratch();
  for (const [name, body] of Object.entries(commands)) script(body, join(folder, name));
  vi.stubEnv("PATH", `${folder}:${process.env.PATH}`);
  return folder;
}

export const HANGS = "trap '' TERM; exec sleep 600";

export const gpu = (name, driver, capability, mebibytes = 81_559) => ({ name, driver, capability, mebibytes });

/** Answers --query-gpu with the fields that are asked for. Without a capability, it doesn't know that field. */
export function nvidiaSmi(...gpus) {
  vi.stubEnv("CUDA_VISIBLE_DEVICES", undefined);
  const lines = gpus.map(({ name, driver, capability, mebibytes }, index) => {
    const fields = { index, uuid: `GPU-${index}abc`, name, driver_version: driver, compute_cap: capability };
    const edits = Object.entries({ ...fields, "memory.total": mebibytes }).map(([key, own]) => `s|${key}|${own}|`);
    return `echo "$fields" | sed 's/,/, /g; ${edits.join("; ")}'`;
  });
  const refusal = `case $1 in *compute_cap*) echo 'Field "compute_cap" is not a valid field to query.'; exit 2; esac`;
  return [...(gpus[0].capability ? [] : [refusal]), 'fields=$(echo "$1" | cut -d= -f2)', ...lines].join("\n");
}

/** Runs Python code in each rank of the next kernels, once they have imported torch. */
export function inKernel(code) {
  vi.stubEnv("GAINCHAIN_TEST_IN_KERNEL", `import os, time, torch\nfrom gainchain_kernel.engine import Engine\n${code}`);
}

export function notingJob() {
  const [stopper, warnings] = [new AbortController(), []];
  const emit = (event) => event.type === "warning" && warnings.push(event.message);
  return { emit, signal: stopper.signal, stop: () => stopper.abort(), warnings };
}
