// A phase's gate: it asks the states around the phase, and says why the phase is refused if it is.

import type { UsedResult } from "../core/learner.js";
import { gateOf, type Selection, type Training } from "../core/plan.js";
import type { State } from "../core/state.js";
import { decidingAnswers, validate } from "../evaluate/during-training.js";
import { gateSets } from "../evaluate/schedule.js";
import { predictorOf } from "../evaluate/stored-answers.js";
import { type Harm, meets, probeHarm, validationHarm } from "../gain/gate.js";
import { gainWithUnit } from "../gain/stats/format.js";
import { at } from "../support/lists.js";
import { briefly, counted } from "../support/words.js";
import type { Context } from "./context.js";

/** Gives the reason to refuse a phase's saved state, or null. */
export type Gate = (trained: State) => Promise<string | null>;

const UNMET = {
  gain: "it learned nothing, since it does no better than its incoming state (gate.require is gain)",
  "clear-gain": "its validation rows show no gain beyond chance (gate.require is clear-gain)",
};

function harmText(where: string, rival: string, harm: Harm): string {
  return `on the ${where} it was worse than ${rival}, a gain of ${gainWithUnit(harm)}, and the margin is ${harm.margin}`;
}

/** Call before training, while the incoming state is loaded. What the gate asks is added to `used`. */
export async function openGate(
  training: Training,
  selection: Selection,
  { parent, base, used }: Record<"parent" | "base", State> & { used: UsedResult[] },
  context: Context,
): Promise<Gate | undefined> {
  const gate = gateOf(selection);
  if (!gate) return undefined;
  const sets = gateSets(training.period, selection, context);
  const periods = [...selection.earlier, training.period];

  async function probesOf(state: State) {
    const answers = await decidingAnswers(predictorOf(state, context), sets.probes, context);
    used.push(...answers.used);
    return answers.bySet;
  }
  async function answersOf(state: State) {
    const predictor = predictorOf(state, context);
    const validated = await validate(predictor, periods, selection.by, context);
    const losses = await decidingAnswers(predictor, sets.losses, context);
    used.push(...validated.used, ...losses.used);
    return { ...validated, losses: losses.bySet.flat(), probes: await probesOf(state) };
  }
  const incoming = await answersOf(parent);
  const baseProbes = await probesOf(base);

  return async (state) => {
    const trained = await answersOf(state);
    const harm = validationHarm(trained, incoming, gate.margin);
    if (harm)
      return harmText(
        `${counted(harm.rows, "validation row")} of ${briefly(harm.periods)}`,
        "its incoming state",
        harm,
      );
    const veto = probeHarm(
      gate.probes.map(({ margin }, place) => ({
        margin,
        trained: at(trained.probes, place),
        incoming: at(incoming.probes, place),
        base: at(baseProbes, place),
      })),
    );
    if (veto) {
      const rival = veto.against === "base" ? "the base model" : "its incoming state";
      return harmText(`${counted(veto.rows, "row")} of the probe ${briefly(veto.periods)}`, rival, veto);
    }
    return gate.require === "no-harm" || meets(gate.require, trained, incoming) ? null : UNMET[gate.require];
  };
}
