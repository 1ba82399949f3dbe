// The progress line of a training.

import { sum } from "es-toolkit";
import type { Step } from "../core/learner.js";
import { type Job, meter } from "../support/job.js";
import { at } from "../support/lists.js";

function detailOf({ step, loss, reward, teacherReward }: Partial<Step>, steps: number): string {
  const values = [
    loss != null && `loss ${loss.toFixed(3)}`,
    reward !== undefined && `reward ${reward.toFixed(2)}`,
    teacherReward !== undefined && `teacher ${teacherReward.toFixed(2)}`,
  ];
  return [`step ${step}/${steps}`, ...values.filter(Boolean)].join(", ");
}

/** `tokens` has each step's, or undefined where they aren't known beforehand. `taken` steps were done before. */
export function trainingMeter(label: string, tokens: (number | undefined)[], taken: number, job: Job) {
  const inTokens = !tokens.includes(undefined);
  const sizes = tokens.map((size) => size ?? 1);
  let seen = sum(sizes.slice(0, taken));
  let detail = detailOf({ step: taken }, sizes.length);
  const report = meter(job, `Training ${label}`, inTokens ? "tokens" : "steps", sum(sizes), seen);
  return {
    during: (read: number): void => report(seen + (inTokens ? read : 0), detail),
    after(step: Step): void {
      seen += at(sizes, step.step - 1);
      detail = detailOf(step, sizes.length);
      report(seen, detail);
    },
  };
}
