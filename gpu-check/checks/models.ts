// The random models that parts share.

import type { PeerChoice } from "../../bench/peer.js";
import { randomModel, SHAPES } from "../../bench/random-model.js";
import { type Setting, setUp } from "../../bench/setting.js";
import type { Recorder, Workplace } from "../runner/part.js";

/** Drawn on the CPU, so that a GPU is checked on the weights that were rehearsed. */
export async function tinyModel({ python, models }: Workplace): Promise<string> {
  const request = { shape: "tiny", tokens: SHAPES.tiny.tokens, device: "cpu", precision: "bfloat16" } as const;
  return (await randomModel(python, models, request)).folder;
}

/** The benchmark's setting, uncompiled: Qwen3-8B's shapes on a GPU, and the tiny model in a rehearsal. */
export async function benchSetting(
  { device, scratch, models }: Workplace,
  record: Recorder,
  peer: PeerChoice,
): Promise<Setting> {
  const [shape, rounds] = device === "cuda" ? ["qwen3-8b", 2] : ["tiny", 1];
  const engine = { device, precision: "bfloat16", compile: "off" };
  const setting = await setUp(scratch, { shape, rounds, engine, peer, models });
  record.ranOn(setting.info);
  record.figure("setting", {
    shape,
    tokens: setting.row.length,
    rounds,
    productRate: setting.rate,
    peer: setting.peerName,
  });
  return setting;
}

/** `on`, since `auto` would go on uncompiled after a failure, and give that speed as the compiled one. */
export function withCompiling(setting: Setting): Setting {
  return { ...setting, engine: { ...setting.engine, compile: "on" } };
}
