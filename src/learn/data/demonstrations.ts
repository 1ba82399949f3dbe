// A teacher's episodes that passed, as rows to imitate. They are played once, before the phase's first step, and stored.

import { group } from "d3-array";
import { chunk, minBy, range, sumBy } from "es-toolkit";
import { z } from "zod";
import { type Actor, modelActor, remoteActor, solverActor } from "../../core/episodes/actors.js";
import type { EnvironmentClient, Trajectory } from "../../core/episodes/environment.js";
import { rowsOfTurns, sampledTurns } from "../../core/episodes/history.js";
import { play } from "../../core/episodes/play.js";
import { endpointSettings } from "../../core/generate/endpoint-settings.js";
import type { Example, UsedResult } from "../../core/learner.js";
import type { LoadedModel } from "../../core/session.js";
import type { State } from "../../core/state.js";
import { stopwatch } from "../../engines/stopwatch.js";
import type { EvaluationContext } from "../../evaluate/context.js";
import { blocksOfEpisodes } from "../../evaluate/episodes.js";
import { type Spent, storedResult } from "../../store/run/results.js";
import { digest } from "../../support/files/hash.js";
import { meter } from "../../support/job.js";
import { seedFrom } from "../../support/random.js";
import { count, counted } from "../../support/words.js";

export const teacherSettings = z.object({
  teacher: z
    .union([z.enum(["solver", "self"]), endpointSettings], { error: "must be solver, self or { url, model }" })
    .optional()
    .describe(
      "In an environment, whose episodes are imitated: `solver`, `self` or `{ url, model }`. By default its solver, if it has one.",
    ),
  teacherSamples: z
    .int()
    .positive()
    .optional()
    .describe("Episodes for each case, of which the shortest that passed is kept. By default 1, and 4 for `self`."),
  teacherTemperature: z
    .number()
    .min(0)
    .optional()
    .describe("Of their replies. By default 1 for several episodes, and else 0."),
});

type TeacherSettings = z.output<typeof teacherSettings>;

export function teachingOf(settings: object, hasSolver: boolean) {
  const { teacher = hasSolver ? "solver" : "self", ...teaching } = settings as TeacherSettings;
  const samples = teaching.teacherSamples ?? (teacher === "self" ? 4 : 1);
  const temperature = teaching.teacherTemperature ?? Number(samples > 1);
  // An endpoint's address may change.
  return {
    teacher,
    samples,
    temperature,
    identity: [typeof teacher === "string" ? teacher : [teacher.model], samples, temperature],
  };
}

/** Null for a case that no episode passed. */
type Demonstrated = Spent & { trajectories: (Trajectory | null)[] };

async function demonstrate(
  examples: Example[],
  environment: EnvironmentClient,
  settings: object,
  { parent, loaded }: { parent: State; loaded: LoadedModel },
  context: EvaluationContext,
): Promise<Demonstrated & UsedResult> {
  const { task, recipe, plan, job } = context;
  const period = examples[0]?.period ?? "";
  const { teacher, samples, temperature, identity } = teachingOf(settings, environment.solve !== undefined);
  const { key, stored, store } = await storedResult<Demonstrated>(
    {
      demonstrations: [task.summary({ period, kind: "train" })?.content, digest(examples.map(({ id }) => id))],
      teaching: [identity, recipe.seed],
      checkpoint:
        teacher === "self" ? parent.checkpoint.digest : [plan.model.digest, plan.model.template, loaded.context],
      memory: parent.memory,
    },
    context,
  );
  const done = stored ?? { trajectories: [], tokens: 0, deviceSeconds: 0 };
  const policy = { engine: loaded.engine, tokenizer: loaded.tokenizer, memory: parent.memory, job };
  const drawing = { temperature, topP: 1, onSpent: (tokens: number) => (done.tokens += tokens) };
  const actor: Actor =
    typeof teacher === "object"
      ? remoteActor(teacher, policy, drawing, job)
      : teacher === "solver" && environment.solve
        ? solverActor(environment.solve, policy)
        : modelActor(policy, drawing);

  const report = meter(
    job,
    `Playing the teacher's episodes of ${period}`,
    "episodes",
    examples.length * samples,
    done.trajectories.length * samples,
  );
  for (const block of blocksOfEpisodes(examples.slice(done.trajectories.length), environment, samples)) {
    const elapsed = stopwatch(loaded.engine);
    const before = done.trajectories.length * samples;
    const entries = block.flatMap(({ id, case: played = { id } }) =>
      range(samples).map((sample) => ({ case: played, seed: seedFrom(recipe.seed, "teacher", id, sample) })),
    );
    const table = { environment, actor, promptContext: policy, context: loaded.context, job };
    for (const tries of chunk(await play(entries, table, (ended) => report(before + ended)), samples)) {
      const passed = tries.filter(({ failure }) => failure === null);
      done.trajectories.push(minBy(passed, ({ turns }) => sumBy(turns, ({ tokens }) => tokens.length)) ?? null);
    }
    if (teacher === "self") done.deviceSeconds += elapsed();
    await store(done);
  }
  const passed = count(done.trajectories.filter(Boolean).length);
  job.emit({
    type: "info",
    message: `The teacher passed ${passed} of ${counted(examples.length, "case")} of ${period}`,
  });
  return { ...done, key };
}

/** An environment's case gets its teacher's rows, or none. `loaded` must hold the parent's weights. */
export async function withDemonstrations(
  examples: Example[],
  settings: object,
  start: { parent: State; loaded: LoadedModel },
  context: EvaluationContext,
): Promise<{ examples: Example[]; used: UsedResult[] }> {
  const taught = new Map<Example, Example>();
  const used: UsedResult[] = [];
  const promptContext = { tokenizer: start.loaded.tokenizer, memory: start.parent.memory };
  for (const [period, cases] of group(new Set(examples), (example) => example.period)) {
    const environment = context.task.environment(period);
    if (!environment) continue;
    const { trajectories, ...spent } = await demonstrate(cases, environment, settings, start, context);
    used.push(spent);
    for (const [place, example] of cases.entries()) {
      const trajectory = trajectories[place];
      taught.set(example, {
        ...example,
        rows: trajectory ? rowsOfTurns(await sampledTurns(trajectory, promptContext), example.id) : [],
      });
    }
  }
  return { examples: examples.map((example) => taught.get(example) ?? example), used };
}
