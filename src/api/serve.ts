// Answers OpenAI's requests from a state, and lets named learners go on learning from feedback.

import { resolve } from "node:path";
import type { z } from "zod";
import { type OpenEngine, openEngine } from "../engines/open.js";
import { modelSource, publicName } from "../hub/models.js";
import { applyOverride } from "../recipe/overrides.js";
import { isLoopback, Queue } from "../serve/guards.js";
import { storedSettingsIn } from "../serve/learners/config.js";
import { Learners } from "../serve/learners/learners.js";
import { Monitor } from "../serve/monitor.js";
import { listen, routesOf } from "../serve/routes.js";
import { apiKey, KEY_VARIABLE, SERVE_DEFAULTS, type ServerSettings, serverSettings } from "../serve/settings.js";
import { type Hold, States } from "../serve/states/states.js";
import { serverLockOf } from "../store/learners/folder.js";
import { InputError } from "../support/errors.js";
import { withLock } from "../support/files/lock.js";
import { type Events, eventsOf, type Job, type JobOptions, untilStopped } from "../support/job.js";
import { shown } from "../support/words.js";
import { openSource, type Source, type SourceOptions } from "./deploy/source.js";
import { firstSource, follow, type MoveEvent } from "./serving/follow.js";
import { holdState, type Opening } from "./serving/open-state.js";
import { otherStatesOf } from "./serving/other-states.js";

export interface ServeOptions extends JobOptions, SourceOptions {
  /** Any but loopback needs a key in GAINCHAIN_API_KEY. */
  host?: string;
  /** 0 takes a free one. */
  port?: number;
  /** Moves to each state that the run accepts or is rolled back to. The run needn't have begun. */
  follow?: boolean | undefined;
  /** The method that learners learn by. Without one there are none. */
  learn?: string | undefined;
  /** The folder that holds a folder for each. */
  learners?: string | undefined;
  settings?: z.input<typeof serverSettings>;
  /** Changes to those settings, each as `key.path=value`. */
  set?: string[];
  openEngine?: OpenEngine;
}

export type ServeEvent = { type: "listening"; url: string; state: string } | MoveEvent;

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

function addressOf({ host = SERVE_DEFAULTS.host, port = SERVE_DEFAULTS.port }: ServeOptions, key: string | undefined) {
  if (!key && !isLoopback(host))
    throw new InputError(`${shown(host)} isn't a loopback address, so callers need a key. Set ${KEY_VARIABLE} to one.`);
  return { host, port };
}

async function runServer(location: string, options: ServeOptions, job: Job<ServeEvent>): Promise<void> {
  const { learn, follow: follows = false } = options;
  const settings = settingsOf(options);
  const key = apiKey();
  const { host, port } = addressOf(options, key);
  if (follows && options.phase !== undefined)
    throw new InputError(
      '--phase names one state, and --follow moves on. To hold a run at one, use "gainchain rollback".',
    );

  const root = resolve(options.learners ?? SERVE_DEFAULTS.learners);
  const stored = learn ? await storedSettingsIn(root) : [];
  const opening: Opening = { location, learn, stored, settings, openEngine: options.openEngine ?? openEngine, job };
  const states = new States(settings.limits.statesInMemory, job);
  const learners = learn ? new Learners(root, states, otherStatesOf(states, root, follows, opening), job) : undefined;
  const queue = new Queue(settings.limits.queue);
  const monitor = new Monitor();
  const name = publicName({ source: modelSource(location, ".") });
  let admitRequests = (): void => {};
  const ready = new Promise<void>((admit) => (admitRequests = admit));
  const routes = routesOf({ name, settings, states, ready, monitor, learners, queue, key, job });
  const server = await listen(host, port, routes);

  async function shutDown(): Promise<void> {
    server.close();
    const moving = learners?.moves.stop();
    await states.shutDown();
    await Promise.all([moving, queue.drained()]);
  }
  async function serveFrom({ origin }: Source, first: Hold): Promise<void> {
    const { device, precision } = await states.moveTo(first);
    job.emit({ type: "info", message: `Computing on ${device === "cpu" ? "the CPU" : "a GPU"} in ${precision}` });
    if (learners) job.emit({ type: "info", message: `Learners learn by ${learn}, and are kept in ${root}` });
    await learners?.start();
    monitor.watched = { states, learners, queue };
    admitRequests();
    job.emit({ type: "listening", url: server.url, state: first.state.model.state });
    const following = Promise.allSettled([
      follows && origin && follow(origin, { states, learners, monitor, opening, job }),
    ]);
    await untilStopped(job);
    // A move may be waiting for requests, which only shutting down ends.
    await Promise.all([following, shutDown()]);
  }
  function refuse(): never {
    throw new InputError(`Another server is using ${root}. Stop it, or choose another folder with --learners.`);
  }
  try {
    const source = await (follows ? firstSource(opening, server.url) : openSource(location, options, job));
    const first = await holdState(source, states, opening);
    const work = (): Promise<void> => serveFrom(source, first);
    await (learners ? withLock(serverLockOf(root), job, refuse, work) : work());
  } finally {
    await shutDown();
  }
}

/** Yields the address once it is ready, and serves until the signal stops it or the loop is left. */
export function serve(location: string, options: ServeOptions = {}): Events<void, ServeEvent> {
  return eventsOf<void, ServeEvent>(options, (job) => runServer(location, options, job));
}
