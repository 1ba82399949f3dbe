// The loop over phases. Every part first looks for its own result, so this also resumes.

import { stateOfModel } from "../core/state.js";
import { Evaluator } from "../evaluate/evaluator.js";
import { evaluatePhase, evaluateStateless } from "../evaluate/phase.js";
import type { LiveReport } from "../report/live.js";
import { asKept, keepModelsOf } from "../store/ownership/kept-models.js";
import { checkDisk, prune } from "../store/run/disk.js";
import { throwIfStopped } from "../support/job.js";
import type { Context } from "./context.js";
import { learnPhase } from "./learn-phase.js";
import { WholeCheckpoints } from "./whole-checkpoints.js";

async function runPhases(wholes: WholeCheckpoints, report: LiveReport, context: Context): Promise<void> {
  const { folder, plan, recipe, job } = context;
  // Another run may replace or prune its checkpoint while this one goes on.
  const base = stateOfModel(asKept(folder.root, plan.model), "the base model", job);
  const stateless = stateOfModel(asKept(folder.root, plan.baseline), "the stateless model", job);
  const evaluator = new Evaluator(context);
  await evaluateStateless(stateless, evaluator);

  let previous = base;
  for (const [position, phase] of plan.phases.entries()) {
    throwIfStopped(job);
    const learned = await learnPhase(phase, { parent: previous, base, wholes }, context);
    const isNew = await evaluatePhase({ phase, stateless, previous, ...learned }, evaluator);
    await prune(
      folder,
      plan.phases.slice(0, position + 1),
      recipe.checkpoints.keep,
      (files) => wholes.forget(files),
      job,
    );

    await report.add(phase, { isNew, endsRun: phase === plan.phases.at(-1) && !wholes.isWriting });
    previous = learned.state;
  }
  await wholes.finish();
}

export async function runChain(context: Context, report: LiveReport): Promise<void> {
  await keepModelsOf(context.folder.root, context.plan, context.job);
  const wholes = new WholeCheckpoints(context, await checkDisk(context.folder, context.plan, context.recipe));
  return runPhases(wholes, report, context).finally(() => wholes.close());
}
