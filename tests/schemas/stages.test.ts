// A chain's replies are held to their schemas as a server's are. Environments' actions take the same path.
import { expect, test } from "vitest";
import { z } from "zod";
import { lines } from "../helpers/files.js";
import { finishRun, problemsOf, questions, stageRecipe } from "../helpers/learning.js";

const rows = (name) => questions(name, 6, () => '{"rate": 0.25, "tags": [1], "by": {}}');
const chainWith = (schema) =>
  stageRecipe({
    stages: [{ name: "one", schema, train: rows("a"), eval: rows("b") }],
    phases: [{ stage: "one", method: "icl", name: "icl" }],
  });

test("a stage's replies fit a schema with a record, a set and an open bound", async () => {
  const type = z.object({
    rate: z.number().gt(0).max(0.5),
    tags: z.array(z.literal(1)).min(1).max(3).meta({ uniqueItems: true }),
    by: z.partialRecord(z.enum(["a"]), z.boolean()),
  });
  const chain = chainWith(z.toJSONSchema(type));
  await finishRun(chain);
  const replies = lines(chain.out, "phases", "icl", "predictions.jsonl").map(({ output }) => JSON.parse(output));
  expect(replies.length).toBeGreaterThan(5);
  for (const reply of replies) type.extend({ tags: z.tuple([z.literal(1)]) }).parse(reply);
});

test("a reply that breaks its stage's schema is told once, and the run goes on", async () => {
  const { warnings } = await finishRun(chainWith({ const: 1, not: { type: "integer" } }));
  expect(warnings.match(/doesn't fit its schema.*\(not\)/g)).toHaveLength(1);
});

test("a schema that can't be used is found in planning", async () => {
  expect(await problemsOf(chainWith({ $ref: "#/$defs/missing" }))).toMatch(/stages\[0\].schema can't be used.*missing/);
});
