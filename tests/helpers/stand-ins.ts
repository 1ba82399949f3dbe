import { chmodSync } from "node:fs";
import { join } from "node:path";
import { vi } from "vitest";
import { scratch, write } from "./files.js";

/** Shell scripts that come first on the PATH for the rest of the test. */
export function standIns(commands) {
  const folder = scratch();
  for (const [name, body] of Object.entries(commands))
    chmodSync(write(join(folder, name), `#!/bin/sh\n${body}\n`), 0o755);
  vi.stubEnv("PATH", `${folder}:${process.env.PATH}`);
}
