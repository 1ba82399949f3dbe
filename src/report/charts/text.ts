// Fitting a chart's text. Nothing is cut short, since two names may differ only at their ends.

import { sumBy } from "es-toolkit";

/** Breaks lines after a separator where there is one. */
export function wrapped(text: string, columns: number): string {
  const line = new RegExp(`.{1,${columns}}(?:$|(?<=[ _/-]))|.{${columns}}`, "gsu");
  return (text.match(line) ?? []).join("\n");
}

/** A Vega expression that labels each of `names` in lines of at most `columns` characters. */
export function wrappedLabels(names: string[], columns: number): string {
  const labels = names.map((name) => wrapped(name, columns));
  return `${JSON.stringify(labels)}[indexof(${JSON.stringify(names)}, datum.value)]`;
}

function widthInEms(character: string): number {
  if (/[fijlrt ().,:/-]/.test(character)) return 0.33;
  if (/[A-Z]/.test(character)) return 0.72;
  return /[mw%]|[^ -ӿ]/u.test(character) ? 1 : 0.58;
}

/** About Helvetica's widths. With no canvas, Vega takes 0.8 em for every character, which leaves a narrow chart no room. */
export function textWidth({ fontSize = 11 }: { fontSize?: number }, text: unknown): number {
  return Math.ceil(fontSize * sumBy([...String(text ?? "")], widthInEms));
}
