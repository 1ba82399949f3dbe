// A tracker's client has an environment of its own, so that its dependencies can't change the kernel's.

import { existsSync } from "node:fs";
import { join } from "node:path";
import { writeDurably } from "../../support/files/durable.js";
import { digest } from "../../support/files/hash.js";
import { announceWait, withLock } from "../../support/files/lock.js";
import type { Job } from "../../support/job.js";
import { cacheFolder } from "../../support/places.js";
import { makeEnvironment } from "./install.js";
import { Installation } from "./installation.js";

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
