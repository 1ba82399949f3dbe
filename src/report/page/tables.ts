// The page's tables, each with its header first.

import { group } from "d3-array";
import { isEqual, omitBy } from "es-toolkit";
import type { Wording } from "../../gain/chain.js";
import { sharesText } from "../../gain/labels.js";
import type { PeriodGain } from "../../gain/measures/cells.js";
import type { Metrics } from "../../gain/measures/metrics.js";
import type { Pnl } from "../../gain/measures/pnl.js";
import { gainFormat } from "../../gain/stats/format.js";
import { at } from "../../support/lists.js";
import { count, counted, informative, percent, signed, withInterval } from "../../support/words.js";
import { DIRECTIONS } from "../../tasks/filings/filing.js";
import { type PromptSettings, promptOfTarget } from "../../tasks/filings/prepare/prompt.js";
import { type DataSettings, dataSettings } from "../../tasks/filings/settings.js";
import { targetOf } from "../../tasks/filings/targets.js";
import { filingsTask } from "../../tasks/filings/task.js";
import type { Analysis } from "../analysis.js";
import { isMany } from "../charts/parts.js";
import { costCells, totalCost } from "../cost.js";
import type { Gain } from "../gain.js";
import { measuresIn } from "../measures.js";
import type { RunResults } from "../read.js";

export function transferRows(gain: Gain): string[][] {
  const { skill, accuracy, loss } = gain.transfer;
  const sides = measuresIn(gain).flatMap(({ key, difference: measure }) => {
    const transfer = { balanced: skill, reward: skill, accuracy, loss }[key];
    return transfer ? { measure, transfer, text: gainFormat(key === "loss" ? { unit: "nats" } : {}) } : [];
  });
  const changes = (kind: "forward" | "plasticity" | "backward"): string[] =>
    sides.map(({ transfer: { [kind]: change }, text }) =>
      change ? withInterval(change.value, change.interval, text) : "n/a",
    );
  const stability = sides.map(({ transfer: { forgetting }, text }) =>
    forgetting === null ? "n/a" : text(-forgetting),
  );
  const rows = [
    ["Forward transfer", ...changes("forward"), "the state before a period with the stateless model"],
    ["Plasticity", ...changes("plasticity"), "after a period's training with before it, the first included"],
    ["Backward transfer", ...changes("backward"), "the last state with each earlier period's own"],
    ["Stability", ...stability, "the last state with each earlier period's best"],
  ].filter((row) => row.slice(1, -1).some((cell) => cell !== "n/a"));
  return [["", ...sides.map(({ measure }) => measure), "Compares"], ...rows];
}

function fixed(value: number | null | undefined): string {
  return value?.toFixed(2) ?? "n/a";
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

export function plainAccuracyRows(periods: (PeriodGain & { phase: string })[], wording: Wording): string[][] {
  const periodColumns = [wording.period, "Rows", "Labels", "Training majority scores"];
  const modelColumns = [
    "Model",
    wording.plain,
    "Balanced, as answered",
    "Balanced, format aside",
    "AUC",
    "Log loss",
    "Answers",
    "Unparsed",
  ];
  const rows = periods.flatMap((period) => {
    const { evalSet, n, labelShares, majorityReward, phase, metrics, controlMetrics } = period;
    const scores = (side: "reward" | "controlReward", { auc, logLoss, answerShares, unparsed }: Metrics) => [
      ...[period[side], period.balanced?.[side], period.formatFree.balanced?.[side], auc, logLoss].map(fixed),
      sharesText(answerShares),
      share(unparsed),
    ];
    return [
      [evalSet, count(n), sharesText(labelShares), fixed(majorityReward), phase, ...scores("reward", metrics)],
      ["", "", "", "", "stateless", ...scores("controlReward", controlMetrics)],
    ];
  });
  return informative([[...periodColumns, ...modelColumns], ...rows]);
}

export function pnlRows({ days }: Pnl): string[][] {
  const { chain, stateless, alwaysLong } = at(days, days.length - 1);
  return [
    ["Strategy", "Total", `Mean of ${counted(days.length, "day")}`],
    ...Object.entries({ chain, stateless, "always long": alwaysLong }).map(([strategy, total]) => [
      strategy,
      `${signed(100 * total, 1)}%`,
      `${signed((100 * total) / days.length)}%`,
    ]),
  ];
}

export function costRows({ costs, gain: { phases }, settings: { pricePerHour } }: Analysis): string[][] {
  const money = pricePerHour === undefined ? [] : [`Money at ${pricePerHour} an hour`];
  const byPurpose = [...group(costs, ({ purpose }) => purpose)];
  return [
    ["Phase", "Spent on", "Tokens", "Device time", ...money],
    ...(isMany(phases)
      ? byPurpose.map(([purpose, lines]) => ["All", purpose, ...costCells(totalCost(lines, pricePerHour))])
      : costs.map((line) => [line.phase, line.purpose, ...costCells(line)])),
    ["All", "", ...costCells(totalCost(costs, pricePerHour))],
  ];
}

/** Only filings with a question are asked with `prompt`, and use most of `data`. Other runs don't show those defaults. */
export function shownRecipe({ recipe, plan }: RunResults): object {
  const prompt = recipe.prompt as PromptSettings;
  const data = recipe.data as DataSettings;
  if (plan.stream === filingsTask.name && targetOf(data).question)
    return { ...recipe, prompt: plan.data.prompt ?? promptOfTarget(prompt, data, [...DIRECTIONS]) };
  const defaults: Record<string, unknown> = dataSettings.parse({});
  return {
    ...recipe,
    prompt: prompt.template && { template: prompt.template },
    data: omitBy(data, (value, key) => isEqual(value, defaults[key])),
  };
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
