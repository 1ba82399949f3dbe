// A stage that is an environment, from its cases to lines that are ready to be written.

import { join } from "node:path";
import { partition } from "es-toolkit";
import { glob } from "tinyglobby";
import type { EnvironmentCase, EpisodeRules } from "../../core/episodes/environment.js";
import type { Line } from "../../core/manifest.js";
import { DEFAULT_NEW_TOKENS } from "../../core/rows.js";
import { InputError } from "../../support/errors.js";
import { digest, hashFiles } from "../../support/files/hash.js";
import type { Job } from "../../support/job.js";
import { digestOfCode, findModule, type UserModule } from "../../support/user-code/module.js";
import { counted, shown } from "../../support/words.js";
import { dropsOverlap } from "../filings/prepare/overlap.js";
import type { TaskSettings } from "../kind.js";
import { capped, isValidation } from "../sampling.js";
import type { StageSettings } from "../stages/settings.js";
import type { Stage } from "../stages/stage.js";
import { inspectEnvironment } from "./process.js";
import { type BuiltInSettings, identityOf, KINDS, USER_KIND } from "./settings.js";

const SEEN_CASE = "held out, but also a training case";

function rulesOf(
  { environment, episodes, actor }: StageSettings,
  { maxNewTokens }: TaskSettings["evaluate"],
  maxTokens: number,
): EpisodeRules {
  const { parallel, replyTokens: defaultTokens } =
    typeof environment === "object" ? KINDS[environment.kind] : USER_KIND;
  const historyTokens = episodes?.historyTokens ?? maxTokens;
  const replyTokens =
    maxNewTokens === DEFAULT_NEW_TOKENS ? Math.min(defaultTokens, Math.ceil(historyTokens / 4)) : maxNewTokens;
  const rules = { replyTokens, historyTokens, success: 1, parallel, retries: 2, ...episodes, actor };
  if (rules.replyTokens < historyTokens) return rules;
  throw new InputError(
    `Its replies may have ${rules.replyTokens} tokens, which leaves a prompt none of the ${historyTokens}. Lower episodes.replyTokens.`,
  );
}

function checkIds(cases: EnvironmentCase[], side: string): void {
  const seen = new Set<string>();
  for (const { id } of cases) {
    if (seen.has(id)) throw new InputError(`Two of its ${side} cases have the id ${shown(id)}. Give each its own.`);
    seen.add(id);
  }
}

/** WebArena-Infinity's evaluation writes into `results`, and a suite's tasks are in their cases. */
const IGNORED = ["results/**", "**/node_modules/**", "*-tasks.json"];

/**
 * The digest of a WebArena-Infinity app's server, pages and data. It is left out while the app is as an earlier
 * release's run had it, so that stored episodes keep their identity.
 */
async function appCodeOf({ checkout, app }: { checkout: string; app: string }, job: Job): Promise<{ code?: string }> {
  const folder = join(checkout, "apps", app);
  const files = await glob("**/*.{py,js,mjs,html,css,json}", { cwd: folder, ignore: IGNORED });
  const source = digest(await hashFiles(folder, job, files));
  const imports = files.map((file) => join(folder, file));
  const code = await digestOfCode({ folder, source, former: app, entries: [], imports, resources: [] }, job);
  return code === app ? {} : { code };
}

export async function readEnvironment(
  settings: StageSettings,
  environment: NonNullable<StageSettings["environment"]>,
  { data, seed, evaluate }: TaskSettings,
  { maxTokens, isProbe }: { maxTokens: number; isProbe: boolean },
  job: Job,
): Promise<Stage> {
  const misplaced = (["train", "eval", "task", "scorer", "schema", "labels"] as const).find((key) => settings[key]);
  if (misplaced)
    throw new InputError(
      `It has ${misplaced}, but an environment gives its own cases and rewards. Remove one of them.`,
    );
  const rules = rulesOf(settings, evaluate, maxTokens);
  const source: { module: UserModule } | (BuiltInSettings & { seed: number }) =
    typeof environment === "string"
      ? { module: await findModule(environment, job) }
      : { ...environment, seed, ...("checkout" in environment && (await appCodeOf(environment, job))) };
  const { cases, hasSolver } = await inspectEnvironment(source, isProbe ? ["heldOut"] : ["train", "heldOut"], job);
  for (const [side, sideCases] of Object.entries(cases)) checkIds(sideCases, side);
  if (cases.heldOut.length === 0) throw new InputError('It has no held-out cases. cases("heldOut") must give some.');

  // Parallelism and retries change no result beyond rounding.
  const { parallel: _, retries: __, actor, ...deciding } = rules;
  const identity = ["kind" in source ? identityOf(source) : source.module.sha256, deciding, actor?.model];
  const lineOf = (entry: EnvironmentCase): Line => ({
    value: { id: entry.id, label: "", messages: [], case: entry },
    content: digest([entry, identity]),
    rows: 1,
    rowLengths: [],
    shortened: false,
  });
  const training = capped(cases.train, data.train, seed);
  const trained = new Set(training.map(digest));
  const isTrained = (heldOutCase: EnvironmentCase): boolean => trained.has(digest(heldOutCase));
  const [seen, unseen] = dropsOverlap(data) ? partition(cases.heldOut, isTrained) : [[], cases.heldOut];
  if (unseen.length === 0) {
    throw new InputError(
      "All its held-out cases are training cases too. Give each side its own, or set data.allowOverlap: true if a case is a new instance each time it is opened.",
    );
  }
  const heldOut = capped(unseen, data.eval, seed);
  const isAside = ({ id }: EnvironmentCase): boolean => isValidation(id, data.validation, seed);
  if (training.length > 0 && training.every(isAside))
    throw new InputError("All its training cases are set aside. Lower data.validation, or add cases.");
  const shared = heldOut.filter(isTrained).length;
  const file = typeof environment === "string" ? environment : environment.kind;
  const warning = `${settings.name} has ${counted(shared, "held-out case")} that it also trains on, so its gain may be recall.`;
  return {
    name: settings.name,
    scoring: { scorer: "environment", labels: null, environment: { source, rules, hasSolver } },
    train: [],
    validation: [],
    eval: [],
    cases: {
      train: training.filter((entry) => !isAside(entry)).map(lineOf),
      validation: training.filter(isAside).map(lineOf),
      eval: heldOut.map(lineOf),
    },
    read: cases.train.length + cases.heldOut.length,
    dropped: seen.map(({ id }) => ({ id, filingDate: null, reason: SEEN_CASE, file, place: null })),
    warnings: shared > 0 ? [warning] : [],
  };
}
