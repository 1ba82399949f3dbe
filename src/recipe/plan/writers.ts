// Pins the local models that phases name as their writers, and gives a writer's part of a phase's identity.

import { plannedWriter, writerIdentity } from "../../core/generate/writer.js";
import { fileName, type Manifest, scoringOf } from "../../core/manifest.js";
import type { PlannedModel, PlannedWriter } from "../../core/plan.js";
import { localWriterOf, writerOf } from "../../learn/registry.js";
import { digest } from "../../support/files/hash.js";
import type { Job } from "../../support/job.js";
import type { TaskRequest } from "../../tasks/kind.js";
import type { Draft } from "../read.js";
import { inspectModel } from "./inspect-model.js";
import type { Phase } from "./phases.js";

/** A writer that can't be used is a problem, and its phase gets none. */
export async function withWriters(
  phases: Phase[],
  { recipe, problems }: Draft,
  pinned: PlannedModel[],
  job: Job,
): Promise<Phase[]> {
  // The recipe's chat template is for the chain's model.
  const loading = {
    ...recipe,
    prompt: { ...recipe.prompt, template: undefined },
    data: { ...recipe.data, textBos: false },
  };
  const models = new Map<string, PlannedModel | undefined>();
  const planned: Phase[] = [];
  for (const phase of phases) {
    const settings = writerOf(phase.settings);
    const source = localWriterOf(phase.settings);
    if (source && !models.has(source)) {
      const inspect = () => inspectModel(source, loading, pinned, job);
      models.set(source, (await problems.catching([...phase.path, "writer"], inspect))?.planned);
    }
    const local = source ? models.get(source) : undefined;
    planned.push(settings && (settings.url || local) ? { ...phase, writer: plannedWriter(settings, local) } : phase);
  }
  return planned;
}

/** The first phase with a writer lends it to the task. A recipe that will be refused spends none of its tokens. */
export function writerForTask(phases: Phase[], { writing, problems }: Draft): TaskRequest["write"] {
  const writer = phases.find((phase) => phase.writer)?.writer;
  return writer && (async (assignment) => (problems.any ? undefined : writing?.(writer, assignment)));
}

/** Held-out questions that a writer wrote are part of it, since study questions that resemble them are dropped. */
export function writerHash(writer: PlannedWriter, periods: string[], data: Manifest, seed: number): string {
  const tests = periods
    .filter((period) => scoringOf(data, period).questions === "writer")
    .flatMap((period) => [fileName(period, "eval"), fileName(period, "validation")])
    .map((file) => data.files[file]?.content);
  return digest([writerIdentity(writer), writer.questions, writer.rewrites, seed, tests]);
}
