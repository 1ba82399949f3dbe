// A chain of tasks in one page and one conversation. Each is judged by the app's state when the agent says that it is done.

import type { Page } from "playwright-core";
import type { Message } from "../../../core/chat/messages.js";
import type { Budget, Reaction } from "../../../core/episodes/environment.js";
import { at } from "../../../support/lists.js";
import type { EpisodeModule } from "../module.js";
import { commandIn, INSTRUCTIONS, perform } from "./commands.js";
import { type AriaNode, type Control, snapshotOf } from "./snapshot.js";

/** An agent that can't find a command in this many turns in a row won't in the rest of its budget. */
const MOST_INVALID = 3;

interface WebTask {
  instruction: string;
  /** What is wrong with the app's state, if anything is. */
  fault(): Promise<string | undefined> | string | undefined;
}

interface WebChain extends Partial<Budget> {
  tasks: WebTask[];
  /** Shows the app in its starting state. */
  open(): Promise<Page>;
  /** Waits until the app has finished handling an action. */
  settle?(): Promise<void>;
  /** For an app in which an element can be out of reach. 0 waits as long as the environment may take. */
  actionMs: number;
  close(): Promise<void>;
}

export function webEpisode({ tasks, open, settle, actionMs, close, ...budget }: WebChain): EpisodeModule {
  let tasksDone = 0;
  let invalid = 0;
  let controls: Control[] = [];
  let page: Page;
  // Every observation repeats the task, so that it survives a truncated history.
  const taskLine = (): string => `Task ${tasksDone + 1} of ${tasks.length}: ${at(tasks, tasksDone).instruction}`;

  async function observed(): Promise<Message[]> {
    const snapshot = snapshotOf((await page.ariaSnapshotJSON({ mode: "ai" })) as AriaNode[]);
    controls = snapshot.controls;
    return [{ role: "user", content: `${snapshot.text}\n\n${taskLine()}` }];
  }

  function failed(failure: Reaction["failure"], why: string): Partial<Reaction> {
    return { done: true, failure, tasksDone, feedback: `${taskLine()} It failed. ${why}` };
  }

  return {
    async start() {
      page = await open();
      return { messages: [{ role: "system", content: INSTRUCTIONS }, ...(await observed())], ...budget };
    },

    async step(reply) {
      const command = commandIn(reply);
      if (command?.verb === "done") {
        const fault = await at(tasks, tasksDone).fault();
        if (fault) return failed("wrong state", fault);
        invalid = 0;
        if (++tasksDone === tasks.length) return { done: true, reward: 1, tasksDone };
        return { messages: await observed(), tasksDone };
      }
      const refusal = command ? await perform(command, controls, page, actionMs) : "That is no command.";
      invalid = refusal ? invalid + 1 : 0;
      if (refusal && invalid >= MOST_INVALID) return failed("invalid action", refusal);
      if (refusal) return { messages: [{ role: "user", content: `Error: ${refusal}\n\n${taskLine()}` }], tasksDone };
      await settle?.();
      return { messages: await observed(), tasksDone };
    },

    close,
  };
}
