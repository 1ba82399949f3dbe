import { bagOfWords } from "./bag-of-words.js";
import type { ControlDescriptor } from "./control.js";
import { openBook } from "./open-book.js";
import { bestSentence, retrieval } from "./retrieval.js";
import { fastWeightsOff, previous, reset, stateless } from "./states.js";

/** In the order in which reports show them. */
export const CONTROLS = [stateless, reset, fastWeightsOff, previous, bagOfWords, retrieval, bestSentence, openBook];

export const CONTROL_NAMES = CONTROLS.map(({ name }) => name);

/** The controls that run, given the recipe's `evaluate`. */
export function enabledControls({ controls }: { controls: string[] }): ControlDescriptor[] {
  return CONTROLS.filter(({ name, runsByDefault }) => runsByDefault || controls.includes(name));
}

export function controlsNeeding(need: ControlDescriptor["needs"][number], evaluate: { controls: string[] }): string[] {
  return enabledControls(evaluate).flatMap(({ name, needs }) => (needs.includes(need) ? name : []));
}

/** Whether each phase must be trained a second time, from the base model. */
export function trainsResets(evaluate: { controls: string[] }): boolean {
  return enabledControls(evaluate).some(({ predicts }) => "state" in predicts && predicts.state === "reset");
}
