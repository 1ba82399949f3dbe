// What a user's step may return. Anything else would fail far from its cause, or train on nonsense.
import { z } from "zod";
import type { ModelConfig } from "../../../engines/checkpoint/model-config.js";
import { placeOf } from "../../../support/problems.js";
import { knownKeys, unknownKeyIn } from "../../../support/unknown-keys.js";
import type { Outcome } from "../../method.js";

function numbers<Typed>(kind: { from(values: number[]): Typed }, isValid: (value: number) => boolean, wanted: string) {
  return z
    .custom<ArrayLike<number>>((list) => Array.isArray(list) || ArrayBuffer.isView(list), `must be a list of ${wanted}`)
    .transform((list) => Array.from(list))
    .refine((values) => values.every(isValid), `must hold only ${wanted}`)
    .transform((values) => kind.from(values));
}

function rowSchema({ vocabulary, context }: ModelConfig) {
  const isBelow = (end: number) => (value: number) => Number.isInteger(value) && value >= 0 && value < end;
  const ids = numbers<Int32Array>(Int32Array, isBelow(vocabulary), `token ids from 0 to ${vocabulary - 1}`);
  const targets = z.strictObject({
    positions: numbers<Int32Array>(Int32Array, isBelow(context), "positions in the row"),
    tokens: ids,
    weights: numbers<Float32Array>(Float32Array, Number.isFinite, "finite weights"),
  });
  return z
    .strictObject({
      tokens: ids.refine(({ length }) => length > 0 && length <= context, `must have from 1 to ${context} tokens`),
      targets: targets.optional(),
      nextTokenWeight: z.number("must be a finite number").optional(),
      earlier: z.array(ids).optional(),
      fresh: z.boolean("must be true or false").optional(),
      name: z.string().optional(),
    })
    .transform(({ tokens, targets, nextTokenWeight, name: _, ...lead }, { addIssue }) => {
      if ((targets === undefined) === (nextTokenWeight === undefined))
        addIssue("must have targets or nextTokenWeight, and not both, as weighted(rows) gives");
      if (!targets) return { tokens, nextTokenWeight: nextTokenWeight ?? 0, ...lead };
      if ([targets.tokens, targets.weights].some(({ length }) => length !== targets.positions.length))
        addIssue("must have as many target tokens and weights as positions");
      if (!targets.positions.every(isBelow(tokens.length)))
        addIssue("must have its target positions within its tokens");
      return { tokens, targets, ...lead };
    });
}

const message = z.looseObject({ role: z.enum(["system", "user", "assistant", "tool"]), content: z.string() });
const bullet = z.strictObject({
  id: z.string(),
  section: z.string(),
  helpful: z.number(),
  harmful: z.number(),
  content: z.string(),
});
const memory = z.strictObject({
  notes: z.string().nullish(),
  playbook: z.array(bullet).nullish(),
  instruction: z.strictObject({ text: z.string(), replaces: z.string() }).nullish(),
  examples: z.array(z.strictObject({ id: z.string(), messages: z.array(message), tokens: z.number() })).nullish(),
});

export function checkedOutcome(returned: unknown, model: ModelConfig, fault: (what: string) => Error): Outcome {
  if (typeof returned === "string")
    throw fault(`it returned ${returned}, but must return an object, such as { rows }.`);
  const { data, error } = z
    .strictObject({
      rows: z.array(rowSchema(model), "must be a list of rows").optional(),
      lossOffset: z.number("must be a finite number").optional(),
      lossScale: z.number("must be a finite number").optional(),
      teacherReward: z.number("must be a finite number").optional(),
      memory: memory.nullish(),
      counts: z.record(z.string(), z.union([z.number(), z.boolean(), z.null()], "must be a number")).nullish(),
      scratch: z.unknown().optional(),
      done: z.boolean("must be true or false").nullish(),
    })
    .safeParse(returned, { error: knownKeys });
  const [issue] = error?.issues ?? [];
  if (issue?.code === "unrecognized_keys") {
    const advice = issue.path[0] === "rows" ? " weighted(rows) turns an example's rows into a step's." : "";
    throw fault(`it returned ${unknownKeyIn([issue])}${advice}`);
  }
  if (issue)
    throw fault(`it returned ${placeOf(issue.path)}, which ${issue.message.replace(/^(?!must)/, "is wrong. ")}.`);
  // The rest as it was given, since the order of a memory's keys is part of what is stored.
  return { ...(returned as Outcome), rows: data?.rows ?? [] };
}
