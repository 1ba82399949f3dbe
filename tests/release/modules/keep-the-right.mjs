// keep-the-right.mjs
import { weighted } from "gainchain";

/** @type {import("gainchain").OwnMethod} */
export default {
  trainsAdapters: true,
  async step({ batch, settings, attempt }) {
    const attempts = await attempt(batch, { samples: Number(settings.options.samples ?? 4), temperature: 1 });
    const right = attempts.flatMap(({ example, prompt, samples }) =>
      samples
        .filter(({ reward }) => reward === 1)
        .map(({ tokens }) => ({ name: example.id, tokens: Int32Array.of(...prompt, ...tokens), firstTarget: prompt.length })),
    );
    return { rows: weighted(right), counts: { kept: right.length } };
  },
};
