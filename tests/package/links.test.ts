import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { marked } from "marked";
import { globSync } from "tinyglobby";
import { expect, test } from "vitest";
import { packageFolder } from "../../src/support/places.js";
import { text } from "../helpers/files.js";

function tokensOf(page, types) {
  const found = [];
  marked.walkTokens(marked.lexer(text(packageFolder, page)), (token) => {
    if (types.includes(token.type)) found.push(token);
  });
  return found;
}

/** As GitHub derives them from the headings. */
function anchorsOf(page) {
  return tokensOf(page, ["heading"]).map((heading) =>
    heading.text
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, "")
      .replaceAll(" ", "-"),
  );
}

function resolves(path, anchor) {
  return existsSync(join(packageFolder, path)) && (!anchor || anchorsOf(path).includes(anchor));
}

const filesOf = (...patterns) => globSync(patterns, { cwd: packageFolder });
const brokenAmong = (links) => links.filter(({ isSound }) => !isSound).map(({ file, href }) => `${file}: ${href}`);

test("every relative link in the manual leads to a file and a heading", () => {
  const links = filesOf("*.md", "docs/*.md").flatMap((file) =>
    tokensOf(file, ["link", "image"])
      .filter(({ href }) => !URL.canParse(href))
      .map(({ href }) => {
        const [path, anchor] = href.split("#");
        return { file, href, isSound: resolves(path ? join(dirname(file), path) : file, anchor) };
      }),
  );
  expect(links).not.toEqual([]);
  expect(brokenAmong(links)).toEqual([]);
});

test("every page that the code or a recipe names exists", () => {
  const links = filesOf("{src,kernel,integrations,gpu-check,scripts,bench,recipes}/**/*.{ts,tsx,py,sh,yaml}").flatMap(
    (file) =>
      [...text(packageFolder, file).matchAll(/(?<![\w/])(docs\/[\w-]+\.md)(?:#([\w-]+))?/g)].map(
        ([href, path, anchor]) => ({ file, href, isSound: resolves(path, anchor) }),
      ),
  );
  expect(links).not.toEqual([]);
  expect(brokenAmong(links)).toEqual([]);
});
