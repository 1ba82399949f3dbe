// LoRA steps with loss on every token, on batches of several shapes, by us and by transformers with PEFT and Liger.
import { range, sum } from "es-toolkit";
import { weighted } from "../../src/learn/losses/likelihood.js";
import { at } from "../../src/support/lists.js";
import { count } from "../../src/support/words.js";
import { type PeerFigures, runScript } from "../peer.js";
import { randomRow } from "../random-model.js";
import { type Measurement, type Setting, scaled, withLoadedModel } from "../setting.js";
import { best, loraSetup, timedStep } from "./steps.js";

const equalRows = (rows: number, length: number): number[] => range(rows).map(() => length);

/** The lengths of each batch's rows, at Qwen3-8B's shapes. */
const BATCHES = {
  "8x2048": equalRows(8, 2048),
  "1x16384": equalRows(1, 16_384),
  unequal: [3000, 150, 4000, 1000, 2400, 534, 3600, 1700],
  "64x256": equalRows(64, 256),
  "4x256": equalRows(4, 256),
};
/** On a GPU, a step this small is captured as a graph only after it has been seen a few times. */
const SMALL_STEP = { tokens: 2048, extraSteps: 8 };
/** The most that the peer can pass at once in 80 GB without recomputing. */
const PEER_PASS_TOKENS = 8192;

function batchesOf(setting: Setting) {
  return Object.entries(BATCHES).map(([name, fullLengths]) => {
    const lengths = fullLengths.map((length) => scaled(setting, length));
    const shortest = Math.min(...lengths);
    const longest = Math.max(...lengths);
    const span = shortest === longest ? count(longest) : `${count(shortest)} to ${count(longest)}`;
    const isSmall = setting.info.device === "cuda" && sum(lengths) <= SMALL_STEP.tokens;
    return {
      described: { id: `lora ${name}`, work: `LoRA, ${lengths.length} × ${span}`, tokens: sum(lengths) },
      rows: lengths.map((length, row) => randomRow(`${name}/${row}`, length)),
      steps: 1 + setting.rounds + (isSmall ? SMALL_STEP.extraSteps : 0),
    };
  });
}

/** The adapters that both sides start from. `loraShapes` writes them. */
const adaptersFile = ({ folder }: Setting): string => `${folder}-adapters.safetensors`;

/** The rate is zero on both sides, so that the gradient norms of the timed steps can be compared. */
export function loraShapes(setting: Setting): AsyncGenerator<Measurement> {
  const { matmul } = setting.engine;
  return withLoadedModel(setting, async function* (engine) {
    await engine.beginPhase(loraSetup(setting));
    if (!matmul) await engine.saveState(adaptersFile(setting));
    for (const { described, rows, steps } of batchesOf(setting)) {
      const batch = weighted(rows.map((tokens) => ({ name: "row", tokens, firstTarget: 1 })));
      const timed = [];
      for (const _ of range(steps)) timed.push(await timedStep(engine, batch, 0));
      yield {
        ...described,
        who: matmul ? "gainchain, FP8" : "gainchain",
        seconds: best(timed.map(({ seconds }) => seconds)),
        firstSeconds: at(timed, 0).seconds,
        gradNorm: at(timed, steps - 1).gradNorm,
      };
    }
  });
}

export function loraShapesInFp8(setting: Setting): AsyncGenerator<Measurement> {
  return loraShapes({ ...setting, engine: { ...setting.engine, matmul: "fp8" } });
}

/** Call it after `loraShapes`, whose adapters it starts from. */
export async function* peerShapes(setting: Setting): AsyncGenerator<Measurement> {
  const { peerPython, folder, info } = setting;
  if (!peerPython) return;
  const batches = batchesOf(setting);
  const peer = await runScript<{ hasLiger: boolean; batches: PeerFigures[] }>(peerPython, "shapes_peer.py", {
    work: "shapes",
    model: folder,
    device: info.device,
    precision: info.precision,
    state: adaptersFile(setting),
    passTokens: PEER_PASS_TOKENS,
    batches: batches.map(({ rows, steps }) => ({ rows: rows.map((tokens) => [...tokens]), steps })),
  });
  const who = peer.hasLiger ? "PEFT with Liger" : "PEFT";
  for (const [index, { described }] of batches.entries()) {
    const { seconds, gradNorm } = at(peer.batches, index);
    yield { ...described, who, isBaseline: true, seconds: best(seconds), gradNorm };
  }
}
