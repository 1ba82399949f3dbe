// An environment that an OpenEnv server holds. It keeps an episode only over a WebSocket, so each episode has a socket.

import { on, once } from "node:events";
import { attempt, isPlainObject, omit, range } from "es-toolkit";
import { WebSocket } from "undici";
import type { z } from "zod";
import type { Message } from "../../core/chat/messages.js";
import { digest } from "../../support/files/hash.js";
import { deepestMessage } from "../../support/network/http.js";
import { countFor, type Environment } from "./module.js";
import type { openenvSettings } from "./settings.js";

const INSTRUCTION = "You act in an environment. Each reply is one action, as JSON.";
/** Seeds stay below 2³¹, and the two sides' never meet. */
const SEEDS = { aRun: 200_000, runs: 10_000 };

type Fields = Record<string, unknown>;

/** `actions` is a digest of the action schema, so that another environment at the same address is played anew. */
type OpenEnvCase = { id: string; seed: number; actions: string };

type Reply =
  | { type: "observation"; data: { observation: Fields; reward: number | boolean | null; done: boolean } }
  | { type: "error"; data: { message: string; code: string; errors?: { loc: unknown[]; msg: string }[] } };

async function connect(url: string) {
  const socket = new WebSocket(url);
  const messages = on(socket, "message", { close: ["close"] });
  // A socket that fails is also closed, which is what the next call finds.
  const ended = once(socket, "close").catch(() => {});
  await Promise.race([once(socket, "open").catch(() => {}), ended]);
  const send = (message: object): unknown =>
    socket.readyState === WebSocket.OPEN && socket.send(JSON.stringify(message));
  return {
    async ask(type: "reset" | "step", data: Fields): Promise<Reply> {
      send({ type, data });
      const { value, done } = await messages.next().catch(() => ({ value: [], done: true }));
      if (done) throw new Error(`the connection to ${url} was refused or closed.`);
      return JSON.parse(value[0].data);
    },
    /** The server frees the session before it closes the socket, so the next episode finds room. */
    async close(): Promise<void> {
      send({ type: "close" });
      await ended;
    },
  };
}

function observed(reply: Reply): { messages: Message[]; reward: number; done: boolean } {
  if (reply.type === "error") {
    const advice = reply.data.code === "CAPACITY_REACHED" ? " Lower episodes.parallel." : "";
    throw new Error(`its server said: ${reply.data.message}${advice}`);
  }
  const { observation, reward, done } = reply.data;
  return {
    messages: [{ role: "user", content: JSON.stringify(omit(observation, ["metadata"])) }],
    reward: Number(reward),
    done,
  };
}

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
      const socket = await connect(`${root.replace(/^http/, "ws")}/ws`);
      const refused = (why: string) => ({
        messages: [{ role: "user" as const, content: `That is no action: ${why}` }],
      });
      return {
        async start() {
          const { messages } = observed(await socket.ask("reset", { ...reset, seed: entry.seed }));
          return { messages: [{ role: "system", content: instruction ?? INSTRUCTION }, ...messages], schema };
        },
        async step(reply) {
          const [, action] = attempt(() => JSON.parse(reply));
          if (!isPlainObject(action)) return refused("it isn't a JSON object.");
          const answer = await socket.ask("step", action);
          if (answer.type !== "error" || answer.data.code !== "VALIDATION_ERROR") return observed(answer);
          return refused((answer.data.errors ?? []).map(({ loc, msg }) => `${loc.join(".")}: ${msg}`).join("; "));
        },
        close: socket.close,
      };
    },
  };
}
