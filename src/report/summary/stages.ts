// What became of each stage and probe, in words.

import { partition, sortBy } from "es-toolkit";
import type { Retained } from "../../gain/measures/changes.js";
import { type Comparison, skillOf } from "../../gain/stats/compare.js";
import { gainWithUnit, scoreText } from "../../gain/stats/format.js";
import { sideOf } from "../../gain/stats/interval.js";
import { briefly, counted, listed, percent } from "../../support/words.js";
import type { Gain } from "../gain.js";
import { type Point, point } from "./summary.js";

const MOST_NAMED = 4;

function movement(change: Comparison): string {
  const from = scoreText(change.controlReward, change);
  const to = scoreText(change.reward, change);
  return `its ${change.unit ? "loss" : "score"} went from ${from} to ${to}`;
}

export function retentionPoints({ retained = [] }: Pick<Gain, "retained">, noun: string): Point[] {
  const [forgotten, kept] = partition(sortBy(retained, ["gain"]), ({ interval }) => sideOf(interval) < 0);
  const rest = forgotten.slice(MOST_NAMED);
  const forgetting = (stage: Retained): string =>
    `The ${noun} ${stage.evalSet} has been forgotten, at least in part: since it was learned, ${movement(stage)}.`;
  const keptStages = kept.map((stage) => `${stage.evalSet} (${movement(stage)})`);
  return point(
    "Forgetting",
    ...forgotten.slice(0, MOST_NAMED).map(forgetting),
    rest.length > 0 && `So ${rest.length > 1 ? "have" : "has"} ${briefly(rest.map(({ evalSet }) => evalSet))}.`,
    kept.length > 0 && `No forgetting beyond noise shows on ${briefly(keptStages, MOST_NAMED)}.`,
  );
}

export function probePoints({ phases }: Gain): Point[] {
  const probes =
    phases.at(-1)?.cells.filter(({ relation, control }) => relation === "probe" && control === "stateless") ?? [];
  const sentences = probes.flatMap((cell) => {
    const change = skillOf(cell) ?? cell;
    const fate = ["got worse", "did not change beyond noise", "got better"][sideOf(change.interval) + 1];
    return `The probe ${cell.evalSet} ${fate}: ${movement(change)}, a gain of ${gainWithUnit(change)}.`;
  });
  return point("Probes", sentences.length > 0 && "A probe is scored but never trained on.", ...sentences);
}

export function episodePoints({ phases }: Gain): Point[] {
  const chains = phases.at(-1)?.episodes?.filter(({ length }) => length !== null) ?? [];
  const rates = (side: "stateful" | "stateless"): string => listed(chains.map((cases) => percent(cases[side].rate)));
  const lengths = chains.map(({ length }) => counted(Number(length), "task"));
  return point(
    "Pass rate",
    chains.length > 0 &&
      `Of held-out cases with ${listed(lengths)}, the chain passes ${rates("stateful")}. The stateless agent passes ${rates("stateless")}.`,
  );
}
