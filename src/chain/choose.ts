// `choose`: trains each of a phase's candidates from the same incoming state, and finds the best.

import type { Selection, Trial } from "../core/plan.js";
import { NotFiniteError } from "../engines/contract.js";
import { learnerPredictor, validate } from "../evaluate/validation.js";
import { bestOf, type Field, isHopeless, meritOf, overallMerit, type Validated } from "../gain/selection.js";
import { removeStates, type TrialLog, type TrialResult, writeTrialLog } from "../store/run/training.js";
import { at } from "../support/lists.js";
import { settingsText } from "../support/words.js";
import type { Context } from "./context.js";
import { checksOf } from "./stopping.js";
import { type TrainingWork, train } from "./train.js";

export interface Winner {
  /** Its place among the trials. */
  trial: number;
  chosen: Record<string, unknown>;
  blend: number;
  merit: number | null;
}

/** With one trial, observers and messages are the phase's own. */
export function workOfTrial(work: TrainingWork, { trials }: Selection, place: number): TrainingWork {
  const { training } = at(trials, place);
  if (trials.length === 1) return { ...work, training, observersOf: () => work.observersOf(work.training) };
  const label = `${work.label} (candidate ${place + 1} of ${trials.length})`;
  return { ...work, label, training, folder: work.folder.trial(place, trials.length) };
}

function leaderOf({ trials }: Selection, results: TrialResult[]): Winner | undefined {
  return bestOf(
    results.flatMap(({ merits }, trial) =>
      at(trials, trial).candidates.map((own, place) => ({ ...own, trial, merit: merits[place] ?? null })),
    ),
  );
}

async function tryOne(
  work: TrainingWork,
  { candidates }: Trial,
  { periods, field, used }: { periods: string[]; field: Field; used: TrialLog["used"] },
  context: Context,
): Promise<TrialResult> {
  const planned = work.training.identity.schedule.steps;
  const isDropped: TrainingWork["isDropped"] = (steps) => isHopeless(checksOf(steps), planned, field);
  const { learner, steps, rewind } = await train({ ...work, isDropped, isJudged: true }, context);
  if (isDropped(steps)) return { outcome: "dropped", step: null, merits: [] };
  const [step, merits] = [learner.snapshot.steps.length, [] as number[]];
  for (const [place, { blend }] of candidates.entries()) {
    if (place > 0 && !(await rewind())) throw new Error(`The state that ${work.label} has just saved is gone.`);
    await learner.blend(blend);
    const moment = `at step ${step}${blend < 1 ? ` with blend ${blend}` : ""}`;
    const validated = await validate(learnerPredictor(work, moment, learner, context), periods, field.by, context);
    merits.push(overallMerit(validated, field.by));
    used.push(...validated.used);
  }
  return { outcome: steps.length < planned ? "stopped early" : "finished", step, merits };
}

/** Goes on from the trials that `log` has. Undefined if every one diverged or was far worse than `incoming`. */
export async function choose(
  work: TrainingWork,
  selection: Selection,
  { log, incoming }: { log: TrialLog; incoming: Validated },
  context: Context,
): Promise<Winner | undefined> {
  const [{ trials, by, earlier }, { session, job }] = [selection, context];
  const periods = [...earlier, work.training.period];
  for (const [place, trial] of trials.entries()) {
    const own = workOfTrial(work, selection, place);
    if (place >= log.trials.length) {
      const lead = (leaderOf(selection, log.trials)?.merit ?? -Infinity) - overallMerit(incoming, by);
      const among = { periods, field: { by, incoming: meritOf(incoming.current, by), lead }, used: log.used };
      job.emit({
        type: "info",
        message: `Trying ${trial.candidates.map(({ chosen }) => settingsText(chosen)).join(", then ")}`,
      });
      const result = await session
        .supervise(`training ${own.label}`, () => tryOne(own, trial, among, context))
        .catch((error): TrialResult => {
          if (!(error instanceof NotFiniteError)) throw error;
          return { outcome: "diverged", step: null, merits: [] };
        });
      if (result.step === null)
        job.emit({
          type: "info",
          message: `${own.label} ${result.outcome === "dropped" ? "was dropped" : "diverged"}`,
        });
      log.trials.push(result);
      await writeTrialLog(work.folder, log);
    }
    const leader = leaderOf(selection, log.trials)?.trial;
    for (const loser of log.trials.keys())
      if (loser !== leader) await removeStates(work.folder.trial(loser, trials.length));
  }
  return leaderOf(selection, log.trials);
}
