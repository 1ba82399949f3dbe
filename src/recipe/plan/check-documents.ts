// Some methods and controls work on statements, which only documents have.

import { intersection } from "es-toolkit";
import { controlsNeeding } from "../../evaluate/controls/registry.js";
import { documentsTask } from "../../tasks/documents/task.js";
import { taskKindOf } from "../../tasks/kinds.js";
import type { Draft } from "../read.js";
import type { MethodPhase } from "./phases.js";
import { sourceOf } from "./training.js";

export function checkNeedsDocuments({ recipe, problems }: Draft, phases: MethodPhase[]): void {
  const { name: kind, description } = taskKindOf(recipe);
  if (kind === documentsTask.name) return;
  const why = `which needs documents, but the recipe has ${description}. Give it documents, or filings with data.target: recall.`;
  for (const phase of phases.filter((phase) => sourceOf(phase) === "statements"))
    problems.add([...phase.path, "method"], `is ${phase.settings.method}, ${why}`);
  const { evaluate } = recipe;
  for (const name of intersection(controlsNeeding("documents", evaluate), evaluate.controls))
    problems.add(["evaluate", "controls"], `has ${name}, ${why}`);
  if (evaluate.retrieval) problems.add(["evaluate", "retrieval"], `is for the retrieval control, ${why}`);
}
