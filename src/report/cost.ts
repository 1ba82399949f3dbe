// What a chain cost, apart from what measuring it did.

import { group } from "d3-array";
import { meanBy, sum } from "es-toolkit";
import type { Step } from "../core/learner.js";
import type { RunTime } from "../store/run/records.js";
import type { Spent } from "../store/run/results.js";
import type { RunResults, Subject } from "./read.js";

export interface Cost extends Spent {
  /** Null without a price per hour. */
  money: number | null;
}

export interface CostLine extends Cost {
  phase: string;
  /**
   * `learning` has every candidate, its validation and the replies to anchors. `reflecting` is an endpoint's tokens,
   * whose price isn't known. `answering` is the chain's answers for the verdict.
   * `measuring` is every other evaluation, and training the reset control.
   */
  purpose: "learning" | "reflecting" | "answering" | "measuring";
}

function spentOn(steps: Step[]): Spent[] {
  return steps.map(({ tokens, seconds, processes = 1 }) => ({ tokens, deviceSeconds: seconds * processes }));
}

function spentElsewhere(steps: Step[]): Spent[] {
  return steps.flatMap(({ endpointTokens: tokens }) => (tokens ? { tokens, deviceSeconds: 0 } : []));
}

function entriesOf({ phases }: RunResults): Omit<CostLine, "money">[] {
  // A result that serves several purposes counts once: as answering if that is one of them, and else as the first.
  const byResult = group(
    phases.flatMap(({ costs }) => costs),
    ({ key }) => key,
  );
  const charged = new Set(
    [...byResult.values()].map((own) => own.find(({ purpose }) => purpose === "answering") ?? own[0]),
  );
  const counted = new Set<string>();
  return phases.flatMap(({ planned, record, trialSteps, log, resetTrialSteps, costs }) => {
    const [steps, resetSteps] = [trialSteps.flat(), resetTrialSteps.flat()];
    const used = [...steps.flatMap((step) => step.used ?? []), ...(log?.used ?? [])];
    const supporting = used.filter(({ key }) => !counted.has(key) && counted.add(key));
    const fresh = costs.filter((cost) => charged.has(cost) && !counted.has(cost.key));
    const parts: [CostLine["purpose"], Spent[]][] = [
      ["learning", [...spentOn(steps), ...supporting, ...(record?.finishing ? [record.finishing] : [])]],
      ["reflecting", spentElsewhere(steps)],
      ["answering", fresh.filter(({ purpose }) => purpose === "answering")],
      [
        "measuring",
        [
          ...spentOn(resetSteps),
          ...spentElsewhere(resetSteps),
          ...fresh.filter(({ purpose }) => purpose !== "answering"),
        ],
      ],
    ];
    return parts.flatMap(([purpose, spent]) => spent.map((own) => ({ ...own, phase: planned.name, purpose })));
  });
}

export function totalCost(parts: Spent[], pricePerHour: number | undefined, runs = 1): Cost {
  const deviceSeconds = sum(parts.map((part) => part.deviceSeconds)) / runs;
  return {
    tokens: Math.round(sum(parts.map((part) => part.tokens)) / runs),
    deviceSeconds,
    money: pricePerHour === undefined ? null : (pricePerHour * deviceSeconds) / 3600,
  };
}

/** Of one run: the mean, where seeds are pooled. */
export function costLines({ runs }: Subject, pricePerHour: number | undefined): CostLine[] {
  const groups = group(runs.flatMap(entriesOf), ({ phase, purpose }) => `${phase} ${purpose}`);
  return [...groups.values()].flatMap((own) =>
    own.slice(0, 1).map(({ phase, purpose }) => ({ phase, purpose, ...totalCost(own, pricePerHour, runs.length) })),
  );
}

/** Of one run: the mean, where seeds are pooled. Undefined until a command has ended, and for runs of earlier releases. */
export function runTimeOf({ runs }: Subject): RunTime | undefined {
  const times = runs.flatMap(({ time }) => time ?? []);
  if (times.length === 0) return undefined;
  return {
    wallSeconds: meanBy(times, ({ wallSeconds }) => wallSeconds),
    busySeconds: meanBy(times, ({ busySeconds }) => busySeconds),
  };
}
