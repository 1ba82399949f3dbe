import { loraShapes, loraShapesInFp8, peerShapes } from "../../bench/measurements/row-shapes.js";
import { checkSameGradient, recordMeasurements } from "../checks/measurements.js";
import { benchSetting } from "../checks/models.js";
import type { Part } from "../runner/part.js";

export const speed: Part = {
  name: "speed",
  about: "LoRA steps on batches of five shapes, at Qwen3-8B's shapes",
  async run(place, record) {
    await recordMeasurements(record, loraShapes(await benchSetting(place, record)));
  },
};

export const speedInFp8: Part = {
  name: "speed-fp8",
  about: "the same with engine.matmul: fp8",
  async run(place, record) {
    for (const fp8 of await recordMeasurements(record, loraShapesInFp8(await benchSetting(place, record)))) {
      const bfloat16 = place.earlier.measurements.find(({ id, who }) => id === fp8.id && who === "gainchain");
      if (bfloat16) checkSameGradient(record, fp8, bfloat16);
    }
  },
};

export const peer: Part = {
  name: "peer",
  about: "the same by transformers with PEFT and Liger; name speed before it",
  async run(place, record) {
    const ours = place.earlier.measurements.filter(({ id, who }) => id?.startsWith("lora") && who === "gainchain");
    if (ours.length === 0 || !place.earlier.engine) throw new Error("Name speed before peer, in the same command.");
    record.ranOn(place.earlier.engine);
    const theirs = await recordMeasurements(record, peerShapes(await benchSetting(place, record)));
    for (const step of ours) {
      const sameStep = theirs.find(({ id }) => id === step.id);
      checkSameGradient(record, step, sameStep);
    }
    if (place.device === "cuda")
      record.atLeast("steps with Liger", theirs.filter(({ who }) => who.endsWith("Liger")).length, ours.length);
  },
};
