// Retrieval from a run's prepared statements, for the method's states and for the controls alike.

import { isEqual } from "es-toolkit";
import { fileName, isCurrentAfter, outdatedBy } from "../core/manifest.js";
import type { Memory } from "../core/memory.js";
import type { ChainPlan } from "../core/plan.js";
import { withRetrieved } from "../core/retrieval/prompt.js";
import { Retriever } from "../core/retrieval/retriever.js";
import { promptOf, promptTokens, withPrompt } from "../core/rows.js";
import type { LoadedModel } from "../core/session.js";
import type { Statement } from "../core/statements.js";
import type { Case, PreparedTask } from "../core/task.js";
import { digest } from "../support/files/hash.js";
import { throwIfStopped } from "../support/job.js";
import type { ControlContext } from "./controls/control.js";

/** A run keeps one index, which grows with the chain, so that each period is indexed once. */
const indexes = new WeakMap<PreparedTask, { periods: string[]; retriever: Retriever }>();

/** Finish with it before asking for another, since that may add to it. */
export async function retrieverOf(periods: string[], { plan, task, job }: ControlContext): Promise<Retriever> {
  const last = indexes.get(task);
  const outdated = outdatedBy(plan.data, periods.at(-1));
  const isCurrent = isCurrentAfter(outdated);
  const canGrow =
    last &&
    isEqual(last.periods, periods.slice(0, last.periods.length)) &&
    isEqual(outdatedBy(plan.data, last.periods.at(-1)), outdated);
  const { periods: indexed, retriever } = canGrow ? last : { periods: [], retriever: new Retriever() };
  // An index that is stopped half-way must not be found again.
  indexes.delete(task);
  for (const period of periods.slice(indexed.length)) {
    for await (const statement of task.cases({ period, kind: "statements" })) {
      throwIfStopped(job);
      if (isCurrent(period, statement)) retriever.add(statement as Statement);
    }
  }
  indexes.set(task, { periods, retriever });
  return retriever;
}

/** Stands for the periods' statements in the key of stored answers. */
export function statementHashes(periods: string[], { data }: ChainPlan): (string | undefined)[] {
  const hashes = periods.map((period) => data.sha256[fileName(period, "statements")]);
  return [...hashes, ...outdatedBy(data, periods.at(-1)).map(digest)];
}

/** The case as a state with this memory is asked it. Only a chat has a question to search by. */
export async function retrievedFor(
  row: Case,
  { memory, replyTokens }: { memory: Memory; replyTokens: number },
  { tokenizer, context: contextTokens }: LoadedModel,
  context: ControlContext,
): Promise<Case> {
  if (!memory.retrieval || !("messages" in row)) return row;
  const retrieval = { ...memory.retrieval, retriever: await retrieverOf(memory.retrieval.periods, context) };
  const room = contextTokens - (await promptTokens(row, { tokenizer, memory })).length - replyTokens;
  return withPrompt(row, await withRetrieved(promptOf(row), retrieval, tokenizer, room));
}
