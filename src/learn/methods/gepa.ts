// Reflective rewriting of the instruction, keeping every candidate that is best at something.

import { compact, maxBy, mean, range, sum, uniq } from "es-toolkit";
import { z } from "zod";
import { saidIn } from "../../core/chat/messages.js";
import type { Example } from "../../core/learner.js";
import { systemOf } from "../../core/memory.js";
import { at } from "../../support/lists.js";
import { draw, shuffled } from "../../support/random.js";
import { counted } from "../../support/words.js";
import { isPerfect } from "../data/episodes.js";
import type { JudgedRollout, Method } from "../method.js";
import { describe, lacksAnswers, objectIn, rewardOf } from "../reflection/feedback.js";
import { primitivesOfReflector, reflectorSettings } from "../reflection/reflector.js";
import { checkShortCalls, mayUseShortCalls, rulesFrom, shortCalls, UNUSABLE_ADVICE } from "../reflection/rules.js";
import { memoryTokens, saveEvery, stepsOnly } from "../schedule.js";

export const gepaSettings = z.strictObject({
  method: z.literal("gepa").describe("Rewrites the system message from feedback. No weight changes."),
  calls: z.int().positive().default(600).describe("Most rows that are answered, over all candidates."),
  selection: z
    .int()
    .positive()
    .optional()
    .describe("Training rows set aside for choosing among candidates. By default a third, up to an eighth of calls."),
  batchSize: z.int().positive().default(3).describe("Rows that one rewrite is made from, and must do better on."),
  memoryTokens: memoryTokens("a sixteenth of the model's context, up to 4,096"),
  reflector: reflectorSettings,
  shortCalls,
  saveEvery: saveEvery(1),
});

type Settings = z.output<typeof gepaSettings>;

interface Candidate {
  /** Null for the instruction that the phase inherited. */
  text: string | null;
  /** On each selection row. */
  rewards: number[];
}

interface Search {
  inherited: { text: string; replaces: string } | null;
  candidates: Candidate[];
  calls: number;
  /** Set once a whole reply couldn't be used, so that no later step waits for another. */
  isShort?: true;
}

function selectionSize({ selection, calls }: Settings, rows: number): number {
  return selection ?? Math.max(1, Math.floor(Math.min(rows / 3, calls / 8)));
}

/** Draws a candidate in proportion to the selection rows on which none does better. `chance` lies in [0, 1). */
export function chooseParent(candidates: Candidate[], chance: number): Candidate {
  const best = range(at(candidates, 0).rewards.length).map((row) =>
    Math.max(...candidates.map(({ rewards }) => at(rewards, row))),
  );
  const tickets = candidates.flatMap((candidate) =>
    candidate.rewards.flatMap((reward, row) => (reward === best[row] ? candidate : [])),
  );
  return at(tickets, Math.floor(chance * tickets.length));
}

/** The system message that all rows have, if they agree. System messages that differ hold data, and so are never replaced. */
function sharedSystem(examples: Example[]): string {
  const systems = uniq(examples.map(({ messages }) => systemOf(messages)));
  return systems.length === 1 ? at(systems, 0) : "";
}

const REQUEST =
  "Write a better instruction. Say what the task is, what form the answer takes, and any rule that these cases " +
  "reveal. Put it between <instruction> and </instruction>.";

const SCHEMA_REQUEST = REQUEST.replace(/Put it.*/, 'Reply with one JSON object that has it under "instruction".');
const rewritten = z.strictObject({ instruction: z.string().min(1) });

function rewritePrompt(instruction: string, attempts: string[], usesSchema: boolean): string {
  return [
    "An assistant was given this instruction.",
    `<current>\n${instruction || "(none)"}\n</current>`,
    "Here is how it did.",
    ...attempts.map((attempt) => `<attempt>\n${attempt}\n</attempt>`),
    usesSchema ? SCHEMA_REQUEST : REQUEST,
  ].join("\n\n");
}

/** Empty if there is none. A small model may only say the request again, tags and all. */
function instructionIn(reply: string): string {
  const match = [...saidIn(reply).matchAll(/<instruction>((?:(?!<instruction>).)*?)<\/instruction>/gs)].at(-1);
  return match && !REQUEST.includes(match[0]) ? at(match, 1).trim() : "";
}

