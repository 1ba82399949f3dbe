// `seeds` and `sweep`: one recipe that stands for several runs.

import { uniq } from "es-toolkit";
import { z } from "zod";
import { digest } from "../support/files/hash.js";
import { LIMITS } from "../support/limits.js";
import type { Problems } from "../support/problems.js";
import { count, shown } from "../support/words.js";

export const KEY_PATH = /[A-Za-z]\w*(?:\.(?:[A-Za-z0-9]\w*|\*)|\[\d+\])*/;

const LONGEST_LABEL = 40;
const RESERVED_NAMES = /^(shared\.cache|(run|sweep|gain|comparison|report)\.(json|csv|svg|html|lock)|events\.out\..*)$/;
const UNSWEPT = /^(name|seeds|trainingSeed|sweep|slurm|report)\b/;

export const sweepSettings = z.object({
  seeds: z
    .array(z.int().min(0))
    .min(1)
    .optional()
    .describe("Training seeds. The chain runs once with each, on one split, and the report pools them."),
  sweep: z
    .record(
      z.string(),
      z.union([z.array(z.unknown()).min(1), z.record(z.string(), z.unknown())], {
        error: "must be a list of values, or a mapping of names to values",
      }),
    )
    .optional()
    .describe(
      "Values for recipe keys, such as `phases.*.rank: [8, 32]`; a mapping in place of the list names them. Every combination is run.",
    ),
});

export interface Variant {
  /** Empty where nothing is swept. */
  name: string;
  changes: [key: string, value: unknown][];
}

/** Names come from the values alone, so that a longer list leaves the earlier runs in their folders. */
function labelOf(key: string, value: unknown): string {
  const text = typeof value === "string" ? value : JSON.stringify(value);
  const words = text.replace(/[^\w.-]+/g, "-").replace(/^[-.]+|[-.]+$/g, "") || "none";
  const tail = `${words.slice(-LONGEST_LABEL / 2).replace(/^\W+/, "")}-${digest([value]).slice(0, 6)}`;
  return `${key.match(/[A-Za-z]\w*/g)?.at(-1)}-${words.length > LONGEST_LABEL ? tail : words}`;
}

export function variantsOf({ seeds = [], sweep = {} }: z.output<typeof sweepSettings>, problems: Problems): Variant[] {
  if (uniq(seeds).length < seeds.length)
    problems.add(["seeds"], `is ${shown(seeds)}, which has a seed twice. Remove one.`);
  if (seeds.length > LIMITS.runs) problems.add(["seeds"], `makes more than ${count(LIMITS.runs)} runs. List fewer.`);
  let variants: Variant[] = [{ name: "", changes: [] }];
  for (const [key, values] of Object.entries(sweep)) {
    const problem = (message: string): void => problems.add(["sweep", key], message);
    const named = Array.isArray(values)
      ? values.map((value) => [labelOf(key, value), value] as const)
      : Object.entries(values);
    const names = named.map(([name]) => name.toLowerCase());
    const reserved = names.find((name) => RESERVED_NAMES.test(name));
    if (key.match(KEY_PATH)?.[0] !== key) problem("isn't a key's path. Write it as data.train or phases.0.rank.");
    else if (UNSWEPT.test(key)) problem("can't be swept. For several training seeds, use seeds.");
    else if (named.length === 0) problem("has no values. List some, or remove it.");
    else if (names.some((name) => !/^[a-z0-9][\w.-]{0,99}$/.test(name)))
      problem('has a name that can\'t name a folder. Use letters, digits, "-", "_" and ".".');
    else if (reserved) problem(`has the name ${reserved}, which a file of the sweep takes. Choose another.`);
    else if (uniq(names).length < names.length)
      problem(
        "has values that are the same, or would get the same name. Remove one, or give a mapping of names to values.",
      );
    else if (variants.length * named.length * Math.max(1, seeds.length) > LIMITS.runs)
      problem(`makes more than ${count(LIMITS.runs)} runs. List fewer values.`);
    else {
      variants = variants.flatMap(({ name, changes }) =>
        named.map(
          ([label, value]): Variant => ({
            name: name ? `${name}_${label}` : label,
            changes: [...changes, [key, value]],
          }),
        ),
      );
    }
  }
  return variants;
}
