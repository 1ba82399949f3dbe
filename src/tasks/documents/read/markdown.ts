// Markdown is rendered and then read as HTML, which it may hold anyway.

import { Marked } from "marked";
import { parseDocument } from "yaml";
import { findColumns } from "../../filings/tables/table.js";
import { type Content, plain } from "./content.js";
import { htmlContent } from "./html.js";

const FRONT_MATTER = /^\s*(---|\+\+\+)[ \t]*\n(?=(?:#.*\n)*[\w"' -]+[:=])([\s\S]*?)\n(?:\1|\.\.\.)[ \t]*(?:\n|$)/;
const FRONT_MATTER_KEYS = { title: "title", date: "date published publishdate pubdate created" };
const INLINE_TAG = /^<(?:!--|\/?(?:a|abbr|b|br|code|del|div|em|i|img|kbd|li|p|small|span|strong|sub|sup|u|ul)[\s/>])/i;

const markdown = new Marked({
  renderer: {
    // In running text, List<T> or <script> is a word that its writer forgot to quote.
    html: ({ text, block }) => (block || INLINE_TAG.test(text) ? text : text.replaceAll("<", "&lt;")),
    checkbox: ({ checked }) => (checked ? "Done: " : "To do: "),
  },
});

/** Each line is parsed alone, so that a fault in another key, such as an unquoted colon, loses nothing. */
function fieldsOf(frontMatter: string): Record<string, string> {
  const entries = frontMatter.split(/\n(?=\S)/).flatMap((entry) => {
    const [, key, value = ""] = entry.match(/^([\w-]+)\s*[:=](.*)$/s) ?? [];
    const parsed = parseDocument(`value: ${value}`, { schema: "failsafe" });
    const scalar = parsed.errors.length === 0 && parsed.get("value");
    const text = plain(typeof scalar === "string" ? scalar : value);
    return key && text ? [[key, text]] : [];
  });
  return Object.fromEntries(entries);
}

/** Takes the title and date from YAML or TOML front matter, and has `read` read the rest. */
export function withFrontMatter(source: string, read: (body: string) => Content): Content {
  const [whole = "", , frontMatter = ""] = source.match(FRONT_MATTER) ?? [];
  const fields = fieldsOf(frontMatter);
  const { title, date } = findColumns(Object.keys(fields), FRONT_MATTER_KEYS, {});
  return { ...read(source.slice(whole.length)), statedTitle: title && fields[title], statedDate: date && fields[date] };
}

export function markdownContent(source: string): Content {
  // Outside an article, an <aside> would be left out as a site's sidebar.
  return { parts: htmlContent(`<article>${markdown.parse(source, { async: false })}</article>`).parts };
}
