// `data` and `prompt` are mostly for filings. Other kinds of task refuse the settings that they would ignore.

import { FORMER_DEFAULTS } from "../store/former-defaults.js";
import { digest } from "../support/files/hash.js";
import { promptSettings } from "./filings/prepare/prompt.js";
import { dataSettings } from "./filings/settings.js";
import type { TaskDraft } from "./kind.js";

const FOR_ANY_KIND = [
  "maxTokens",
  "validation",
  "train",
  "eval",
  "allowOverlap",
  "overlap",
  "idConflicts",
  "numberRule",
  "formatAside",
  "textBos",
  "template",
];

/** A setting for filings that was silently ignored, such as the placebo, would mislead. */
export function refuseFilingSettings({ recipe, problems }: TaskDraft, kind: string): void {
  const defaults = { data: dataSettings.parse({}), prompt: promptSettings.parse({}) };
  for (const part of ["data", "prompt"] as const) {
    for (const [key, value] of Object.entries(recipe[part])) {
      const isDefault =
        FORMER_DEFAULTS[`${part}.${key}`] === value || digest([value]) === digest([Reflect.get(defaults[part], key)]);
      if (isDefault || FOR_ANY_KIND.includes(key)) continue;
      problems.add([part, key], `is for filings, but the recipe has ${kind}. Remove it.`);
    }
  }
}
