// The headings, paragraphs, list items and table rows of a web page, without its scripts and navigation.

import { isHidden } from "../../filings/documents/html.js";
import { visitElements } from "../../filings/documents/html-parser.js";
import { type Content, type Part, plain, rowText } from "./content.js";

interface Element {
  name: string;
  attributes: Record<string, string>;
  children: (Element | string)[];
}

/** Old pages leave thousands of tags unclosed. Elements deeper than this are merged, to bound the recursion. */
const MAX_DEPTH = 200;
const BLOCK =
  /^(?:address|article|aside|blockquote|body|caption|center|dd|details|div|dl|dt|figcaption|figure|footer|h[1-6]|header|hr|li|main|ol|p|pre|section|summary|table|td|th|tr|ul)$/;
const CONTENT = /^(?:main|article|section)$/;
const NOT_CONTENT = /^(?:nav|noscript|svg|button|select|dialog|iframe)$/;
const NAVIGATION_ROLE = /^(?:navigation|banner|contentinfo|search|menu|menubar|dialog)$/;
const NAVIGATION_NAME = /(?:^|\s)(?:nav|navbar|navigation|breadcrumbs?|headerlink|skip-link|cookie-banner)(?:\s|$)/i;
const PUBLISHED = /^(?:article:published_time|datepublished|date|dc\.date(?:\.issued)?|dcterms\.(?:issued|date))$/i;

function treeOf(html: string): { root: Element; elements: Element[] } {
  const root: Element = { name: "body", attributes: {}, children: [] };
  const open = [root];
  const elements: Element[] = [];
  visitElements(html, {
    open(name, attributes) {
      const parent = open.at(-1) ?? root;
      const element: Element = { name, attributes, children: [] };
      parent.children.push(element);
      elements.push(element);
      open.push(open.length < MAX_DEPTH ? element : parent);
    },
    close: () => open.pop(),
    text: (text) => open.at(-1)?.children.push(text),
  });
  return { root, elements };
}

function isLeftOut({ name, attributes }: Element): boolean {
  const isNavigation =
    NAVIGATION_ROLE.test(attributes.role ?? "") || NAVIGATION_NAME.test(`${attributes.class} ${attributes.id}`);
  return isHidden(name, attributes) || NOT_CONTENT.test(name) || (isNavigation && name !== "body");
}

function textIn({ children }: Element): string {
  const texts = children.map((child) => {
    if (typeof child === "string") return child;
    if (isLeftOut(child)) return "";
    return child.name === "br" || BLOCK.test(child.name) ? `${textIn(child)}\n` : textIn(child);
  });
  return texts.join("");
}

/** The outermost elements below `parent` whose names match. */
function find(parent: Element, name: RegExp): Element[] {
  return parent.children.flatMap((child) => {
    if (typeof child === "string" || isLeftOut(child)) return [];
    return name.test(child.name) ? [child] : find(child, name);
  });
}

/** A cell's text stands in each row that it spans. Across columns, only a header's does. */
function gridOf(rows: Element[], headerRows: number): string[][] {
  const grid: string[][] = rows.map(() => []);
  for (const [top, row] of rows.entries()) {
    let left = 0;
    for (const cell of find(row, /^t[dh]$/)) {
      while (grid[top]?.[left] !== undefined) left++;
      const text = plain(textIn(cell));
      const width = Math.min(Number(cell.attributes.colspan) || 1, 100);
      for (const line of grid.slice(top, top + (Number(cell.attributes.rowspan) || 1))) {
        for (let column = 0; column < width; column++)
          line[left + column] = column === 0 || top < headerRows ? text : "";
      }
    }
  }
  return grid;
}

function tableTexts(table: Element): string[] {
  const rows = find(table, /^tr$/).filter((row) => plain(textIn(row)));
  const marked = find(table, /^thead$/).flatMap((head) => find(head, /^tr$/));
  const isHeader = (row: Element): boolean =>
    marked.includes(row) || find(row, /^td$/).every((cell) => !plain(textIn(cell)));
  const markedRows = rows.findIndex((row) => !isHeader(row));
  // Two unmarked columns are more often names and values than a header and its rows.
  const hasUnmarkedHeader = rows.length > 1 && rows[0] !== undefined && find(rows[0], /^td$/).length > 2;
  const headerRows = markedRows > 0 ? markedRows : Number(hasUnmarkedHeader);
  const grid = gridOf(rows, headerRows);
  const header = grid.slice(0, headerRows);
  const columns = Array.from(header.at(-1) ?? [], (_, column) =>
    plain([...new Set(header.map((line) => line[column]))].join(" ")),
  );
  const captions = find(table, /^caption$/).map(textIn);
  return [...captions, ...grid.slice(headerRows).map((cells) => rowText(cells, columns))];
}

function partsOf(root: Element): Part[] {
  const parts: Part[] = [];
  let pending = "";
  const addText = (source: string): void => {
    const text = plain(source);
    if (text) parts.push({ kind: "text", text });
  };
  const flush = (): void => {
    addText(pending);
    pending = "";
  };
  const visit = (node: Element | string, inContent: boolean): void => {
    if (typeof node === "string") {
      pending += node;
      return;
    }
    const { name, children } = node;
    // A site's own header, footer and sidebar lie outside its content. A header with the main heading is the page's.
    const isFrame = !inContent && /^(?:header|footer|aside)$/.test(name) && find(node, /^h1$/).length === 0;
    if (isLeftOut(node) || isFrame) return;
    if (BLOCK.test(name) || name === "br") flush();
    if (/^h[1-6]$/.test(name) && find(node, /^(?:p|div)$/).length < 2) {
      const text = plain(textIn(node));
      if (text) parts.push({ kind: "heading", level: Number(name[1]), text });
    } else if (name === "pre") {
      const text = textIn(node).trimEnd();
      if (text) parts.push({ kind: "code", text });
    } else if (name === "table" && isData(node)) {
      for (const text of tableTexts(node)) addText(text);
    } else {
      for (const child of children) visit(child, inContent || CONTENT.test(name));
    }
    if (BLOCK.test(name)) flush();
  };
  visit(root, root.name === "main");
  flush();
  return parts;
}

/** A table that holds headings or other tables lays out a page. */
function isData(table: Element): boolean {
  return find(table, /^(?:h[1-6]|table)$/).length === 0 && find(table, /^tr$/).length > 1;
}

function publishedIn(elements: Element[]): string | undefined {
  for (const { name, attributes, children } of elements) {
    const key = attributes.property ?? attributes.itemprop ?? attributes.name ?? "";
    if (PUBLISHED.test(key) && (name === "meta" || name === "time")) return attributes.content ?? attributes.datetime;
    const linked =
      attributes.type === "application/ld+json" && children.join("").match(/"datePublished"\s*:\s*"(.+?)"/);
    if (linked) return linked[1];
  }
  // Of several times, none is known to be the page's.
  const [time, other] = elements.filter(({ name, attributes }) => name === "time" && attributes.datetime);
  return other ? undefined : time?.attributes.datetime;
}

export function htmlContent(html: string): Content {
  const { root, elements } = treeOf(html);
  const [main = root, otherMain] = find(root, /^main$/);
  const title = elements.find(({ name }) => name === "title");
  return {
    parts: partsOf(otherMain ? root : main),
    metadataTitle: title && plain(textIn(title)),
    publishedDate: publishedIn(elements),
  };
}
