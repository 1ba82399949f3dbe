// The top of every page: plain sentences, and then one chart.

import type { JSX, RenderableProps } from "preact";
import type { Drawn } from "../charts/figure.js";
import type { Summary } from "../summary/summary.js";
import { Figures, Table } from "./parts.js";

export interface Link {
  text: string;
  /** Relative to the page. */
  path: string;
}

export function LinkTo({ text, path }: Link): JSX.Element {
  return <a href={`./${path.split("/").map(encodeURIComponent).join("/")}`}>{text}</a>;
}

/** On a narrow screen an interval goes below its figure, so that the chain and its first controls stay in view. */
function withIntervalApart(cell: string): JSX.Element {
  const [, figure = cell, interval] = cell.match(/^(.*% )(\(.*\))$/) ?? [];
  return (
    <>
      {figure}
      {interval && <span>{interval}</span>}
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
