// One session of an OpenEnv server, which lasts as long as its WebSocket.

import { on, once } from "node:events";
import { WebSocket } from "undici";

export type Fields = Record<string, unknown>;

export interface Observed {
  observation: Fields;
  reward: number | boolean | null;
  done: boolean;
}

export interface ServerError {
  message: string;
  code: string;
  errors?: { loc: unknown[]; msg: string }[];
}

export type Reply =
  | { type: "observation"; data: Observed }
  | { type: "mcp"; data: { result?: Fields | null } }
  | { type: "error"; data: ServerError };

export interface Session {
  ask(type: "reset" | "step" | "mcp", data: Fields): Promise<Reply>;
  close(): Promise<void>;
}

export async function connect(url: string): Promise<Session> {
  const socket = new WebSocket(url);
  const messages = on(socket, "message", { close: ["close"] });
  // A socket that fails is also closed, which is what the next call finds.
  const ended = once(socket, "close").catch(() => {});
  await Promise.race([once(socket, "open").catch(() => {}), ended]);
  const send = (message: object): unknown =>
    socket.readyState === WebSocket.OPEN && socket.send(JSON.stringify(message));
  return {
    async ask(type, data) {
      send({ type, data });
      const { value, done } = await messages.next().catch(() => ({ value: [], done: true }));
      if (done) throw new Error(`the connection to ${url} was refused or closed.`);
      return JSON.parse(value[0].data);
    },
    // The server frees the session before it closes the socket, so the next episode finds room.
    async close() {
      send({ type: "close" });
      await ended;
    },
  };
}

export function observedIn(reply: Reply): Observed {
  if (reply.type === "observation") return reply.data;
  if (reply.type !== "error") throw new Error(`its server sent a message of the type ${reply.type}.`);
  const advice = reply.data.code === "CAPACITY_REACHED" ? " Lower episodes.parallel." : "";
  throw new Error(`its server said: ${reply.data.message}${advice}`);
}
