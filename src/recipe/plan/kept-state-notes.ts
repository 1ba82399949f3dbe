// What later phases do to a cartridge, or to carried fast weights.

import { isTrained, type PlannedPhase, trainsFastWeights, trainsWeights } from "../../core/plan.js";
import type { ModelConfig } from "../../engines/checkpoint/model-config.js";

export function keptStateWarnings(phases: PlannedPhase[], model: ModelConfig): string[] {
  const warnings: string[] = [];
  let [cartridge, carried] = [model.prefix > 0 ? "the base model" : undefined, undefined as string | undefined];
  for (const { name, training } of phases.filter(isTrained)) {
    const { setup } = training.identity;
    const carries = Boolean(Reflect.get(training.settings, "carry") && !Reflect.get(training.settings, "fold"));
    if (setup.prefix) cartridge = name;
    else if (cartridge && trainsWeights(setup)) {
      warnings.push(
        `${name} changes the weights that the cartridge of ${cartridge} was trained on. The prefix stays in place, ` +
          "frozen: this phase trains behind it, and hands it on. A later cartridge phase would make a new one.",
      );
    }
    if (setup.ttt && !trainsFastWeights(setup)) continue;
    if (carried && !carries)
      warnings.push(
        `${name} has no carry, so it drops the fast weights that ${carried} carries, which its training would outdate.`,
      );
    carried = carries ? name : undefined;
  }
  return warnings;
}
