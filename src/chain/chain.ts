// The loop over phases. Every part first looks for its stored result, so this also resumes.

import { stateOfModel } from "../core/state.js";
import { Evaluator } from "../evaluate/evaluator.js";
import type { LiveReport } from "../report/live.js";
import { asKept, keepModelsOf } from "../store/ownership/kept-models.js";
import { checkDisk, prune } from "../store/run/disk.js";
import { unlearnedPeriods } from "../store/run/records.js";
import { throwIfStopped, withPosition } from "../support/job.js";
import type { Acceptances } from "./acceptances.js";
import type { Context } from "./context.js";
import { learnPhase } from "./learn-phase.js";
import { WholeCheckpoints } from "./whole-checkpoints.js";

async function runPhases(
  wholes: WholeCheckpoints,
  report: LiveReport,
  acceptances: Acceptances,
  context: Context,
): Promise<void> {
  const { folder, plan, recipe, task, job } = context;
  // The run reads its own links to these, since another run may replace or prune the originals meanwhile.
  const base = stateOfModel(asKept(folder.root, plan.model), "the base model", job);
  const stateless = stateOfModel(asKept(folder.root, plan.baseline), "the stateless model", job);
  const evaluator = new Evaluator(task);
  await evaluator.evaluateStateless(stateless, context);

  let previous = base;
  for (const [position, phase] of plan.phases.entries()) {
    throwIfStopped(job);
    const phaseContext = { ...context, job: withPosition(job, () => ({ phase: phase.name })) };
    const unlearned = unlearnedPeriods(acceptances.chain);
    const { record, ...learned } = await learnPhase(phase, { parent: previous, base, wholes, unlearned }, phaseContext);
    const isNew = await evaluator.evaluatePhase({ ...learned, stateless, previous }, phaseContext);
    if (record) await acceptances.add({ planned: phase, record }, wholes);
    const finished = plan.phases.slice(0, position + 1);
    await prune(folder, finished, recipe.checkpoints.keep, (files) => wholes.forget(files), job);
    const isLast = phase === plan.phases.at(-1);
    await report.add(phase, { isNew, endsRun: isLast && !wholes.isWriting });
    // The last one's command waits until the engine has freed the device, and the report is complete.
    if (!isLast) await acceptances.announce();
    previous = learned.trained;
  }
  await wholes.finish();
}

export async function runChain(context: Context, report: LiveReport, acceptances: Acceptances): Promise<void> {
  await keepModelsOf(context.folder.root, context.plan, context.job);
  const wholes = new WholeCheckpoints(context, await checkDisk(context.folder, context.plan, context.recipe));
  return runPhases(wholes, report, acceptances, context).finally(() => wholes.close());
}
