// A download is kept only if it is whole, one bad filing doesn't stop the others, and missing years are named.
import { existsSync, readdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { basename, join } from "node:path";
import timers from "node:timers/promises";
import { gunzipSync, gzipSync } from "node:zlib";
import { range } from "es-toolkit";
import { beforeAll, expect, test } from "vitest";
import { text } from "../helpers/files.js";
import { input, read } from "../helpers/filings.js";
import { company } from "../helpers/mock-edgar.js";
import { edgarOf } from "./edgar.js";

// The waits between tries are tested in download.test.ts. vi.mock would miss the modules that an earlier file loaded.
beforeAll(() => {
  const sleep = timers.setTimeout;
  timers.setTimeout = (ms, ...rest) => sleep(Math.min(ms, 5), ...rest);
  syncBuiltinESMExports();
  return () => {
    timers.setTimeout = sleep;
    syncBuiltinESMExports();
  };
});

const before = (mark) => (file) => file.slice(0, file.indexOf(mark));
const idsOf = ({ missing }) => missing.map(({ id }) => id);

function edgarOfInput(name, change = (file) => file) {
  return edgarOf([], ({ url }, response) => {
    const path = input(name, basename(url));
    return existsSync(path) && Boolean(response.end(url.endsWith(".txt") ? change(text(path)) : text(path)));
  });
}

test("a reply that ends inside Exhibit 13 isn't kept, and the next call gets the whole file", async () => {
  let change = before("district 20");
  const { get, out } = await edgarOfInput("edgar-cut-in-exhibit", (file) => change(file));
  expect([idsOf(await get([9000001])), existsSync(join(out, "LARK"))]).toEqual([["0009000001-21-000001"], false]);
  change = (file) => file;
  expect(await get([9000001])).toMatchObject({ fetched: 1, missing: [] });
  expect((await read(out)).filings[0].sections["7"]).toContain("Orders on hand doubled.");
});

test("a filing that always comes empty is named, and the others are fetched", async () => {
  const { get, out } = await edgarOfInput("edgar-empty-file");
  const result = await get([9000001]);
  expect([idsOf(result), result.fetched, readdirSync(join(out, "LARK")).length]).toEqual([
    ["0009000001-21-000001"],
    2,
    2,
  ]);
  expect(result.warnings.at(-1)).toMatch(/^Passed over 0009000001-21-000001 of "LARKSPUR/);
});

test.each([
  ["ends inside an image", (response, file) => response.end(before("logo.jpg")(file))],
  ["ends between documents", (response, file) => response.end(before("<DOCUMENT>\n<TYPE>EX-13")(file))],
  ["ends in its header", (response, file) => response.end(before("FILER:")(file))],
  ["is another filing", (response, file) => response.end(file.replaceAll("-000001", "-000009"))],
  ["is an error", (response) => response.writeHead(500).end()],
  ["is gone", (response) => response.writeHead(410).end()],
  ["is denied", (response) => response.writeHead(403).end("<Error><Code>AccessDenied</Code></Error>")],
  ["drops its connection", (response) => response.destroy()],
])("a filing that %s at every try is passed over", async (_, answer) => {
  const { get } = await edgarOf([company(1, "AAA", [2014, 2015, 2016])], ({ url }, response, file) => {
    return /1[56]-000001.txt$/.test(url) && Boolean(answer(response, file));
  });
  const result = await get(["AAA"]);
  expect([idsOf(result), result.fetched]).toEqual([["0000000001-16-000001", "0000000001-15-000001"], 1]);
});

test.each([503, 403])("when every request gets %i, it stops at the first filing", async (status) => {
  let isDown = false;
  const { get, requests } = await edgarOf([company(1, "AAA", [2015, 2016])], ({ url }, response) => {
    isDown ||= url.endsWith(".txt");
    return isDown && Boolean(response.writeHead(status).end());
  });
  await expect(get(["AAA"])).rejects.toThrow(`EDGAR answered ${status}`);
  expect(requests.filter(({ path }) => path.endsWith("15-000001.txt"))).toEqual([]);
});

test("the earliest filings' end tag, with a signature after it, is whole too", async () => {
  const { get } = await edgarOf([company(1, "AAA", [1994])], ({ url }, response, file) => {
    if (!url.endsWith(".txt")) return false;
    return Boolean(response.end(`${file.replaceAll("SEC-", "IMS-")}-----END PRIVACY-ENHANCED MESSAGE-----\n`));
  });
  expect([await get(["AAA"]), await get(["AAA"])]).toMatchObject([{ fetched: 1 }, { fetched: 0, present: 1 }]);
});

/** A folder with one filing, which `change` rewrites. The release stored no end tag. */
async function folderWith(change) {
  const edgar = await edgarOf([company(1, "AAA", [2015])]);
  await edgar.get(["AAA"]);
  const path = join(edgar.out, "AAA", "2015-03-02_10-K_0000000001-15-000001.txt.gz");
  const whole = gunzipSync(readFileSync(path)).toString();
  const changed = change(whole.replace(/\s*<\/SEC-DOCUMENT>\s*$/, ""));
  writeFileSync(path, typeof changed === "string" ? gzipSync(changed) : changed);
  return { ...edgar, path, whole };
}

test.each([
  ["inside its exhibit", before("The reasons")],
  ["before its exhibit", before("\n<DOCUMENT>\n<TYPE>EX-13")],
  ["inside its main document", before("Item 7")],
  ["as an archive", (file) => gzipSync(file).subarray(0, -40)],
  ["to nothing", () => Buffer.alloc(0)],
])("a stored file that is cut %s is completed, once", async (_, change) => {
  const { get, path, whole, index } = await folderWith(change);
  expect([await get(["AAA"]), await get(["AAA"])]).toMatchObject([{ fetched: 1, present: 0 }, { present: 1 }]);
  expect([gunzipSync(readFileSync(path)).toString(), text(index).trim().split("\n").length]).toEqual([whole, 2]);
});

test("a whole file of the release's isn't fetched again", async () => {
  const { get, fetched } = await folderWith((file) => file);
  expect([await get(["AAA"]), fetched()]).toMatchObject([{ present: 1 }, 1]);
});

test("a cut file that the user has changed, or named, is left as it is", async () => {
  const { get, path, out } = await folderWith((file) => before("The reasons")(file).replace("widgets", "gadgets"));
  const bytes = readFileSync(path);
  expect((await get(["AAA"])).missing).toMatchObject([{ reason: expect.stringMatching(/your changes. Move it away/) }]);
  const renamed = join(out, "0000000001-15-000001.txt.gz");
  renameSync(path, renamed);
  expect([await get(["AAA"]), readFileSync(renamed)]).toMatchObject([{ present: 1 }, bytes]);
});

function withNotice(filer, form, filingDate) {
  filer.filings.push({ ...filer.filings[0], accessionNumber: "0000000009-00-000009", form, filingDate });
  return filer;
}

test.each([
  ["begins years late", company(2, "BLK", [2025]), "2010-2025", "BLK before 2025-03-02"],
  ["has an 8-K12B", withNotice(company(2, "BLK", [2025]), "8-K12B", "2024-10-01"), undefined, "BLK before 2024-10-01"],
  ["has an 8-K12G3", withNotice(company(2, "BLK", [2025]), "8-K12G3", "2024-10-01"), "2024-", "BLK before 2024-10-01"],
  ["is young", company(2, "BLK", [2025]), undefined, undefined],
  ["began before the years", withNotice(company(2, "BLK", [2025]), "8-K12B", "2024-10-01"), 2025, undefined],
  ["kept its CIK", withNotice(company(2, "BLK", [2023, 2025]), "8-K12B", "2024-10-01"), undefined, undefined],
  ["is on unread pages", withNotice(company(2, "BLK", [2020, 2025]), "8-K12B", "2025-01-09"), 2025, undefined],
])("the years that a company lacks are named, if any, when its history %s", async (_, filer, years, gap) => {
  const { get } = await edgarOf([filer]);
  const { warnings } = await get(["BLK"], { years });
  expect(warnings).toEqual(gap ? [expect.stringMatching(`${gap}\\..*another CIK.*TICKER=CIK`)] : []);
});

test("an earlier CIK takes today's ticker, and settles the warning", async () => {
  const successor = withNotice(company(2, "BLK", [2025]), "8-K12B", "2024-10-01");
  const { get, out } = await edgarOf([company(1, null, range(2022, 2025), "Old Inc"), successor]);
  expect(await get(["BLK", "blk=1"], { years: "2022-" })).toMatchObject({ fetched: 4, warnings: [] });
  expect((await read(out)).filings.map(({ ticker }) => ticker)).toEqual(Array(4).fill("BLK"));
});
