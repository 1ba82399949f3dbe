// The top of every page: plain sentences, and then one chart.

import type { JSX, RenderableProps } from "preact";
import type { Drawn } from "../charts/figure.js";
import type { Summary } from "../summary/summary.js";
import { Figures, type Link, LinkTo, Table } from "./parts.js";

/** On a narrow screen an interval goes below its figure, so that the chain and its first controls stay in view. */
function withIntervalApart(cell: string): JSX.Element | string {
  const [, figure, interval] = cell.match(/^(.*% )(\(.*\))$/) ?? [];
  if (!interval) return cell;
  return (
    <>
      {figure}
      <span>{interval}</span>
    </>
  );
}

type OpeningProps = RenderableProps<{ summary: Summary; facts: string[]; back?: Link | undefined; chart: Drawn[] }>;

export function Opening({ summary, facts, back, chart, children }: OpeningProps): JSX.Element {
  const { finding, title, shortfalls, table, points, alerts } = summary;
  const warnings = (texts: string[]): JSX.Element[] => texts.map((text) => <p class="warning">{text}</p>);
  return (
    <>
      <header class={finding}>
        {warnings(shortfalls)}
        <p class="aside">
          {back && (
            <>
              <LinkTo {...back} />
              {" · "}
            </>
          )}
          {facts.join(" · ")}
        </p>
        <h1>{title}</h1>
        {table && <Table rows={table.map((row) => row.map(withIntervalApart))} />}
        {points.map(({ topic, text }) => (
          <p>
            <strong>{topic}: </strong>
            {text}
          </p>
        ))}
        {warnings(alerts)}
      </header>
      <Figures of={chart} />
      {children}
    </>
  );
}
