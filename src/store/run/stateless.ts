// stateless.json: how the stateless model scored, which is known long before any phase has results.

import { readFile } from "node:fs/promises";
import { jsonText } from "../../support/json.js";
import type { RunFolder } from "./run-folder.js";

/** One real answer, with its texts cut short. */
export interface SampleAnswer {
  id: string;
  question: string;
  label: string;
  output: string;
  reward: number;
  loss?: number | undefined;
}

export interface StatelessScore {
  evalSet: string;
  rows: number;
  reward: number;
  loss: number | null;
  /** The share of replies in which the scorer found no answer. */
  unparsed: number;
  deviceSeconds: number;
  samples: SampleAnswer[];
}

/** No result depends on the file, so a damaged one counts as empty. */
export function readStatelessScores(folder: RunFolder): Promise<StatelessScore[]> {
  return readFile(folder.stateless, "utf8")
    .then((text) => [...JSON.parse(text).statelessScores])
    .catch(() => []);
}

export async function writeStatelessScores(folder: RunFolder, statelessScores: StatelessScore[]): Promise<void> {
  await folder.ledger.write(folder.stateless, jsonText({ statelessScores }));
}
