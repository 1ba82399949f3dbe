// A phase that decides something: choose, blend, hand over, and then the gate.

import { uniqBy } from "es-toolkit";
import type { Selection } from "../core/plan.js";
import { NotFiniteError } from "../engines/contract.js";
import { validateState } from "../evaluate/validation.js";
import { type Refusal, refusalOf } from "../gain/selection.js";
import { gainWithUnit } from "../gain/stats/format.js";
import type { Decision, PhaseRecord } from "../store/run/records.js";
import { restartStepLog } from "../store/run/step-log.js";
import { readTrialLog, stateOfRecord, writeTrialLog } from "../store/run/training.js";
import { at } from "../support/lists.js";
import { counted, listed, settingsText } from "../support/words.js";
import { choose, type Winner, workOfTrial } from "./choose.js";
import type { Context } from "./context.js";
import { handOver, recordOf, type TrainingWork, train } from "./train.js";

function refusalText({ periods, rows, margin, ...change }: Refusal): string {
  const where = `${counted(rows, "validation row")} of ${listed(periods)}`;
  return `on the ${where} it was worse than its incoming state, a gain of ${gainWithUnit(change)}, and the margin is ${margin}`;
}

/** Restores the winner, which trains it unless it has been tried, and writes its checkpoint into the phase's folder. */
async function handOverWinner(
  work: TrainingWork,
  selection: Selection,
  winner: Winner,
  context: Context,
): Promise<PhaseRecord> {
  const trained = await train(
    { ...workOfTrial(work, selection, winner.trial), wasTried: winner.merit !== null },
    context,
  );
  await restartStepLog(work.folder, trained.steps);
  await trained.learner.blend(winner.blend);
  return handOver(trained, work, context);
}

export async function trainSelecting(work: TrainingWork, selection: Selection, context: Context): Promise<PhaseRecord> {
  const { label, training, parent, folder } = work;
  const [{ trials, by, margin }, { session, job }] = [selection, context];
  const periods = [...selection.earlier, training.period];
  const candidates = trials.flatMap((trial) => trial.candidates);
  const decides = candidates.length > 1 || margin !== null;
  const log = await readTrialLog(folder, training.id);

  const incoming = decides ? await validateState(parent, periods, by, context) : undefined;
  const winner =
    incoming && candidates.length > 1
      ? await choose(work, selection, { log, incoming }, context)
      : { ...at(candidates, 0), trial: 0, merit: null };
  const chosen = winner && Object.keys(winner.chosen).length > 0 ? winner.chosen : null;
  if (chosen) job.emit({ type: "info", message: `${label} takes ${settingsText(chosen)}` });

  async function judged(winner: Winner): Promise<PhaseRecord | string> {
    const record = await session.supervise(`training ${label}`, () =>
      handOverWinner({ ...work, isJudged: decides }, selection, winner, context),
    );
    if (!incoming || margin === null) return record;
    // The saved checkpoint is judged, since it is what the next phase would get.
    const ours = await validateState(stateOfRecord(work, record), periods, by, context);
    log.used.push(...ours.used);
    const refusal = refusalOf(ours, incoming, margin);
    return refusal ? refusalText(refusal) : record;
  }
  const outcome = winner
    ? await judged(winner).catch((error) => {
        if (!decides || !(error instanceof NotFiniteError)) throw error;
        // The first sentence, without the name before it or the advice after it.
        return `it diverged (${error.message.replace(`${label}, `, "").replace(/\.(\s.*)?$/s, "")})`;
      })
    : "every candidate diverged, or was far worse than its incoming state";

  await writeTrialLog(folder, { ...log, used: uniqBy([...(incoming?.used ?? []), ...log.used], ({ key }) => key) });
  const decision: Decision = { chosen, trial: winner?.trial ?? null, refusal: null };
  if (typeof outcome !== "string") return { ...outcome, decision };
  const refusal = `${label} was refused: ${outcome}. The state before it goes on.`;
  job.emit({ type: "warning", message: refusal });
  const nothing = { digest: null, sha256: {}, conversion: null, memory: parent.memory, shortfall: null };
  return { ...recordOf(training, nothing, training.rows, 0), decision: { ...decision, refusal } };
}
