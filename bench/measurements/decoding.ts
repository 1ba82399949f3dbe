// Greedy decoding of a batch of unequal prompts, by us and by transformers' `generate`, in turns.
import { median, range, sum } from "es-toolkit";
import { ensurePython } from "../../src/engines/torch/python.js";
import { at } from "../../src/support/lists.js";
import { type PeerFigures, runScript } from "../peer.js";
import { randomRow } from "../random-model.js";
import { display, job, type Measurement, type Setting, withEngine } from "../setting.js";

const PROMPTS = 16;
const GREEDY = { samples: 1, maxNewTokens: 128, temperature: 0, topP: 1, stopTokens: [], given: [] };

/** From 32 to 272 tokens on a CPU, and four times that on a GPU. New in each round, so that none is cached. */
function promptsOf({ info }: Setting, round: number): { tokens: Int32Array; seed: number }[] {
  const scale = info.device === "cuda" ? 4 : 1;
  return range(PROMPTS).map((row) => ({ tokens: randomRow(`${round}/${row}`, scale * (32 + 16 * row)), seed: row }));
}

const spread = (values: number[]): string => `${Math.min(...values).toFixed(2)} to ${Math.max(...values).toFixed(2)}`;

/** Gives the median round's time, which includes reading the prompts. Tokens are those written. */
export async function* decoding(setting: Setting): AsyncGenerator<Measurement> {
  const { info, folder } = setting;
  const [ours, theirs, agreeing]: [number[], PeerFigures[], number[]] = [[], [], []];
  const peakBytes = await withEngine(setting.engine, async (engine) => {
    await engine.load(folder);
    // A GPU compiles, and captures a graph for each size that the batch goes through.
    if (info.device === "cuda") for (const round of [-2, -1]) await engine.sample(promptsOf(setting, round), GREEDY);
    else await engine.sample(promptsOf(setting, -1).slice(0, 4), { ...GREEDY, maxNewTokens: 8 });
    for (const round of range(setting.rounds)) {
      const prompts = promptsOf(setting, round);
      const startedAt = performance.now();
      const sampled = await engine.sample(prompts, GREEDY);
      ours.push((performance.now() - startedAt) / 1000);
      if (!setting.peerName) continue;
      const peer = await runScript<PeerFigures & { samples: number[][] }>(await ensurePython(job), "generate_peer.py", {
        ...{ work: "decoding", model: folder, device: info.device, precision: info.precision },
        ...{ prompts: prompts.map(({ tokens }) => [...tokens]), newTokens: GREEDY.maxNewTokens },
      });
      theirs.push(peer);
      agreeing.push(sampled.filter(({ samples }, row) => `${samples[0]}` === `${peer.samples[row]}`).length);
    }
    return engine.peakMemory();
  });
  const same = { work: "Decoding", tokens: PROMPTS * GREEDY.maxNewTokens };
  yield { ...same, who: "gainchain", seconds: median(ours), peakBytes };
  if (theirs.length === 0) return;
  const seconds = theirs.map((peer) => at(peer.seconds, 0));
  yield { ...same, who: "transformers' generate", seconds: median(seconds), peakBytes: at(theirs, 0).peakBytes };
  const ratios = seconds.map((peerSeconds, round) => peerSeconds / at(ours, round));
  display.line(
    `Decoding: generate took ${spread(ratios)} times as long, round by round (${spread(seconds)} s against ` +
      `${spread(ours)} s). ${sum(agreeing)} of ${PROMPTS * theirs.length} texts were the same.`,
  );
}
