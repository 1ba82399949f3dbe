// The digest of a WebArena-Infinity app, whose server, pages and data decide an episode as much as its verifier does.

import { join } from "node:path";
import { glob } from "tinyglobby";
import { digest, hashFiles } from "../../support/files/hash.js";
import type { Job } from "../../support/job.js";
import { digestOfCode } from "../../support/user-code/module.js";

/** That project's own evaluation writes into `results`, and a suite's tasks are in their cases. */
const IGNORED = ["results/**", "**/node_modules/**", "*-tasks.json"];

/** Empty for an app that is as an earlier release's run had it, so that its episodes keep their identity. */
export async function appCodeOf(
  { checkout, app }: { checkout: string; app: string },
  job: Job,
): Promise<{ code?: string }> {
  const folder = join(checkout, "apps", app);
  const files = await glob("**/*.{py,js,mjs,html,css,json}", { cwd: folder, ignore: IGNORED });
  const source = digest(await hashFiles(folder, job, files));
  const imports = files.map((file) => join(folder, file));
  const code = await digestOfCode({ folder, source, former: app, entries: [], imports, resources: [] }, job);
  return code === app ? {} : { code };
}
