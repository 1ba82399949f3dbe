// The state that an export's graph takes and gives. graph.ts describes each part.
import { range } from "es-toolkit";
import type { Architecture } from "../in-process/architecture.js";
import type { Shape } from "./builder.js";

/** Each is an input `past.NAME` and an output `present.NAME`. A new document has zeros, and no rows where they vary. */
export function stateShapes({
  layers,
  keyHeads,
  headWidth,
  hidden,
  intermediate,
  ttt,
}: Architecture): Map<string, Shape> {
  const cache: Shape = [keyHeads, "length", headWidth];
  const fast = { updates: [intermediate, hidden], activations: ["open", intermediate], targets: ["open", hidden] };
  return new Map(
    range(layers).flatMap((layer) =>
      Object.entries({ keys: cache, values: cache, ...(ttt?.layers.includes(layer) && fast) }).map(
        ([part, shape]) => [`${layer}.${part}`, shape] as const,
      ),
    ),
  );
}
