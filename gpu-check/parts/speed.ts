import type { Measurement } from "../../bench/setting.js";
import { loraStep } from "../../bench/steps.js";
import { checkSameGradient, recordMeasurements } from "../checks/measurements.js";
import { benchSetting, withCompiling } from "../checks/models.js";
import type { Part } from "../runner/part.js";

/** Without recomputation, the peer has no room for such a row. */
const PEER = { model_init_kwargs: { dtype: "bfloat16" }, gradient_checkpointing: true };

export const speed: Part = {
  name: "speed",
  about: "a LoRA step at Qwen3-8B's shapes, beside TRL, or PEFT where TRL is missing",
  async run(place, whole) {
    const setting = await benchSetting(place, whole, "present");
    let uncompiled: Measurement | undefined;
    await whole.section("uncompiled", async (record) => {
      const [ours, peer] = await recordMeasurements(record, loraStep(setting, { recomputation: PEER }), setting.rate);
      checkSameGradient(record, "the peer's", ours, peer);
      uncompiled = ours;
    });
    if (place.device === "cpu") return;
    await whole.section("compiled", async (record) => {
      // TRL compiles the whole model, which would outlast the part.
      const variants = setting.peerName === "PEFT" ? { recomputation: { ...PEER, torch_compile: true } } : undefined;
      const [ours, peer] = await recordMeasurements(
        record,
        loraStep(withCompiling(setting), variants ?? {}),
        setting.rate,
      );
      checkSameGradient(record, "the uncompiled one", ours, uncompiled);
      // That the peer can't be compiled is no fault of ours. The log says why.
      if (peer) checkSameGradient(record, "the peer's", ours, peer);
    });
  },
};
