// What a run of Continual Learning Bench shows. integrations/cl_bench writes the file.

import { join } from "node:path";
import { xor } from "es-toolkit";
import { z } from "zod";
import { instanceGain } from "../../gain/measures/instances.js";
import { FORMAT_VERSION } from "../../store/run/run-folder.js";
import { InputError } from "../../support/errors.js";
import { readJson } from "../../support/files/text-files.js";
import { count, counted, duration, signed, withInterval } from "../../support/words.js";
import { intervalSentence, point } from "../summary/summary.js";
import { findingOf, leadOf, type OnlineSummary, titleOf, withoutPhases } from "./summary.js";

const NORMALISED =
  "That is the gain as a share of what there was to gain. Stability is the part earned on the first instance of each variant, and plasticity the rest.";

const instances = z.array(z.object({ id: z.string(), reward: z.number() })).min(1);
const results = z.object({
  formatVersion: z.literal(FORMAT_VERSION),
  task: z.string(),
  system: z.string(),
  schedule: z.string(),
  best: z.number(),
  boundaries: z.array(z.int().min(0)),
  baseline: instances,
  runs: z.array(instances).min(1),
  /** The mean cost of one run. */
  cost: z.object({ tokens: z.number(), deviceSeconds: z.number().nullable(), money: z.number().nullable() }),
});

export function benchmarkFile(folder: string): string {
  return join(folder, "benchmark.json");
}

export async function benchmarkSummary(folder: string): Promise<OnlineSummary> {
  const path = benchmarkFile(folder);
  const { data, error } = results.safeParse(await readJson(path));
  if (!data)
    throw new InputError(`${path} can't be used. ${error.issues[0]?.path.join(".")}: ${error.issues[0]?.message}.`);
  const { task, system, schedule, baseline, runs, cost } = data;
  const idsOf = (run: { id: string }[]): string[] => run.map(({ id }) => id);
  if (runs.some((run) => run.length !== baseline.length || xor(idsOf(run), idsOf(baseline)).length > 0))
    throw new InputError(`${path} has a run whose instances aren't the baseline's, so the two can't be compared.`);

  const benchmark = instanceGain(data);
  const { n, gain, interval, reward, controlReward, normalised, stability, plasticity, gainAt } = benchmark;
  const finding = findingOf(interval);
  const precise = (value: number | null): string => (value === null ? "n/a" : signed(value, 3));
  const headline = `${leadOf(finding)} of ${system} on ${task}: ${interval ? withInterval(gain, interval, precise) : precise(gain)} an instance`;
  const spent = [
    counted(cost.tokens, "token"),
    ...(cost.deviceSeconds === null ? [] : [duration(cost.deviceSeconds)]),
    ...(cost.money === null ? [] : [`$${cost.money.toFixed(4)}`]),
  ];
  const rewards = `Its mean reward is ${precise(reward)}, and ${precise(controlReward)} when it is reset before each instance.`;
  const parts = `Normalised gain is ${precise(normalised)}: ${precise(stability)} of stability and ${precise(plasticity)} of plasticity.`;
  const basis = `That is from ${counted(runs.length, "run")} of ${counted(n, "instance")}, on the schedule ${schedule}.`;
  const spending = `A run cost ${spent.join(", ")}.`;
  const points = [
    ...point("Result", `The gain is ${precise(gain)} an instance.`, rewards),
    ...point(
      "How sure",
      interval ? intervalSentence({ interval }, precise) : "One instance can't tell a gain from noise.",
      basis,
    ),
    ...point("As a share", normalised !== null && `${parts} ${NORMALISED}`),
    ...point("Cost", spending),
  ];
  const stateless = new Map(baseline.map(({ id, reward }) => [id, reward]));
  const rows = runs.flatMap((played, run) =>
    played.map(({ id, reward }, t) => ({
      run: run + 1,
      t: t + 1,
      id,
      reward,
      statelessReward: Number(stateless.get(id)),
    })),
  );
  return {
    name: `${system} on ${task}`,
    opening: { finding, title: titleOf(finding, `${system} on ${task}`), shortfalls: [], points, alerts: [] },
    gain: { ...withoutPhases(finding, headline, [rewards, parts, basis, spending]), runs: runs.length, benchmark },
    unit: "Instances",
    gainAt,
    tables: {
      Instances: {
        lead: "An instance is one hand, scan or task of the benchmark, and t is its place in the run.",
        rows: [
          ["Run", "t", "Instance", "Reward", "Stateless"],
          ...rows.map((row) => [
            count(row.run),
            count(row.t),
            row.id,
            precise(row.reward),
            precise(row.statelessReward),
          ]),
        ],
      },
    },
    rows,
  };
}
