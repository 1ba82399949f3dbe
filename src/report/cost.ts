// What a chain cost, apart from what measuring it did.

import { group } from "d3-array";
import { meanBy, partition, sum } from "es-toolkit";
import type { Step } from "../core/learner.js";
import type { RunTime } from "../store/run/records.js";
import type { Spent } from "../store/run/results.js";
import { count, duration } from "../support/words.js";
import type { Experiment, RunResults } from "./read.js";

export interface Cost extends Spent {
  /** Null without a price per hour. */
  money: number | null;
}

export interface CostLine extends Cost {
  phase: string;
  /**
   * `learning` has every candidate, its validation, the replies to anchors and a local writer's study material.
   * `reflecting` is an endpoint's tokens, whose price isn't known. `answering` is the chain's answers for the verdict.
   * `measuring` is every other evaluation, and training the reset control.
   */
  purpose: "learning" | "reflecting" | "answering" | "measuring";
}

function spentOn(steps: Step[]): Spent[] {
  return steps.map(({ tokens, seconds, processes = 1 }) => ({ tokens, deviceSeconds: seconds * processes }));
}

function spentAtEndpoint(steps: Step[]): Spent[] {
  return steps.flatMap(({ endpointTokens: tokens }) => (tokens ? { tokens, deviceSeconds: 0 } : []));
}

function entriesOf({ phases }: RunResults): Omit<CostLine, "money">[] {
  // A result that serves several purposes counts once: as answering if that is one of them, and else as the first.
  const allCosts = phases.flatMap(({ costs }) => costs);
  const byResult = group(allCosts, ({ key }) => key);
  const charged = new Set(
    [...byResult.values()].map((uses) => uses.find(({ purpose }) => purpose === "answering") ?? uses[0]),
  );
  const counted = new Set<string>();
  return phases.flatMap(({ planned, record, trialSteps, log, resetTrialSteps, costs }) => {
    const steps = trialSteps.flat();
    const resetSteps = resetTrialSteps.flat();
    const used = [...steps.flatMap((step) => step.used ?? []), ...(log?.used ?? [])];
    const supporting = used.filter(({ key }) => !counted.has(key) && counted.add(key));
    const [remote, local] = partition(supporting, ({ atEndpoint }) => atEndpoint === true);
    const fresh = costs.filter((cost) => charged.has(cost) && !counted.has(cost.key));
    const [answers, evaluations] = partition(fresh, ({ purpose }) => purpose === "answering");
    const parts: [CostLine["purpose"], Spent[]][] = [
      ["learning", [...spentOn(steps), ...local, ...(record?.finishing ? [record.finishing] : [])]],
      ["reflecting", [...spentAtEndpoint(steps), ...remote]],
      ["answering", answers],
      ["measuring", [...spentOn(resetSteps), ...spentAtEndpoint(resetSteps), ...evaluations]],
    ];
    return parts.flatMap(([purpose, spent]) => spent.map((part) => ({ ...part, phase: planned.name, purpose })));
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

/** Tokens, device time and, where there is a price, money. */
export function costCells({ tokens, deviceSeconds, money }: Cost, decimals = 2): string[] {
  return [count(tokens), duration(deviceSeconds), ...(money === null ? [] : [money.toFixed(decimals)])];
}

/** The cost of one run, averaged over the seeds. */
export function costLines({ runs }: Experiment, pricePerHour: number | undefined): CostLine[] {
  const groups = group(runs.flatMap(entriesOf), ({ phase, purpose }) => `${phase} ${purpose}`);
  return [...groups.values()].flatMap((lines) =>
    lines.slice(0, 1).map(({ phase, purpose }) => ({ phase, purpose, ...totalCost(lines, pricePerHour, runs.length) })),
  );
}

/** The time of one run, averaged over the seeds. Undefined until a command has ended, and for runs of earlier releases. */
export function runTimeOf({ runs }: Experiment): RunTime | undefined {
  const times = runs.flatMap(({ time }) => time ?? []);
  if (times.length === 0) return undefined;
  return {
    wallSeconds: meanBy(times, ({ wallSeconds }) => wallSeconds),
    busySeconds: meanBy(times, ({ busySeconds }) => busySeconds),
  };
}
