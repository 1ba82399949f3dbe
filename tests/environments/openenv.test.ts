// OpenEnv, against a mock, and against its own package where GAINCHAIN_TEST_OPENENV names a Python that has it.
import { once } from "node:events";
import { join } from "node:path";
import { execa } from "execa";
import { describe, expect, onTestFinished, test } from "vitest";
import { packageFolder } from "../../src/support/places.js";
import openenv from "../../src/tasks/environments/openenv.js";
import { finishRun, followRun, problemsOf } from "../helpers/learning.js";
import { serve } from "../helpers/mock-server.js";
import { environmentRecipe, episodesOf } from "./helpers.js";
import { mockOpenEnv } from "./mock-openenv.js";

const python = process.env.GAINCHAIN_TEST_OPENENV;

async function realOpenEnv(name) {
  const child = execa(python, [join(packageFolder, "tests/environments/openenv_server.py"), name], { reject: false });
  onTestFinished(() => void child.kill("SIGKILL"));
  return `http://127.0.0.1:${Number(await once(child.stdout, "data"))}`;
}

async function episodeAt(url) {
  const environment = openenv({ url, cases: 1, reset: {}, seed: 0 });
  return environment.open((await environment.cases("train"))[0]);
}

const calling = (...calls) => ({
  tool_calls: calls.map(([name, args]) => ({ function: { name, arguments: args } })),
});

describe.each([["a mock", mockOpenEnv], ...(python ? [["its own package", realOpenEnv]] : [])])(
  "served by %s",
  (_, start) => {
    test("it keeps each episode's state, and its schema holds a random model's actions", async () => {
      const url = await start("counter");
      const episode = await episodeAt(url);
      expect((await episode.start()).messages[1].content).toBe('{"left":2}');
      expect((await episode.step('{"by": 7}')).messages[0].content).toMatch(/^That is no action: by: /);
      expect(await episode.step('{"by": 1}')).toMatchObject({ reward: 0, done: false });
      expect(await episode.step('{"by": 1}')).toMatchObject({ reward: 1, done: true });
      await episode.close();

      const recipeWith = (episodes) =>
        environmentRecipe("", [{ method: "grpo", samples: 2, rank: 2 }], {
          stage: { environment: { kind: "openenv", url, cases: 3 }, episodes: { replyTokens: 20, ...episodes } },
        });
      const chain = recipeWith({});
      await finishRun(chain);
      for (const { ending, turns, reward } of episodesOf(chain, "one-grpo"))
        expect([ending, reward]).toEqual(["done", Number(turns.at(-1).answer[0].content === '{"left":0}')]);
      expect((await followRun(recipeWith({ parallel: 3, retries: 0 }))).error.message).toMatch(
        /Lower episodes.parallel/,
      );
    });

    test("an illegal move costs a turn, or the episode where the server drops it, and a server's fault is thrown", async () => {
      const episode = await episodeAt(await start("board"));
      expect((await episode.start()).messages[1].content).toBe('{"metadata":{"free":[1]}}');
      expect(await episode.step('{"square": 5}')).toMatchObject({
        messages: [{ content: "That is no action: Square 5 is taken." }],
        done: false,
      });
      await expect(episode.step('{"square": 9}')).rejects.toThrow("Unable to serialize");
      expect(await episode.step('{"square": -1}')).toMatchObject({ reward: 0, done: true, failure: "invalid action" });
      await episode.close();
    });

    test.each(["quiz", "quiz-subclass"])(
      "the MCP environment %s shows its question and offers its tools",
      async (name) => {
        const episode = await episodeAt(await start(name));
        expect(await episode.start()).toMatchObject({
          messages: [{ role: "system" }, { content: '{"metadata":{"question":"What is 2 doubled?"}}' }],
          tools: [
            { name: "double", description: "Doubles n.", parameters: { properties: { n: { type: "integer" } } } },
          ],
          toolChoice: "required",
        });
        expect((await episode.step("Four.", {})).messages[0].content).toBe("That is no action: it calls no tool.");
        expect(
          await episode.step("", calling(["halve", {}], ["double", { n: 2 }], ["double", { n: 3 }])),
        ).toMatchObject({
          messages: [
            { role: "tool", content: expect.stringMatching(/^Error: Unknown tool/) },
            { role: "tool", content: "4" },
          ],
          reward: 1,
          done: true,
        });
        await episode.close();
      },
    );
  },
);

test("a random model's turns in an MCP environment are calls of its tools", async () => {
  const environment = { kind: "openenv", url: await mockOpenEnv("quiz"), cases: 1 };
  const episodes = { replyTokens: 80, historyTokens: 1000, turns: 1 };
  const chain = environmentRecipe("", [{ method: "grpo", samples: 2, rank: 2 }], { stage: { environment, episodes } });
  await finishRun(chain);
  expect(episodesOf(chain, "one-grpo")).toMatchObject([{ turns: [{ answer: [{ role: "tool" }] }] }]);
});

test("an OpenEnv server that isn't there is named in the plan", async () => {
  const { url, server } = await serve(() => {}, onTestFinished);
  await once(server.close(), "close");
  const chain = environmentRecipe("", [{ method: "icl" }], { stage: { environment: { kind: "openenv", url } } });
  expect(await problemsOf(chain)).toMatch(/doesn't answer .* Start its server/);
});
