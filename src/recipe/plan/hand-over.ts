// What an adapter as the hand-over, and a 4-bit base, ask of the rest of a recipe.

import { attempt, intersection } from "es-toolkit";
import { trainsWeights } from "../../core/plan.js";
import { replySchema } from "../../core/schemas/reply-schema.js";
import type { LoraConfig, PhaseSetup } from "../../engines/contract.js";
import { lacked } from "../../engines/primitives.js";
import { trainsResets } from "../../evaluate/controls/registry.js";
import { messageOf } from "../../support/errors.js";
import { at } from "../../support/lists.js";
import { stageEntries } from "../../tasks/stages/settings.js";
import type { Draft } from "../read.js";
import type { Recipe } from "../schema.js";
import type { InspectedModel } from "./inspect-model.js";
import type { MethodPhase } from "./phases.js";

export function handsOverAdapter({ checkpoints, quantization }: Recipe): boolean {
  return checkpoints.handOver === "adapter" || quantization !== undefined;
}

export function checkEngineSuits({ recipe, problems }: Pick<Draft, "recipe" | "problems">): void {
  const { quantization, checkpoints, engine } = recipe;
  const needsTorch = `which the ${engine.kind} engine can't do. Remove it, or set engine.kind: torch.`;
  if (engine.kind !== "torch" && checkpoints.handOver === "adapter")
    problems.add(["checkpoints", "handOver"], `is adapter, ${needsTorch}`);
  const noSchemas = lacked("schema", engine.kind);
  for (const { settings, path } of stageEntries(recipe)) {
    const { schema } = settings;
    const [unusable] = attempt(() => schema && replySchema(schema));
    if (schema && noSchemas) problems.add([...path, "schema"], `needs ${noSchemas}`);
    else if (unusable) problems.add([...path, "schema"], `can't be used. ${messageOf(unusable)}`);
  }
  if (!quantization) return;
  if (engine.kind !== "torch") problems.add(["quantization"], `is ${quantization}, ${needsTorch}`);
  if (checkpoints.handOver === "merged") {
    problems.add(
      ["checkpoints", "handOver"],
      'is merged, but 4 bits would round a merged update away (quantization). Remove it, and use "gainchain export --format merged" afterwards.',
    );
  }
  if (engine.sharding === "on")
    problems.add(["engine", "sharding"], "is on, but a 4-bit base isn't sharded (quantization). Remove one of them.");
}

function overlap(a: LoraConfig, b: LoraConfig): boolean {
  return intersection(a.layers, b.layers).length > 0 && intersection(a.modules, b.modules).length > 0;
}

/** `variants` and `setups` have each phase's candidates. Any of them may be the one that the next phase gets. */
export function checkHandOver(
  variants: MethodPhase[][],
  setups: { chained: PhaseSetup }[][],
  { adapter }: InspectedModel,
  { recipe, problems }: Draft,
): void {
  const continued: { lora: LoraConfig; name: string }[] = [];
  let firstRank = adapter?.rank ?? 0;
  for (const [position, phases] of variants.entries()) {
    const { name, path, settings } = at(phases, 0);
    const candidates = at(setups, position).map(({ chained }) => chained);
    if (recipe.quantization && candidates.some(({ tensors }) => tensors.length > 0)) {
      problems.add(
        [...path, "method"],
        `is ${settings.method}, which changes the base's own weights, and 4-bit ones can't be trained. Use a method that trains adapters, or remove quantization.`,
      );
    }
    const adapters = candidates.flatMap(({ lora }) => lora ?? []);
    for (const lora of adapters) {
      const wider = continued.findLast((other) => other.lora.rank > lora.rank && overlap(other.lora, lora));
      const rank = Math.max(wider?.lora.rank ?? 0, firstRank);
      if (rank <= lora.rank) continue;
      const whose = rank === firstRank ? recipe.model : wider?.name;
      problems.add(
        [...path, ...(settings.choose?.rank ? ["choose"] : []), "rank"],
        `has ${lora.rank}, but it continues the adapter of ${whose}, whose rank can be ${rank}. A rank can grow and never shrink, so make it ${rank} or more.`,
      );
    }
    if (handsOverAdapter(recipe)) continued.push(...adapters.map((lora) => ({ lora, name })));
    else {
      // Once merged, the first adapter is met again only by a reset control, or after a refusal.
      const isSure = candidates.every(trainsWeights) && !settings.gate && !settings.choose;
      if (isSure && !trainsResets(recipe.evaluate)) firstRank = 0;
    }
  }
}
