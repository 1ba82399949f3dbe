// Where a run or a learner keeps the checkpoints that it stands on. store/kept-models.ts writes them.
import { dirname, join } from "node:path";

export function keptFolder(root: string, digest = ""): string {
  return join(root, ".gainchain", "models", digest);
}

/** The folders above `path`, nearest first. */
export function ancestorsOf(path: string): string[] {
  const parent = dirname(path);
  return parent === path ? [] : [parent, ...ancestorsOf(parent)];
}
