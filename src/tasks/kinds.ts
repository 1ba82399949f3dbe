// The one place that asks which kind of task a recipe has.

import { filingsTask } from "./filings/task.js";
import type { TaskKind, TaskSettings } from "./kind.js";
import { stagesTask } from "./stages/task.js";

const KINDS = { filings: filingsTask, stages: stagesTask };

export function taskKindOf({ stages }: Pick<TaskSettings, "stages">): TaskKind {
  return stages ? KINDS.stages : KINDS.filings;
}

export function taskKindNamed(name: TaskKind["name"]): TaskKind {
  return KINDS[name];
}
