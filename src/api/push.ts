import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { pick } from "es-toolkit";
import { handOverFiles } from "../core/chat/prompt-files.js";
import { isExactState } from "../engines/checkpoint/exact-state.js";
import { BASE_FILE, checkpointFiles, isAdapter, namedTemplateFiles, USAGE_FILE } from "../engines/checkpoint/files.js";
import { readModelConfig } from "../engines/checkpoint/model-config.js";
import { ADAPTER_CONFIG_FILE, ADAPTER_WEIGHTS_FILE } from "../engines/checkpoint/peft-config.js";
import { FOUR_BIT_BASE, mergeReason, padIfNeeded, readChanges } from "../engines/checkpoint/portable-adapter.js";
import { type BaseReference, readBaseReference } from "../hub/bases.js";
import { publicName } from "../hub/models.js";
import { upload } from "../hub/upload.js";
import { analyse } from "../report/analysis.js";
import type { Gain } from "../report/gain.js";
import { readRun } from "../report/read.js";
import { withRoomBeside } from "../store/exports.js";
import { sweepAbove, variantsOf } from "../store/run/sweep.js";
import { InputError } from "../support/errors.js";
import { readJson } from "../support/files/text-files.js";
import { type Events, eventsOf, type Job, type JobOptions } from "../support/job.js";
import { jsonText } from "../support/json.js";
import { cacheFolder } from "../support/places.js";
import { listed, shown } from "../support/words.js";
import { checkHarmless, type HarmOptions } from "./deploy/harm.js";
import { modelCard } from "./deploy/model-card.js";
import { openSource, type Source, type SourceOptions } from "./deploy/source.js";
import { tensorsBesideWeights, textInMemory } from "./deploy/usage.js";

export interface PushOptions extends JobOptions, SourceOptions, HarmOptions {
  /** By default the repository is private. */
  public?: boolean;
  /** Uploads the memory too, which holds training rows or text that was written from them. */
  withMemory?: boolean;
}

export interface Pushed {
  url: string;
  isPrivate: boolean;
  files: string[];
}

type Files = Parameters<typeof upload>[1];

/** The gain of the chain up to this phase, since later ones are no part of the checkpoint. */
async function gainUpTo({ run, phase }: NonNullable<Source["origin"]>): Promise<Gain | undefined> {
  const results = await readRun(run);
  const sweep = await sweepAbove(run);
  const phases = results?.phases.slice(0, 1 + results.phases.findIndex(({ planned }) => planned.name === phase));
  if (!results || !phases?.length) return undefined;
  const variants = sweep ? variantsOf(sweep.record).length : 1;
  return analyse({ name: phase, runs: [{ ...results, phases }], awaited: 0 }, { root: run.root, variants }).gain;
}

/** An adapter's three files. They name its base with its commit, and with no path of this machine. */
async function publishedAdapter(folder: string, base: BaseReference, job: Job): Promise<Files> {
  const name = publicName(base);
  const { revision } = base;
  if (!revision) {
    const message =
      `This adapter's base is the folder ${base.source}, which isn't uploaded, so others need a copy of it. ` +
      'To upload a whole checkpoint, push what "gainchain export --format merged" makes.';
    job.emit({ type: "warning", message });
  }
  const config = Object(await readJson(join(folder, ADAPTER_CONFIG_FILE)));
  return {
    [ADAPTER_WEIGHTS_FILE]: { path: join(folder, ADAPTER_WEIGHTS_FILE) },
    [BASE_FILE]: jsonText({ ...base, source: name }),
    [ADAPTER_CONFIG_FILE]: jsonText({ ...config, base_model_name_or_path: name, revision }),
  };
}

async function whyAdapterMustBeMerged({ folder, changes, quantization }: Source): Promise<string | undefined> {
  if (changes) return "Its base is an exact state, which only gainchain reads, so it must be merged for other tools.";
  return quantization ? FOUR_BIT_BASE : mergeReason(await readChanges({ folder }));
}

/** Uploads a state's checkpoint and prompt to a model repository, with a card, in one commit. */
export function push(source: string, repository: string, options: PushOptions = {}): Events<Pushed> {
  return eventsOf(options, async (job) => {
    if (!/^\w[\w.-]*\/\w[\w.-]*$/.test(repository))
      throw new InputError(`${shown(repository)} isn't a repository's name. Write it as OWNER/NAME.`);
    const state = await openSource(source, options, job);
    await checkHarmless(state, options);
    const uploaded = (await state.whole?.()) ?? state;
    const { folder, usage: fullUsage, origin, template } = uploaded;
    const withheld = options.withMemory ? [] : textInMemory(fullUsage?.memory);
    const usage =
      fullUsage && withheld.length > 0 ? { ...fullUsage, memory: pick(fullUsage.memory, ["readUntil"]) } : fullUsage;
    if (isExactState(folder))
      throw new InputError(`${source} is an exact state. Push what "gainchain export --format merged" makes of it.`);
    const modelFiles = [...(await checkpointFiles(folder)), ...(await namedTemplateFiles(folder))];
    const paths = modelFiles.map((file) => [file, { path: join(folder, file) }] as const);
    const base = isAdapter(folder) ? await readBaseReference(folder) : undefined;
    const { ttt } = await readModelConfig(folder);
    const gain = origin && (await gainUpTo(origin));
    const whyMerge = base && (await whyAdapterMustBeMerged(uploaded));
    const beside = tensorsBesideWeights(folder);
    const card = modelCard(repository, usage, { ttt, base, whyMerge, withheld, beside }, gain);
    const files = {
      ...Object.fromEntries(paths),
      ...(await handOverFiles(folder, template)),
      "README.md": card,
      ...(usage && { [USAGE_FILE]: jsonText(usage) }),
    };
    if (withheld.length > 0) {
      const message =
        `Its memory (${listed(withheld)}) may hold your rows, so it isn't uploaded, and the upload answers without ` +
        "those lessons. To upload it, add --with-memory.";
      job.emit({ type: "warning", message });
    }
    if (whyMerge) job.emit({ type: "warning", message: `${whyMerge} "gainchain export --format merged" does that.` });

    async function send(all: Files): Promise<Pushed> {
      return { ...(await upload(repository, all, options.public ?? false, job)), files: Object.keys(all) };
    }
    if (!base) return send(files);
    return withRoomBeside(cacheFolder("uploads", randomUUID()), async (room) => {
      const portable = (await padIfNeeded(folder, room)) ? room : folder;
      return send({ ...files, ...(await publishedAdapter(portable, base, job)) });
    });
  });
}
