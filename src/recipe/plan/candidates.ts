// `choose`: every combination of the values that a phase lists.

import { isAbsolute } from "node:path";
import { omit } from "es-toolkit";
import { PLACE_KEYS } from "../../core/periods.js";
import { isDataset } from "../../hub/datasets.js";
import { anchorSourcesOf, type MethodSettings } from "../../learn/registry.js";
import { InputError } from "../../support/errors.js";
import { LIMITS } from "../../support/limits.js";
import { type Path, Problems } from "../../support/problems.js";
import { settingsText } from "../../support/words.js";
import { parseLeniently } from "../lenient.js";
import { setAt } from "../overrides.js";
import { phaseSchema, SELECTION_KEYS, type SelectionSettings } from "../schema.js";

const FIXED = ["method", "module", "writer", "online", "saveEvery", ...PLACE_KEYS, "name"];

export interface Candidate {
  /** Empty where the phase chooses nothing. */
  chosen: Record<string, unknown>;
  settings: MethodSettings & SelectionSettings;
}

/** Without `choose`, or if `choose` is invalid, the phase's settings are its one candidate. */
export function candidatesOf(settings: Candidate["settings"], phasePath: Path, problems: Problems): Candidate[] {
  const base = omit(settings, ["choose"]) as Candidate["settings"];
  const path = [...phasePath, "choose"];
  const unchosen = [{ chosen: {}, settings: base }];
  if (Object.keys(settings.choose ?? {}).length === 0) return unchosen;
  const faulty = (at: Path, message: string): Candidate[] => {
    problems.add(at, message);
    return unchosen;
  };
  let combinations: Candidate["chosen"][] = [{}];
  for (const [key, values] of Object.entries(settings.choose ?? {})) {
    if ([...FIXED, ...SELECTION_KEYS].includes(key.split(".")[0] ?? ""))
      return faulty([...path, key], "can't be chosen within a phase. To compare its values, use sweep.");
    if (combinations.length * values.length > LIMITS.candidates)
      return faulty(path, `makes more than ${LIMITS.candidates} candidates. List fewer values.`);
    combinations = combinations.flatMap((chosen) => values.map((value) => ({ ...chosen, [key]: value })));
  }

  const candidates: Candidate[] = [];
  for (const chosen of combinations) {
    const changed = structuredClone(base);
    const candidateProblems = new Problems("", () => undefined);
    try {
      for (const [key, value] of Object.entries(chosen)) setAt(changed, key, value, (what) => new InputError(what));
    } catch (error) {
      if (error instanceof InputError) return faulty(path, `has ${settingsText(chosen)}, but ${error.message}.`);
      throw error;
    }
    const parsed = parseLeniently(phaseSchema, changed, [], candidateProblems);
    const [problem] = candidateProblems.error().problems;
    if (!parsed || problem)
      return faulty(path, `has ${settingsText(chosen)}, but ${problem?.place} ${problem?.message}`);
    if ([anchorSourcesOf(parsed) ?? []].flat().some((source) => !isAbsolute(source) && !isDataset(source)))
      return faulty(path, "names a file of anchors. Name it in the phase's own kl, and choose kl.weight.");
    candidates.push({ chosen, settings: parsed });
  }
  return candidates;
}
