import type { DataSettings, ReadSettings } from "../settings.js";
import { column } from "./column.js";
import { direction } from "./direction.js";
import { relative } from "./relative.js";
import type { Target } from "./target.js";
import { text } from "./text.js";
import { volatility } from "./volatility.js";

const TARGETS = { direction, relative, volatility, column, text };

export function targetOf({ target = "direction" }: Pick<DataSettings, "target">): Target {
  return TARGETS[target];
}

export function readSettingsOf(data: DataSettings): ReadSettings {
  const { columns, dateOrder, decimal, encoding, horizon } = data;
  return { columns, dateOrder, decimal, encoding, horizon, labelColumn: targetOf(data).labelColumn };
}
