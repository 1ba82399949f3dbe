// An environment that an OpenEnv server holds. It keeps an episode only over a WebSocket, so each episode has a socket.

import { isPlainObject, omit, range } from "es-toolkit";
import type { z } from "zod";
import { digest } from "../../support/files/hash.js";
import { deepestMessage } from "../../support/network/http.js";
import { countFor, type Environment } from "./module.js";
import { openenvEpisode } from "./openenv/episode.js";
import { connect, type Fields } from "./openenv/session.js";
import type { openenvSettings } from "./settings.js";

/** Seeds stay below 2³¹, and the two sides' never meet. */
const SEEDS = { aRun: 200_000, runs: 10_000 };

/** `actions` is a digest of the action schema, so that another environment at the same address is played anew. */
type OpenEnvCase = { id: string; seed: number; actions: string };

export default function openenv(
  settings: z.output<typeof openenvSettings> & { seed: number },
): Environment<OpenEnvCase> {
  const { url, cases, instruction, reset, seed } = settings;
  const root = url.replace(/^ws/, "http").replace(/(\/ws)?\/?$/, "");

  async function actionSchema(): Promise<Fields> {
    const response = await fetch(`${root}/schema`).catch((error) => {
      throw new Error(`${root} doesn't answer (${deepestMessage(error)}). Start its server.`);
    });
    const { action } = Object(await response.json().catch(() => undefined));
    if (!response.ok || !isPlainObject(action))
      throw new Error(`${root}/schema has no schema of actions. Is it an OpenEnv server?`);
    // Every action may carry metadata, which is no part of what an agent decides.
    return { ...action, properties: omit(action.properties ?? {}, ["metadata"]) };
  }

  return {
    async cases(side) {
      const actions = digest(await actionSchema()).slice(0, 16);
      const first = (seed % SEEDS.runs) * SEEDS.aRun + Number(side === "heldOut");
      return range(countFor(side, cases)).map((n) => ({ id: `${side}-${n + 1}`, seed: first + 2 * n, actions }));
    },

    async open(entry) {
      const schema = await actionSchema();
      const session = await connect(`${root.replace(/^http/, "ws")}/ws`);
      return openenvEpisode(session, { schema, reset: { ...reset, seed: entry.seed }, instruction });
    },
  };
}
