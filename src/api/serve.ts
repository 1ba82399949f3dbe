// Answers OpenAI's requests from a state, and lets named learners go on learning from feedback.

import { once } from "node:events";
import { resolve } from "node:path";
import { omit } from "es-toolkit";
import type { z } from "zod";
import { ChatTokenizer } from "../core/chat/tokenizer.js";
import { isEmpty } from "../core/memory.js";
import { type PlannedModel, trainsWeights } from "../core/plan.js";
import { Retriever } from "../core/retrieval/retriever.js";
import { isAdapter, isExport } from "../engines/checkpoint/files.js";
import { type ModelConfig, readModelConfig } from "../engines/checkpoint/model-config.js";
import { readPeftConfig } from "../engines/checkpoint/peft-config.js";
import { type OpenEngine, openEngine } from "../engines/open.js";
import { engineSettings } from "../engines/settings.js";
import { locateModel, modelSource, publicName } from "../hub/models.js";
import { applyOverride } from "../recipe/overrides.js";
import { isLoopback, Queue } from "../serve/guards.js";
import { Host, type ServedFiles, servedFiles } from "../serve/host.js";
import { learnerConfigOf } from "../serve/learners/config.js";
import { Learners } from "../serve/learners/learners.js";
import { ServedModel } from "../serve/model.js";
import { type Listening, listen, routesOf } from "../serve/routes.js";
import { KEY_VARIABLE, type ServerSettings, serverSettings } from "../serve/settings.js";
import { serverLockOf } from "../store/learners/folder.js";
import { holdingCheckpoint } from "../store/ownership/kept-models.js";
import { InputError } from "../support/errors.js";
import { withLock } from "../support/files/lock.js";
import { type Events, eventsOf, type Job, type JobOptions } from "../support/job.js";
import { shown } from "../support/words.js";
import { openSource, type Source, type SourceOptions } from "./deploy/source.js";

const SERVE_DEFAULTS = { host: "127.0.0.1", port: 8000, learners: "learners" };

export interface ServeOptions extends JobOptions, SourceOptions {
  /** Any but loopback needs a key in GAINCHAIN_API_KEY. */
  host?: string;
  /** 0 takes a free one. */
  port?: number;
  /** The method that learners learn by. Without one there are none. */
  learn?: string | undefined;
  /** The folder that holds a folder for each. */
  learners?: string | undefined;
  settings?: z.input<typeof serverSettings>;
  /** Changes to those settings, each as `key.path=value`. */
  set?: string[];
  openEngine?: OpenEngine;
}

export type ServeEvent = { type: "listening"; url: string };

function settingsOf({ settings = {}, set = [], learn, learners }: ServeOptions): ServerSettings {
  const changed = structuredClone(settings);
  for (const override of set) applyOverride(changed, override);
  const { data, error } = serverSettings.safeParse(changed);
  const [issue] = error?.issues ?? [];
  if (!data) throw new InputError(`${issue?.path.join(".") || "A setting"} can't be used. ${issue?.message}.`);
  if (!learn && (learners || Object.keys(data.learn).length > 0))
    throw new InputError(
      `${learners ? "--learners" : "learn"} is given, but no method to learn by. Add --learn METHOD.`,
    );
  return data;
}

/** A Hub id is kept in place of its local folder, so that what a learner stores can be used on another machine. */
async function pinned(source: Source, { ttt }: ModelConfig, job: Job): Promise<PlannedModel> {
  const { template, usage, quantization, named } = source;
  const known = { digest: "", ...named };
  const { folder: _, ...located } = await locateModel(named.source, job, { pinned: known, quantization });
  const memory = omit(usage?.memory ?? {}, ["retrieval"]);
  return {
    ...located,
    ...(named.keptFrom && { keptFrom: named.keptFrom }),
    ttt,
    ...(template !== undefined && { template }),
    ...(!isEmpty(memory) && { memory }),
  };
}

