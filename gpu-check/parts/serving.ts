import { range } from "es-toolkit";
import { withServer } from "../../bench/server.js";
import { recordedOpening, tinyModel, withKernels } from "../checks/models.js";
import type { Part } from "../runner/part.js";

export const serving: Part = {
  name: "serving",
  about: "the server with two learners, whose tensors take turns under the same CUDA graphs",
  async run(place, record) {
    const engine = { device: place.device, ...withKernels(place) };
    const settings = { learn: { kl: null, learningRate: 0.02, epochs: 4 }, engine };
    const options = {
      learn: "lora",
      learners: `${place.scratch}/learners`,
      settings,
      openEngine: recordedOpening(record),
    };
    await withServer(await tinyModel(place), options, async (clientOf) => {
      async function ask(learner?: string): Promise<{ id: string; logprob: number }> {
        const messages = [{ role: "user" as const, content: "Name?" }];
        const request = { model: "gainchain", messages, temperature: 0, max_tokens: 8, logprobs: true };
        const { id, choices } = await clientOf(learner).chat.completions.create(request);
        return {
          id,
          logprob: (choices[0]?.logprobs?.content ?? []).reduce((total, token) => total + token.logprob, 0),
        };
      }
      const teach = async (learner: string, answer: string): Promise<unknown> =>
        clientOf(learner).post("/feedback", { body: { id: (await ask(learner)).id, answer } });
      const base = await ask();
      await teach("one", "Oslo");
      const taught = await ask("one");
      for (const _ of range(2)) await teach("other", "Lima");
      const [baseAfter, taughtAfter] = await Promise.all([ask(), ask("one"), ask("other")]);
      record.atLeast("the change in a learner's reply", Math.abs(taught.logprob - base.logprob), 0.1);
      record.atMost("the change in the served state's", Math.abs(baseAfter.logprob - base.logprob), 1e-3);
      record.atMost("the change that another learner makes", Math.abs(taughtAfter.logprob - taught.logprob), 1e-3);
    });
  },
};
