// Preact escapes every value, and the policy lets the page neither run a script nor fetch anything.
import type { ComponentChildren, JSX, RenderableProps } from "preact";
import { renderToString } from "preact-render-to-string";
import type { Drawn, Figure } from "../charts/figure.js";
import { STYLE } from "./style.js";

export interface Section {
  id: string;
  title: string;
  body: JSX.Element;
}

/** Leaves out figures that have no rows. */
export type Painter = (figures: Figure[]) => Promise<Drawn[]>;

/** No section, if none of its figures has anything to show. */
export async function charted(
  id: string,
  title: string,
  figures: Promise<Drawn[]>,
  lead: ComponentChildren,
  after?: ComponentChildren,
): Promise<Section[]> {
  const drawn = await figures;
  const body = (
    <>
      <p>{lead}</p>
      <Figures of={drawn} />
      {after}
    </>
  );
  return drawn.length > 0 ? [{ id, title, body }] : [];
}

/** No section, if the table has only its header. */
export function tabled(id: string, title: string, lead: ComponentChildren, rows: string[][]): Section[] {
  const body = (
    <>
      <p>{lead}</p>
      <Table rows={rows} />
    </>
  );
  return rows.length > 1 ? [{ id, title, body }] : [];
}

const STATIC_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";

export function documentText(title: string, body: JSX.Element, policy = STATIC_POLICY): string {
  const page = (
    <html lang="en">
      <head>
        <meta charset="utf-8" />
        <meta http-equiv="Content-Security-Policy" content={policy} />
        <meta name="viewport" content="width=device-width, initial-scale=1" />
        <link rel="icon" href="data:," />
        <title>{`${title}: gainchain report`}</title>
        <style dangerouslySetInnerHTML={{ __html: STYLE }} />
      </head>
      <body>{body}</body>
    </html>
  );
  return `<!doctype html>\n${renderToString(page)}\n`;
}

export function pageText(title: string, header: JSX.Element, sections: Section[]): string {
  const body = (
    <>
      {header}
      <nav>
        {sections.map(({ id, title }) => (
          <a href={`#${id}`}>{title}</a>
        ))}
      </nav>
      {sections.map(({ id, title, body }) => (
        <section id={id}>
          <h2>{title}</h2>
          {body}
        </section>
      ))}
    </>
  );
  return documentText(title, body);
}

export interface Link {
  text: string;
  /** Relative to the page. */
  path: string;
}

export function LinkTo({ text, path }: Link): JSX.Element {
  return <a href={`./${path.split("/").map(encodeURIComponent).join("/")}`}>{text}</a>;
}

export function Figures({ of }: { of: Drawn[] }): JSX.Element {
  return (
    <div class="figures">
      {of.map(({ title, svg, files }) => (
        <figure>
          <div role="img" aria-label={title} dangerouslySetInnerHTML={{ __html: svg }} />
          {files && (
            <figcaption class="aside links">
              <LinkTo text="SVG" path={files.svg} />
              <LinkTo text="CSV" path={files.csv} />
            </figcaption>
          )}
        </figure>
      ))}
    </div>
  );
}

/** A table with more columns than this doesn't fit a phone, which shows each of its rows as a block. */
const PHONE_COLUMNS = 4;

interface TableProps {
  /** The first row is the header, which is plain text. */
  rows: ComponentChildren[][];
  /** The class of each row after the header. */
  rowClasses?: string[];
}

export function Table({ rows: [header = [], ...rows], rowClasses }: TableProps): JSX.Element {
  const isWide = header.length > PHONE_COLUMNS;
  return (
    <div class="scroll">
      <table class={isWide ? "wide" : undefined}>
        <thead>
          <tr>
            {header.map((name) => (
              <th>{name}</th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row, position) => (
            <tr class={rowClasses?.[position]}>
              {row.map((cell, column) => (
                <td data-label={isWide ? String(header[column]) : undefined}>{cell}</td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

/** By its `id`, the live page keeps it open or shut when others come before it. */
export function Folded({
  id,
  title,
  open,
  children,
}: RenderableProps<{ id?: string; title: string; open?: boolean }>): JSX.Element {
  return (
    <details id={id} open={open}>
      <summary>{title}</summary>
      {children}
    </details>
  );
}

export function List({ items }: { items: string[] }): JSX.Element {
  return (
    <ul>
      {items.map((item) => (
        <li>{item}</li>
      ))}
    </ul>
  );
}
