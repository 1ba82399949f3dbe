// The page's tables, each with its header first.

import { group } from "d3-array";
import type { Wording } from "../../gain/chain.js";
import { sharesText } from "../../gain/labels.js";
import type { PeriodGain } from "../../gain/measures/cells.js";
import { gainFormat } from "../../gain/stats/format.js";
import { count, duration, informative, percent, withInterval } from "../../support/words.js";
import type { Analysis } from "../analysis.js";
import { isMany } from "../charts/parts.js";
import { type Cost, totalCost } from "../cost.js";
import type { Gain } from "../gain.js";
import { measuresIn } from "../measures.js";
import { fixed } from "./parts.js";

export function transferRows(gain: Gain): string[][] {
  const { skill, accuracy, loss } = gain.transfer;
  const sides = measuresIn(gain).flatMap(({ key, difference: measure }) => {
    const transfer = { balanced: skill, reward: skill, accuracy, loss }[key];
    return transfer ? { measure, transfer, text: gainFormat(key === "loss" ? { unit: "nats" } : {}) } : [];
  });
  const changes = (kind: "forward" | "plasticity" | "backward"): string[] =>
    sides.map(({ transfer: { [kind]: own }, text }) => (own ? withInterval(own.value, own.interval, text) : "n/a"));
  const stability = sides.map(({ transfer: { forgetting }, text }) =>
    forgetting === null ? "n/a" : text(-forgetting),
  );
  const rows = [
    ["Forward transfer", ...changes("forward"), "the state before a period with the stateless model"],
    ["Plasticity", ...changes("plasticity"), "after a period's training with before it"],
    ["Backward transfer", ...changes("backward"), "the last state with each earlier period's own"],
    ["Stability", ...stability, "the last state with each earlier period's best"],
  ].filter((row) => row.slice(1, -1).some((own) => own !== "n/a"));
  return [["", ...sides.map(({ measure }) => measure), "Compares"], ...rows];
}

function share(value: number | null): string {
  return value === null ? "n/a" : percent(value);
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

export function costRows({ costs, gain: { phases }, settings: { pricePerHour } }: Analysis): string[][] {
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
    ...(isMany(phases)
      ? [...group(costs, ({ purpose }) => purpose)].map(([purpose, own]) => [
          "All",
          purpose,
          ...cells(totalCost(own, pricePerHour)),
        ])
      : costs.map((line) => [line.phase, line.purpose, ...cells(line)])),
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
