// What a report opens with. The page and the terminal show the same words.

import type { Comparison } from "../../gain/stats/compare.js";
import { gainFormat, NATS } from "../../gain/stats/format.js";
import { sideOf } from "../../gain/stats/interval.js";
import type { Finding } from "../../gain/verdict/verdict.js";
import { counted, duration, table } from "../../support/words.js";
import type { Cost } from "../cost.js";

export interface Summary {
  finding: Finding;
  /** The answer, in one sentence. */
  title: string;
  /** Why phases learned nothing. They come before all else. */
  shortfalls: string[];
  /** Figures that come before the points. The first row is the header. */
  table?: string[][];
  /** Each answers one question that a reader has. */
  points: Point[];
  /** What a reader must not miss besides. */
  alerts: string[];
}

export interface Point {
  topic: string;
  text: string;
}

export function point(topic: string, ...sentences: (string | false | null | undefined)[]): Point[] {
  const text = sentences.filter(Boolean).join(" ");
  return text ? [{ topic, text }] : [];
}

export function natsPoint(hasLosses: boolean): Point[] {
  return point("Nats", hasLosses && NATS);
}

export function intervalSentence(
  comparison: Pick<Comparison, "interval" | "unit">,
  text = gainFormat(comparison),
): string {
  const reading =
    sideOf(comparison.interval) === 0
      ? "includes zero, so the difference may be noise"
      : "leaves out zero, so noise is an unlikely cause";
  return `The gain's 95% interval is ${comparison.interval.map(text).join(" to ")}. That ${reading}.`;
}

export function costText({ deviceSeconds, tokens, money }: Cost): string {
  const price = money === null ? "" : `, which cost ${money.toFixed(money < 0.1 ? 4 : 2)}`;
  return `${duration(deviceSeconds)} of device time and ${counted(tokens, "token")}${price}`;
}

export function summaryText({ title, table: rows, points, alerts }: Summary): string {
  return [
    `${title}.`,
    ...(rows ? [`\n${table(rows)}\n`] : []),
    ...points.map(({ topic, text }) => `${topic}: ${text}`),
    ...alerts.map((alert) => `Note: ${alert}`),
  ].join("\n");
}
