// The time that an action in the mail app takes outside the model. The solver acts, so no model is asked.

import { quantile } from "d3-array";
import { ChatTokenizer } from "../src/core/chat/tokenizer.js";
import { solverActor } from "../src/core/episodes/actors.js";
import { play } from "../src/core/episodes/play.js";
import { eventsOf, type Job, resultOf } from "../src/support/job.js";
import { at } from "../src/support/lists.js";
import { packageFolder } from "../src/support/places.js";
import { table } from "../src/support/words.js";
import { environmentOf, inspectEnvironment } from "../src/tasks/environments/process.js";

const TARGET_MS = 150;

async function measure(job: Job): Promise<string[][]> {
  const source = { kind: "mail", lengths: [1, 3, 5, 10], chains: 4, seed: 0 };
  const { cases } = await inspectEnvironment(source, ["train"], job);
  const promptContext = { tokenizer: await ChatTokenizer.open(`${packageFolder}/tests/vectors/qwen3-ttt`), memory: {} };
  const rows = [["episodes at once", "actions", "ms an action", "95% of turns within, ms", `under ${TARGET_MS} ms`]];
  for (const parallel of [1, 8]) {
    const rules = { parallel, retries: 0, success: 1, replyTokens: 32, historyTokens: 4096 };
    const environment = environmentOf({ source, rules, hasSolver: true }, job);
    if (!environment.solve) throw new Error("The mail app has no solver.");
    const solver = solverActor(environment.solve, promptContext);
    const turnsAt = [] as number[];
    const actor: typeof solver = (cues) => {
      turnsAt.push(performance.now());
      return solver(cues);
    };
    const entries = cases.train.map((own) => ({ case: own, seed: 0 }));
    const setting = { environment, actor, promptContext, context: Infinity, job };
    // The browser and its pages are opened once in a run.
    await play(entries.slice(0, parallel), setting);
    turnsAt.length = 0;
    const startedAt = performance.now();
    const played = await play(entries, setting);
    const actions = played.flatMap(({ turns }) => turns).length;
    const each = (performance.now() - startedAt) / actions;
    if (played.some(({ failure }) => failure)) throw new Error("The solver failed a chain.");
    const slow = quantile(turnsAt.slice(1), 0.95, (time, place) => time - at(turnsAt, place)) ?? 0;
    rows.push([parallel, actions, each, slow].map((value) => value.toFixed(0)).concat(each < TARGET_MS ? "yes" : "no"));
  }
  return rows;
}

console.log(table(await resultOf(eventsOf({}, measure))));
