// What a chain cost, apart from what measuring it did.
import type { Step } from "../methods/train.js";
import type { Spent } from "../store/costs.js";
import { groupBy, sum } from "../support/lists.js";
import type { RunResults, Subject } from "./read.js";

export interface Cost extends Spent {
  /** Null without a price per hour. */
  money: number | null;
}

export interface CostLine extends Cost {
  phase: string;
  /** `answering` is walk-forward. `measuring` is every other evaluation, and training the reset control. */
  purpose: "learning" | "answering" | "measuring";
}

function spentOn(steps: Step[]): Spent[] {
  return steps.map(({ tokens, seconds, processes = 1 }) => ({ tokens, deviceSeconds: seconds * processes }));
}

function entriesOf({ phases }: RunResults): Omit<CostLine, "money">[] {
  const counted = new Set<string>();
  return phases.flatMap(({ planned, steps, resetSteps, costs }) => {
    const fresh = costs.filter(({ key }) => !counted.has(key));
    for (const { key } of fresh) counted.add(key);
    const parts: [CostLine["purpose"], Spent[]][] = [
      ["learning", spentOn(steps)],
      ["answering", fresh.filter(({ purpose }) => purpose === "walk-forward")],
      ["measuring", [...spentOn(resetSteps), ...fresh.filter(({ purpose }) => purpose !== "walk-forward")]],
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
  const groups = groupBy(runs.flatMap(entriesOf), ({ phase, purpose }) => `${phase} ${purpose}`);
  return [...groups.values()].flatMap((own) =>
    own.slice(0, 1).map(({ phase, purpose }) => ({ phase, purpose, ...totalCost(own, pricePerHour, runs.length) })),
  );
}