async function runServer(
  { location, source, files }: { location: string; source: Source; files: ServedFiles },
  options: ServeOptions,
  settings: ServerSettings,
  key: string | undefined,
  server: Listening,
  job: Job<ServeEvent>,
): Promise<void> {
  const { usage, template } = source;
  const { folder } = files.checkpoint;
  const config = await readModelConfig(folder, location, job);
  const tokenizer = Object.assign(await ChatTokenizer.open(folder, location, template), { caches: false });
  const context = Math.min(config.context - config.prefix, settings.limits.context ?? Infinity);
  const adapterRank = isAdapter(folder) ? (await readPeftConfig(folder, location)).rank : 0;
  const learnerConfig = options.learn
    ? await learnerConfigOf(options.learn, settings.learn, { model: config, adapterRank, tokenizer, context }, job)
    : undefined;

  const open = () =>
    (options.openEngine ?? openEngine)(engineSettings.parse({ ...settings.engine, sharding: "off" }), job);
  const trainingSetup = learnerConfig && trainsWeights(learnerConfig.setup) ? learnerConfig.setup : undefined;
  const host = new Host(open, files, trainingSetup, settings.engine.restarts, job);
  // The statements stay out of the memory, which every learner copies and stores.
  const { retrieval: searched, ...memory } = usage?.memory ?? {};
  const retrieval = searched && { ...searched, retriever: new Retriever(searched.statements) };
  const model = new ServedModel(host, tokenizer, context, config.vocabulary, memory, settings, retrieval);
  const root = resolve(options.learners ?? SERVE_DEFAULTS.learners);
  const learners =
    learnerConfig &&
    (await Learners.open(root, {
      context: { model, config: learnerConfig, folder, job },
      origin: { model: await pinned(source, config, job), usage },
      files,
    }));
  const queue = new Queue(settings.limits.queue);

  async function untilStopped(): Promise<void> {
    try {
      await learners?.keepServedStateForAll();
      const { device, precision } = await host.start();
      job.emit({ type: "info", message: `Computing on ${device === "cpu" ? "the CPU" : "a GPU"} in ${precision}` });
      if (learners) job.emit({ type: "info", message: `Learners learn by ${options.learn}, and are kept in ${root}` });
      const name = publicName({ source: modelSource(location, ".") });
      server.open(routesOf({ name, model, learners, queue, key, job }));
      job.emit({ type: "listening", url: server.url });
      if (!job.signal.aborted) await once(job.signal, "abort");
    } finally {
      server.close();
      await host.shutDown();
      await queue.drained();
    }
  }
  function refuse(): never {
    throw new InputError(`Another server is using ${root}. Stop it, or choose another folder with --learners.`);
  }
  await (learners ? withLock(serverLockOf(root), job, refuse, untilStopped) : untilStopped());
}

/** Yields the address once it is ready, and serves until the signal stops it or the loop is left. */
export function serve(location: string, options: ServeOptions = {}): Events<void, ServeEvent> {
  return eventsOf<void, ServeEvent>(options, async (job) => {
    const { host = SERVE_DEFAULTS.host, port = SERVE_DEFAULTS.port } = options;
    const settings = settingsOf(options);
    const key = process.env[KEY_VARIABLE]?.trim() || undefined;
    if (!Number.isInteger(port) || port < 0 || port > 65_535)
      throw new InputError(`The port is ${shown(port)}, but must be a whole number from 0 to 65535.`);
    if (!key && !isLoopback(host))
      throw new InputError(
        `${shown(host)} isn't a loopback address, so callers need a key. Set ${KEY_VARIABLE} to one.`,
      );
    const server = await listen(host, port);
    try {
      const source = await openSource(location, options, job);
      if (isExport(source.folder))
        throw new InputError(`${source.folder} is an ONNX export. Serve the checkpoint that it was made from.`);
      await holdingCheckpoint(source, job, async (held) =>
        runServer({ location, source, files: await servedFiles(held, location) }, options, settings, key, server, job),
      );
    } finally {
      server.close();
    }
  });
}
