// Readies a source for serving: holds its files, and reads its tokenizer and settings. Its kernel starts on first use.

import { omit } from "es-toolkit";
import { ChatTokenizer } from "../../core/chat/tokenizer.js";
import { callFormatOf } from "../../core/chat/tool-calls.js";
import { isEmpty } from "../../core/memory.js";
import { trainsWeights } from "../../core/plan.js";
import { Retriever } from "../../core/retrieval/retriever.js";
import { isAdapter, isExport } from "../../engines/checkpoint/files.js";
import { readModelConfig } from "../../engines/checkpoint/model-config.js";
import { readPeftConfig } from "../../engines/checkpoint/peft-config.js";
import type { OpenedCheckpoint } from "../../engines/contract.js";
import { expectedDevice } from "../../engines/hardware/device.js";
import { frozenBytes } from "../../engines/memory/footprint.js";
import type { OpenEngine } from "../../engines/open.js";
import { engineSettings } from "../../engines/settings.js";
import { locateModel } from "../../hub/models.js";
import { Host, servedFiles } from "../../serve/host.js";
import { learnerConfigOf, type StoredSettings } from "../../serve/learners/config.js";
import { ServedModel } from "../../serve/model.js";
import type { ServerSettings } from "../../serve/settings.js";
import { keyOf, nameOf, type Origin, type ServedState } from "../../serve/states/state.js";
import type { Hold, States } from "../../serve/states/states.js";
import { holdingCheckpoint } from "../../store/ownership/kept-models.js";
import { BASE_STATE } from "../../store/run/deployed/rollback.js";
import { isAccepted } from "../../store/run/records.js";
import { InputError } from "../../support/errors.js";
import type { Job } from "../../support/job.js";
import type { Source } from "../deploy/source.js";

/** Two states' weights may take this share of the device. The rest is for their KV caches, and for training. */
const MOST_SHARE_FOR_TWO = 0.6;

export interface Opening {
  /** The source as the user wrote it. */
  location: string;
  /** The method that learners learn by. */
  learn: string | undefined;
  /** The settings of the learners that the server found in its folder. */
  stored: StoredSettings[];
  settings: ServerSettings;
  openEngine: OpenEngine;
  job: Job;
}

/** A Hub id is kept in place of its local folder, so that what a learner stores can be used on another machine. */
async function originOf(source: Source, { location, job }: Opening): Promise<Origin> {
  const { folder, template, usage, quantization, named } = source;
  if (isExport(folder))
    throw new InputError(`${folder} is an ONNX export. Serve the checkpoint that it was made from.`);
  const { ttt } = await readModelConfig(folder, location, job);
  const known = { digest: "", ...named };
  const { folder: _, ...located } = await locateModel(named.source, job, { pinned: known, quantization });
  const memory = omit(usage?.memory ?? {}, ["retrieval"]);
  const model = {
    ...located,
    ...(named.keptFrom && { keptFrom: named.keptFrom }),
    ttt,
    ...(template !== undefined && { template }),
    ...(!isEmpty(memory) && { memory }),
  };
  if (!source.origin) return { model, usage };
  const accepted = source.origin.chain.findLast(isAccepted);
  const run = { root: source.origin.run.root, phase: accepted?.planned.name ?? BASE_STATE, id: accepted?.record.id };
  return { model, usage, run };
}

async function stateOf(
  { usage, template }: Source,
  checkpoint: OpenedCheckpoint,
  origin: Origin,
  { location, learn, stored, settings, openEngine, job }: Opening,
): Promise<Omit<ServedState, "close">> {
  const files = await servedFiles(checkpoint, location);
  const { folder, quantization } = checkpoint;
  const shape = await readModelConfig(folder, location, job);
  const tokenizer = Object.assign(await ChatTokenizer.open(folder, location, template), { caches: false });
  const { warning } = callFormatOf(tokenizer.template);
  if (warning) job.emit({ type: "warning", message: warning });
  const context = Math.min(shape.context - shape.prefix, settings.limits.context ?? Infinity);
  const adapterRank = isAdapter(folder) ? (await readPeftConfig(folder, location)).rank : 0;
  const config = learn
    ? await learnerConfigOf(learn, settings.learn, { model: shape, adapterRank, tokenizer, context }, job, stored)
    : undefined;

  const engine = engineSettings.parse({ ...settings.engine, sharding: "off" });
  const trainingSetup = config && trainsWeights(config.setup) ? config.setup : undefined;
  const host = new Host(() => openEngine(engine, job), files, trainingSetup, engine.restarts, job);
  // The statements stay out of the memory, which every learner copies and stores.
  const { retrieval: searched, ...memory } = usage?.memory ?? {};
  const retrieval = searched && { ...searched, retriever: new Retriever(searched.statements) };
  const model = new ServedModel(
    nameOf(origin),
    host,
    tokenizer,
    context,
    shape.vocabulary,
    memory,
    settings,
    retrieval,
  );
  const { device } = await expectedDevice(engine, job);
  const leavesRoom = 2 * frozenBytes({ ...shape, quantization }, device) <= MOST_SHARE_FOR_TWO * device.bytes;
  return { key: keyOf(origin), origin, model, config, files, leavesRoom };
}

/** The links to its files are kept in `linksIn`, or else in the folder that the files belong to. */
export function openState(source: Source, origin: Origin, opening: Opening, linksIn?: string): Promise<ServedState> {
  return new Promise((resolve, reject) => {
    async function untilClosed(checkpoint: OpenedCheckpoint): Promise<void> {
      const state = await stateOf(source, checkpoint, origin, opening);
      await new Promise<void>((letGo) => {
        const close = (): Promise<void> => {
          letGo();
          return holding;
        };
        resolve({ ...state, close });
      });
    }
    const holding: Promise<void> = holdingCheckpoint(source, opening.job, untilClosed, linksIn).catch(reject);
  });
}

export async function holdState(source: Source, states: States, opening: Opening): Promise<Hold> {
  const origin = await originOf(source, opening);
  const hold = await states.hold(origin, () => openState(source, origin, opening));
  // It may be open already under another name, as an earlier phase or from a learner's old record.
  hold.state.origin = origin;
  hold.state.model.state = nameOf(origin);
  return hold;
}
