// How this server's learners learn: a method, with its settings made to suit one feedback at a time.

import { merge } from "es-toolkit";
import type { ChatModel } from "../../core/chat/tool-prompts.js";
import type { Example } from "../../core/learner.js";
import { promptTokens } from "../../core/rows.js";
import type { LoadedModel } from "../../core/session.js";
import type { ModelConfig } from "../../engines/checkpoint/model-config.js";
import { type Anchoring, builtInAnchors, replyTo, writePrompts } from "../../learn/data/anchors.js";
import { GENERAL_ANCHORS } from "../../learn/data/general-anchors.js";
import { budgetOf, type Method, type Served, setupOf } from "../../learn/method.js";
import { anchorSourcesOf, klOf, type MethodSettings, servedMethods } from "../../learn/registry.js";
import type { LearnerConfig } from "../../learn/stepping.js";
import { learnersIn } from "../../store/learners/folder.js";
import type { LearnerRecord } from "../../store/learners/records.js";
import { InputError } from "../../support/errors.js";
import type { Job } from "../../support/job.js";
import { listed, shown } from "../../support/words.js";
import { readAnchors } from "../../tasks/stages/anchors.js";

/** Feedback has no end for a rate to fall towards, and is saved as it comes. */
const STEADY = { schedule: "constant", warmup: 0 };
const PHASES_ONLY = [
  ...["method", "schedule", "warmup", "steps", "online", "saveEvery"],
  ...["replay", "replayBy", "blend", "balanceClasses", "recall"],
  ...["teacher", "teacherSamples", "teacherTemperature"],
];
const SEED = 0;

export type StoredSettings = LearnerRecord["settings"];

export interface ServedLearnerConfig extends Omit<LearnerConfig, "label" | "anchoring"> {
  method: Method<MethodSettings>;
  served: Served;
  /** Rows in a step: the feedback, and earlier corrections beside it. */
  rows: number;
  /** The penalty's anchors, with the served state's replies to them. */
  anchorsFor(stateless: LoadedModel): Promise<Anchoring | undefined>;
}

/** The settings of the learners in a folder. A damaged learner is reported when it is asked. */
export async function storedSettingsIn(root: string): Promise<StoredSettings[]> {
  const records = await Promise.all(
    (await learnersIn(root)).map((folder) => folder.readRecord().catch(() => undefined)),
  );
  return records.flatMap((record) => record?.settings ?? []);
}

/** All of a server's learners have one rank, so a folder with a learner of release 7ab7e41 keeps that release's defaults. */
function defaultsOf(name: string, { defaults, formerDefaults = {} }: Served, stored: StoredSettings[]) {
  const isFormer = (settings: StoredSettings): boolean =>
    settings.method === name && Object.keys(formerDefaults).some((key) => !(key in settings));
  return structuredClone({ ...defaults, ...(stored.some(isFormer) && formerDefaults) });
}

function settingsOf(name: string, userSettings: Record<string, unknown>, leastRank: number, stored: StoredSettings[]) {
  const entry = servedMethods().get(name);
  if (!entry)
    throw new InputError(`--learn is ${shown(name)}, but a server learns by ${listed([...servedMethods().keys()])}.`);
  const { schema, method, served } = entry;
  const unfit = [...PHASES_ONLY, ...(method.needs === "text" ? [] : ["batchSize"])].find((key) => key in userSettings);
  if (unfit) throw new InputError(`learn.${unfit} is for a chain's phases, and not for feedback. Leave it out.`);
  const defaults = { batchSize: 1, ...("warmup" in schema.shape && STEADY), ...defaultsOf(name, served, stored) };
  // An adapter that the served state has is continued, which takes its rank at least.
  const rank = "rank" in defaults && { rank: Math.max(Number(defaults.rank), leastRank) };
  const entries = Object.entries(merge({ ...defaults, ...rank, method: name }, userSettings));
  const { data, error } = schema.safeParse(Object.fromEntries(entries.filter(([key, value]) => key !== "kl" || value)));
  const [issue] = error?.issues ?? [];
  if (issue)
    throw new InputError(`${["learn", ...issue.path].join(".")} can't be used with ${name}. ${issue.message}.`);
  return { method, served, settings: data as MethodSettings };
}

/** The config that one feedback is learned by. */
export function configForLesson(config: ServedLearnerConfig, example: Example): ServedLearnerConfig {
  const plan = config.served.planFor?.(example, config.settings, config.schedule);
  if (!plan) return config;
  const { schedule, klEvery, ...stepping } = plan;
  return {
    ...config,
    schedule,
    method: { ...config.method, ...stepping },
    async anchorsFor(stateless) {
      const anchoring = await config.anchorsFor(stateless);
      return anchoring && { ...anchoring, kl: { every: klEvery, ...anchoring.kl } };
    },
  };
}

/** Reads what the settings name, so that a fault shows before the server starts. */
export async function learnerConfigOf(
  name: string,
  userSettings: Record<string, unknown>,
  { model, adapterRank, tokenizer, context }: { model: ModelConfig; adapterRank: number } & Omit<ChatModel, "calls">,
  job: Job,
  stored: StoredSettings[] = [],
): Promise<ServedLearnerConfig> {
  const { method, served, settings } = settingsOf(name, userSettings, adapterRank, stored);
  function problem(key: string, message: string): never {
    throw new InputError(`learn.${key} ${message}`);
  }
  const rows = Number(Reflect.get(settings, "batchSize"));
  const penalty = klOf(settings);
  const sources = anchorSourcesOf(settings);
  const lines = sources ? await readAnchors(sources, new Map(), { tokenizer, maxTokens: context }, job) : undefined;

  async function anchor(stateless: LoadedModel): Promise<Anchoring | undefined> {
    if (!penalty) return undefined;
    const kl = { ...penalty, anchors: lines?.length ?? builtInAnchors(penalty), seed: SEED };
    const prompts = lines
      ? lines.flatMap(({ value }) => ("messages" in value ? promptTokens(value, { tokenizer, memory: {} }) : []))
      : (penalty.anchors ? (await writePrompts(kl, stateless, job)).items : GENERAL_ANCHORS).map(async (chat) =>
          Int32Array.from(await tokenizer.encodePrompt(chat)),
        );
    return { kl, anchors: (await replyTo(await Promise.all(prompts), kl, stateless, job)).items, used: [] };
  }
  let anchoring: Promise<Anchoring | undefined> | undefined;
  return {
    method,
    served,
    settings,
    rows,
    setup: { ...setupOf(method, settings, { model, inherited: model.ttt, problem }), seed: SEED },
    schedule: method.schedule(settings, rows, problem),
    budget: budgetOf({ method, settings }, { ...model, context }),
    anchorsFor(stateless) {
      anchoring ??= anchor(stateless).catch((error) => {
        anchoring = undefined;
        throw error;
      });
      return anchoring;
    },
  };
}
