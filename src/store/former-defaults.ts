// Defaults that have changed. A stored run keeps those that it was made with, so that its results stand.

import { pickBy } from "es-toolkit";
import { at } from "../support/lists.js";

/** Values by key path. In a list, `*` stands for every item and a method's name for its phases: `phases.ttt.chunk`. */
export type Defaults = Record<string, unknown>;

/** What release 7ab7e41 did where a recipe omitted the setting. */
export const FORMER_DEFAULTS: Defaults = {
  "evaluate.matrix": "full",
  "data.entry": "filing-day",
  "data.pricesAdjusted": true,
  "data.idConflicts": "allow",
  "data.overlap": "report",
  "data.copiedText": "included",
  "data.numberRule": "last",
  "data.formatAside": false,
  "data.textBos": false,
  "report.clusterBy": "row",
  "phases.ttt.chunksPerRow": null,
  "phases.ttt.moduleStepLimit": null,
  "phases.sdpo.teacherRate": 0.05,
  "phases.*.kl.anchors": 64,
  "phases.choosingKl.kl": { anchors: 64 },
  "phases.replaying.replayBy": "row",
  "phases.gated.gate.require": "no-harm",
  "phases.gated.gate.probes": false,
};

type Section = Record<string, unknown>;

/** Names in a key path for the phases that had a default whatever their method. */
const PHASE_KINDS: Record<string, (phase: Section, recipe: Section) => boolean> = {
  choosingKl: ({ choose }) => Object.keys(choose ?? {}).some((key) => key.startsWith("kl.")),
  gated: ({ gate }) => Boolean(gate),
  // Online phases, and those with validation rows, already replayed by period.
  replaying: ({ replay, choose, online }, { data }) =>
    Boolean(replay || Object(choose).replay) && !online && !Object(data).validation,
};

/** The objects in `value` that hold the last key of `path`. */
function sectionsAt(value: unknown, [key = "", ...rest]: string[], recipe = value as Section): Section[] {
  if (typeof value !== "object" || value === null) return [];
  if (!Array.isArray(value)) {
    const section = value as Section;
    if (rest.length === 0) return [section];
    // `gate: true` is short for an empty section, which can hold defaults.
    if (section[key] === true) section[key] = {};
    return sectionsAt(section[key], rest, recipe);
  }
  return value
    .filter((item) => key === "*" || item?.method === key || PHASE_KINDS[key]?.(Object(item), recipe))
    .flatMap((item) => sectionsAt(item, rest, recipe));
}

/** The former defaults that apply to a stored recipe. A method that is added to it later gets today's defaults. */
export function formerDefaultsOf(recipe: object): Defaults {
  return pickBy(FORMER_DEFAULTS, (_, key) => sectionsAt(recipe, key.split(".")).length > 0);
}

/** Fills the settings that `recipe` omits, in place, and returns the defaults that were used. */
export function fillDefaults(recipe: object, defaults: Defaults): Defaults {
  return pickBy(defaults, (value, key) => {
    const path = key.split(".");
    const name = at(path, path.length - 1);
    // A recipe may leave out a whole section, such as `report`.
    if (path.length === 2) (recipe as Section)[at(path, 0)] ??= {};
    const unset = sectionsAt(recipe, path).filter((settings) => settings[name] === undefined);
    for (const settings of unset) settings[name] = structuredClone(value);
    return unset.length > 0;
  });
}
