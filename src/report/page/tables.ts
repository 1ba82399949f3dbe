// The page's tables, each with its header first.

import type { PeriodGain } from "../../gain/cells.js";
import { skillOf } from "../../gain/compare.js";
import { sharesText } from "../../gain/labels.js";
import type { Change, Transfers } from "../../gain/transfer.js";
import type { Wording } from "../../gain/wording.js";
import { count, duration, percent, signed, withInterval } from "../../support/words.js";
import type { Analysis } from "../analysis.js";
import { type Cost, totalCost } from "../cost.js";
import { type Gain, wordingOf } from "../gain.js";
import { marked } from "../table.js";
import { fixed } from "./parts.js";

export function cellRows(gain: Gain): string[][] {
  const { phases } = gain;
  const { period, plain, skill, caveat } = wordingOf(gain);
  return [
    ["Phase", period, "", "Control", "Rows", plain, "Balanced", skill],
    ...phases.flatMap(({ name, cells, unavailable }) => [
      ...cells.map((cell) => [
        ...[
          name,
          cell.evalSet,
          cell.relation === "current" && caveat ? `current, ${caveat}` : cell.relation,
          cell.control,
          count(cell.n),
        ],
        ...[cell, cell.balanced, skillOf(cell)].map(marked),
      ]),
      ...unavailable.map((evalSet) => [name, evalSet, "unavailable: pruned"]),
    ]),
  ];
}

export function transferRows({ skill, accuracy }: Transfers, wording: Wording): string[][] {
  const change = (own: Change | null): string => (own ? withInterval(own.value, own.interval) : "n/a");
  const sides = [skill, accuracy];
  return [
    ["", wording.skill, wording.plain, "Compares"],
    [
      "Forward transfer",
      ...sides.map(({ forward }) => change(forward)),
      "the state before a period with the stateless model",
    ],
    ["Plasticity", ...sides.map(({ plasticity }) => change(plasticity)), "after a period's training with before it"],
    [
      "Backward transfer",
      ...sides.map(({ backward }) => change(backward)),
      "the last state with each earlier period's own",
    ],
    [
      "Stability",
      ...sides.map(({ forgetting }) => (forgetting === null ? "n/a" : signed(-forgetting))),
      "the last state with each earlier period's best",
    ],
  ];
}

function share(value: number | null): string {
  return value === null ? "n/a" : percent(value);
}

/** Without the columns that say nothing of any row. */
function informative([header = [], ...rows]: string[][]): string[][] {
  const kept = header.map((_, column) => rows.some((row) => !["", "n/a"].includes(row[column] ?? "")));
  return [header, ...rows].map((row) => row.filter((_, column) => kept[column]));
}

export function itemRows({ phases }: Gain): string[][] {
  return [
    ["Phase", "Item", "Filings", "Used", "By stateless", "Relative use", "Accuracy", "Of stateless"],
    ...phases.flatMap(({ name, items }) =>
      items.map(({ item, n, use, controlUse, relativeUse, accuracy, controlAccuracy }) => [
        ...[name, item, count(n), share(use), share(controlUse)],
        ...[relativeUse, accuracy, controlAccuracy].map(fixed),
      ]),
    ),
  ];
}

export function guardRows(periods: (PeriodGain & { phase: string })[], wording: Wording): string[][] {
  return informative([
    [
      wording.period,
      "Rows",
      "Labels",
      "Training majority scores",
      "Model",
      wording.plain,
      "Balanced",
      "AUC",
      "Log loss",
      "Answers",
      "Unparsed",
    ],
    ...periods.flatMap((own) =>
      (["reward", "controlReward"] as const).map((side) => {
        const isChain = side === "reward";
        const { auc, logLoss, answerShares, unparsed } = isChain ? own.metrics : own.controlMetrics;
        return [
          ...(isChain
            ? [own.evalSet, count(own.n), sharesText(own.labelShares), fixed(own.majorityReward), own.phase]
            : ["", "", "", "", "stateless"]),
          ...[own[side], own.balanced?.[side], auc, logLoss].map(fixed),
          sharesText(answerShares),
          share(unparsed),
        ];
      }),
    ),
  ]);
}

export function costRows({ costs, settings: { pricePerHour } }: Analysis): string[][] {
  const cells = ({ tokens, deviceSeconds, money }: Cost): string[] => [
    count(tokens),
    duration(deviceSeconds),
    ...(money === null ? [] : [fixed(money)]),
  ];
  return [
    [
      "Phase",
      "Spent on",
      "Tokens",
      "Device time",
      ...(pricePerHour === undefined ? [] : [`Money at ${pricePerHour} an hour`]),
    ],
    ...costs.map((line) => [line.phase, line.purpose, ...cells(line)]),
    ["All", "", ...cells(totalCost(costs, pricePerHour))],
  ];
}

export function provenanceRows({ first: { plan, versions, hardware } }: Analysis): string[][] {
  const models = Object.entries({
    Model: plan.model,
    ...(plan.baseline.digest !== plan.model.digest && { "Stateless model": plan.baseline }),
  });
  const device = hardware && (hardware.device === "cuda" ? (hardware.gpus[0]?.name ?? "a GPU") : hardware.cpu);
  return [
    ["", ""],
    ...models.flatMap(([role, { source, revision, digest }]) => [
      [role, source],
      ["Its revision", revision ?? "a local folder"],
      ["Its hash", digest],
    ]),
    ...plan.data.datasets.map((name) => ["Data set", name]),
    ...(hardware ? [["Hardware", `${hardware.processes} × ${device}, ${hardware.precision}`]] : []),
    ...Object.entries(versions),
  ];
}