export const gepa: Method<Settings, Search> = {
  needs: "rewards",
  episodes: "attempts",
  primitives: primitivesOfReflector,
  remembers: { part: "instruction", tokens: (context) => Math.min(4096, context / 16) },
  schedule(settings, rows, problem) {
    const { calls, batchSize } = settings;
    const selection = selectionSize(settings, rows);
    const least = 2 * (selection + batchSize);
    checkShortCalls(settings, problem);
    if (selection >= rows)
      problem(
        "selection",
        `takes ${selection} of ${counted(rows, "training row")}, and leaves none to learn from. Lower it, or add rows.`,
      );
    if (calls < least)
      problem("calls", `is ${calls}, but trying one rewrite takes ${least}. Raise it, or lower selection.`);
    // The most there can be: a step spends one batch at least.
    return stepsOnly(2 + Math.floor((calls - least) / batchSize), batchSize);
  },
  async step(context) {
    const { settings, examples, step, seed, memory, scratch, budget, tokenizer, attempt, reflect } = context;
    const mixed = shuffled(examples, seed, "selection");
    const selection = mixed.splice(0, selectionSize(settings, examples.length));
    const search = scratch ?? { inherited: memory.instruction ?? null, candidates: [], calls: 0 };
    const replaces = sharedSystem(examples);
    const instructionOf = (text: string | null) =>
      text === null ? (search.inherited ?? undefined) : { text, replaces };
    const run = (text: string | null, rows: Example[]): Promise<JudgedRollout[]> => {
      search.calls += rows.length;
      return attempt(rows, { memory: { ...memory, instruction: instructionOf(text) } });
    };
    const keep = async (text: string | null): Promise<number> =>
      search.candidates.push({ text, rewards: (await run(text, selection)).map(rewardOf) });

    let askedAgain = 0;
    /** In short calls, the child is its parent and a rule from each row that the parent got wrong. */
    async function childOf(parent: string, attempts: JudgedRollout[]): Promise<string> {
      const lacksAnswer = lacksAnswers(examples);
      if (lacksAnswer || !(settings.shortCalls ?? search.isShort)) {
        const shown = await Promise.all(
          attempts.map((rollout) => describe(rollout, settings.reflector.rowTokens, tokenizer)),
        );
        const usesSchema = settings.reflector.schema ?? (lacksAnswer && !settings.reflector.endpoint);
        const form = usesSchema ? { opens: "{", schema: z.toJSONSchema(rewritten) } : { opens: "<instruction>" };
        // Twice the budget, since a reply's length is only estimated.
        const [reply = ""] = await reflect([rewritePrompt(parent, shown, usesSchema)], { ...form, tokens: 2 * budget });
        const instruction = usesSchema ? objectIn(reply, rewritten)?.instruction.trim() : instructionIn(reply);
        const child = tokenizer.asPlainText(instruction ?? "");
        if (child || lacksAnswer || !mayUseShortCalls(settings)) return child;
        search.isShort = true;
        askedAgain = 1;
      }
      const missed = attempts.filter((rollout) => rewardOf(rollout) < 1);
      const rules = compact(await rulesFrom(missed, context));
      return rules.length > 0
        ? compact([parent, ...uniq(rules).filter((rule) => !parent.includes(rule))]).join("\n")
        : "";
    }

    async function rewrite(): Promise<Record<string, number>> {
      const parent = chooseParent(search.candidates, draw(seed, "parent", step));
      const rows = shuffled(mixed, seed, "rows", step).slice(0, settings.batchSize);
      const before = await run(parent.text, rows);
      if (before.every(isPerfect)) return { perfect: 1 };
      const child = await childOf(instructionOf(parent.text)?.text ?? replaces, before);
      if (!child) return { reflections: 1, unparsed: 1 };
      if ((await tokenizer.encodeOnce(child)).length > budget) return { reflections: 1, overBudget: 1 };
      const isNew = !search.candidates.some(({ text }) => text === child);
      if (!isNew || sum((await run(child, rows)).map(rewardOf)) <= sum(before.map(rewardOf)))
        return { reflections: 1, rejected: 1 };
      await keep(child);
      return { reflections: 1, accepted: 1 };
    }

    const spentBefore = search.calls;
    const counts = scratch ? await rewrite() : await keep(null).then(() => ({}));
    const best = maxBy(search.candidates, ({ rewards }) => mean(rewards));
    return {
      memory: { instruction: instructionOf(best?.text ?? null) },
      scratch: search,
      counts: { calls: search.calls - spentBefore, ...counts, ...(askedAgain > 0 && { askedAgain }) },
      done: search.calls + 2 * settings.batchSize + selection.length > settings.calls,
    };
  },
  shortfall({ accepted, reflections = 0, unparsed = 0 }) {
    if (accepted) return undefined;
    const tally = `Of ${counted(reflections, "reflection")}, ${unparsed} couldn't be parsed`;
    return unparsed > reflections / 2
      ? `no rewrite was kept. ${tally}. ${UNUSABLE_ADVICE}`
      : `no rewrite did better than its parent. ${tally}`;
  },
};
