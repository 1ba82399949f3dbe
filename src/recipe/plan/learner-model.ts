import type { Memory } from "../../core/memory.js";
import type { PlannedModel } from "../../core/plan.js";
import { locateModel } from "../../hub/models.js";
import type { LearnerFolder } from "../../store/learners/folder.js";
import { asKept } from "../../store/ownership/kept-models.js";
import type { Job } from "../../support/job.js";

/** A served learner as it now is. Feedback that it gets later doesn't change this model. */
export async function modelOfLearner(
  folder: LearnerFolder,
  job: Job,
): Promise<PlannedModel & Required<Pick<PlannedModel, "learner">>> {
  const { model: began } = await folder.readRecord();
  const { t, snapshot, checkpoint } = await folder.freeze<{ memory: Memory }>(job);
  const memory = snapshot && Object.keys(snapshot.memory).length > 0 && { memory: snapshot.memory };
  const learned = { ...memory, learner: { folder: folder.root, t } };
  if (!checkpoint) return { ...asKept(folder.root, began), ...learned };
  const { folder: _, ...found } = await locateModel(checkpoint, job, { quantization: began.quantization });
  return { ...found, ttt: began.ttt, ...learned };
}
