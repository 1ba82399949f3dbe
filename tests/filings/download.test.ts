import { readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { range } from "es-toolkit";
import { expect, test } from "vitest";
import { InputError, StoppedError } from "../../src/index.js";
import { addDays } from "../../src/tasks/filings/dates.js";
import { gainchain } from "../helpers/command.js";
import { scratch, text, write } from "../helpers/files.js";
import { read } from "../helpers/filings.js";
import { company, discussionOf } from "../helpers/mock-edgar.js";
import { contact, edgarOf } from "./edgar.js";

test("tickers and CIKs become a folder that is read as it is, with Item 7 from its exhibit and the header's time", async () => {
  const companies = [company(1, "BRK-B", range(2012, 2019), "=SUM(1)"), company(2, null, [2016], "Gone Inc")];
  const { get, out, requests, index } = await edgarOf(companies);
  expect(await get(["\uFEFFbrk.b,\r", 2, "CIK0000000001"], { years: "2014–2017" })).toMatchObject({
    fetched: 5,
    present: 0,
    missing: [],
  });
  const { filings, warnings } = await read(out, { set: ["data.target=text", "data.allowOverlap=true"] });
  expect([warnings, filings.map(({ ticker, filingDate }) => `${ticker} ${filingDate}`)]).toEqual([
    "",
    [...range(2014, 2018).map((year) => `BRK-B ${year}-03-02`), "null 2016-03-02"],
  ]);
  expect(filings.at(-1).sections["7"]).toContain(discussionOf("Gone Inc", 2016));
  expect(gunzipSync(readFileSync(filings[0].file)).toString()).not.toContain("logo.jpg");
  expect(text(index)).toContain(",BRK-B,'=SUM(1),10-K,2014-03-02,2014-03-02 16:30:00");
  expect(new Set(requests.map(({ agent }) => agent))).toEqual(new Set(["Zoe Example zoe@example.org"]));
  // Nine requests in a row span eight gaps of at least a tenth of a second.
  expect(Math.min(...requests.slice(8).map(({ at }, place) => at - requests[place].at))).toBeGreaterThan(800);
});

test("a later call fetches only what is new, keeps the user's changes, and restores a lost index", async () => {
  const companies = [company(1, "AAA", range(2012, 2018))];
  const { get, out, requests, fetched, index } = await edgarOf(companies);
  await get(["AAA"], { years: 2017 });
  expect(requests.filter(({ path }) => path.includes("-submissions-"))).toEqual([]);
  write(join(out, "notes.md"), "Mine.");
  write(index, `\uFEFF${text(index).replace(",AAA,", ",OLD,").replaceAll("\n", "\r\n").trim()}`);
  companies[0] = company(1, "NEW", range(2012, 2020));
  expect([await get([1], { years: "2017-" }), fetched()]).toMatchObject([{ fetched: 2, present: 1 }, 3]);
  expect((await read(out)).filings.map(({ ticker }) => ticker)).toEqual(["OLD", "NEW", "NEW"]);
  rmSync(index);
  expect([await get([1], { years: "2017-" }), fetched()]).toMatchObject([{ fetched: 0, present: 3 }, 3]);
  expect([text(index).match(/16:30:00/g).length, text(out, "notes.md")]).toEqual([3, "Mine."]);
  write(index, "my,own\n");
  await expect(get([1])).rejects.toThrow(/doesn't begin with the columns/);
  expect(text(index)).toBe("my,own\n");
});

test("it waits when refused, keeps no page or part in a filing's place, and names a filing that isn't there", async () => {
  const faults = [
    (response) => response.writeHead(403).end("<title>Request Rate Threshold Exceeded</title>"),
    (response) => response.writeHead(429, { "retry-after": "1" }).end(),
    (response) => response.end("<html><title>Maintenance</title></html>"),
    (response, file) =>
      response.writeHead(200, { "content-length": file.length }).write(file.slice(0, -300), () => response.destroy()),
  ];
  const { get, out, requests } = await edgarOf([company(1, "AAA", [2015, 2016])], ({ url }, response, file) => {
    if (url.endsWith("15-000001.txt")) return Boolean(response.writeHead(404).end());
    const fault = url.endsWith(".txt") && faults.shift();
    if (fault) fault(response, file);
    return Boolean(fault);
  });
  const { fetched, missing, warnings } = await get(["AAA"]);
  expect([fetched, missing.map(({ id }) => id), warnings.length]).toEqual([1, ["0000000001-15-000001"], 5]);
  const [first, second, third] = requests.filter(({ path }) => path.endsWith("16-000001.txt")).map(({ at }) => at);
  expect([second - first > 1950, third - second > 950]).toEqual([true, true]);
  expect((await read(out)).filings.map(({ items }) => items.includes("7"))).toEqual([true]);
});

test("a stop leaves whole files, and the next call goes on from them", async () => {
  const stop = new AbortController();
  const { get, out, index } = await edgarOf([company(1, "AAA", range(2014, 2018))], ({ url }) => {
    if (!url.endsWith("15-000001.txt") || stop.signal.aborted) return false;
    stop.abort();
    return true;
  });
  await expect(get(["AAA"], { signal: stop.signal })).rejects.toThrow(StoppedError);
  expect([readdirSync(join(out, "AAA")).length, text(index).trim().split("\n").length]).toEqual([2, 3]);
  expect(await get(["AAA"])).toMatchObject({ fetched: 2, present: 2 });
});

test.each([
  [["AAA"], { contact: undefined }, /name its user/],
  [["AAA"], { contact: "Zoe" }, /has no email address/],
  [["AAA"], { years: "2020-2015" }, /earlier year first/],
  [["AAA", "ZZZ", "../x"], {}, /no company as "ZZZ" and "..\/x".*by its CIK/],
  [["77"], {}, /no company with the CIK 77/],
  [["AAA"], { forms: ["20-F"] }, /no filing of those forms and years for AAA/],
])("%j with %j is refused before any filing is fetched", async (names, options, said) => {
  const { get, fetched } = await edgarOf([company(1, "AAA", [2015])]);
  const error = await get(names, options).catch((own) => own);
  expect([error instanceof InputError, error.message, fetched()]).toEqual([true, expect.stringMatching(said), 0]);
});

test("a name in EDGAR's reply can't lead out of the folder", async () => {
  const own = company(1, "../../up", [2015]);
  const { get, out } = await edgarOf([own]);
  await get([1]);
  expect(readdirSync(join(out, ".."))).toEqual(["edgar"]);
  own.filings[0].accessionNumber = "../../x";
  await expect(get([1])).rejects.toThrow(/isn't as the SEC documents it/);
});

test("after-acceptance opens a window on the filing's day only if it came before the close", async () => {
  const { url, out } = await edgarOf([company(1, "LATE", [2015]), company(2, "SOON", [2015])]);
  const { stdout } = await gainchain(["download", "LATE", "SOON", "--out", out], {
    env: { GAINCHAIN_EDGAR_URL: url, GAINCHAIN_EDGAR_CONTACT: contact },
  });
  expect(stdout).toMatch(/^Downloaded 2 filings.*gainchain init --filings/s);
  const closes = range(40).flatMap((day) =>
    ["LATE", "SOON"].map((ticker) => `${addDays("2015-03-01", day)},${ticker},${100 + day}\n`),
  );
  const prices = [write(join(scratch(), "prices.csv"), `date,ticker,close\n${closes.join("")}`)];
  const { filings } = await read(out, { prices, set: ["data.entry=after-acceptance"] });
  expect(filings.map(({ startDate }) => startDate)).toEqual(["2015-03-03", "2015-03-02"]);
});
