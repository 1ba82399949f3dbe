// The patterns that llguidance is given must admit exactly what a schema's own does.
import fc from "fast-check";
import { expect, test } from "vitest";
import { FORMAT_PATTERNS } from "../../src/core/schemas/formats.js";
import { grammarPatterns } from "../../src/core/schemas/patterns.js";

function admitter(pattern) {
  const rewritten = grammarPatterns(pattern);
  expect(rewritten.join()).not.toMatch(/\(\?[=!]/);
  const regExps = rewritten.map((rust) => new RegExp(rust.replaceAll("\\x{", "\\u{"), "u"));
  return (text) => regExps.every((regExp) => regExp.test(text));
}

test.each([
  ["Pydantic's Decimal", String.raw`^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$`, "+-.01"],
  ["one with few digits", String.raw`^(?!^[-+.]*$)[+-]?0*(?:\d{0,2}|(?=[\d.]{1,4}0*$)\d{0,2}\.\d{0,1}0*$)$`, "-.01"],
  ["an address", String.raw`^(?!\.)(?!.*\.\.)([a-z.]*)[a-z]@([a-z]+\.)+[a-z]$`, "aaa.@"],
  ["zod's duration", String.raw`^P(?:(\d+W)|(?!.*W)(?=\d|T\d)(\d+D)?(T(?=\d)(\d+H)?)?)$`, "PP11WDTH"],
  ["a password", String.raw`^(?=.*[A-Z])(?=.*\d).{3,}$`, "aA1\n"],
  ["a search", "a(?!b)|^c(?=c)", "abc"],
])("a pattern that looks ahead is rewritten without loss: %s", (_, pattern, alphabet) => {
  const admits = admitter(pattern);
  const original = new RegExp(pattern, "u");
  const texts = fc.sample(fc.string({ unit: fc.constantFrom(...alphabet), maxLength: 6 }), {
    seed: 1,
    numRuns: 20_000,
  });
  expect(texts.filter((text) => admits(text) !== original.test(text))).toEqual([]);
  expect(texts.some(admits)).toBe(true);
});

test.each([
  ["date", ["2024-02-29"], ["2023-02-29", "0000-01-01"]],
  ["date-time", ["2027-01-03T09:30:00Z", "2027-01-03T09:30:00.25-05:00"], ["2027-01-03T09:30:60Z"]],
  ["duration", ["P1Y2M3DT4H5M6S", "PT90M", "P2W"], ["P", "P1DT"]],
  ["email", ["first.o'last+tag@mail.my-firm.example"], ["a@b", "a..b@c.de"]],
  ["uri", ["https://a.example:8080/p/%20?q=1&r#s", "postgres://u:p@db/x", "mailto:a@b.example"], ["http://a:99999"]],
])("the format %s admits its ordinary values", (format, good, bad) => {
  expect([...good, ...bad].filter(admitter(FORMAT_PATTERNS.get(format)))).toEqual(good);
});
