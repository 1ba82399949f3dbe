// Real filings and vendors' exports. They aren't part of the project, so these tests skip where they are absent.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { json, sharedFilings, text } from "../helpers/files.js";
import { fileOf, readFromFilingDay as read } from "../helpers/filings.js";

const real = test.skipIf(!existsSync(sharedFilings));
/** Where the expected opening is that of a pointer, the opening of the discussion that it leads to. */
const FOLLOWED = {
  "10-k405/ibm-1998.txt": "International Business Machines Corporation and Subsidiary Companies Overview IBM",
};

real("every real filing gives its expected values", async () => {
  for (const [file, expected] of Object.entries(json(sharedFilings, "formats/expected.json"))) {
    const path = join(sharedFilings, "formats", file);
    const [filing] = (await read(path)).filings;
    const opening = (item) =>
      filing.sections[item]?.replace(/\s+/g, " ").slice(0, expected[`item${item}`]?.length) ?? null;
    expect([filing.cik, filing.company, filing.form, filing.filingDate, opening("1A"), opening("7")], file).toEqual([
      expected.notes.includes("no CIK in the file") ? null : expected.cik,
      expected.company,
      expected.form,
      expected.dateInFile ? expected.filingDate : null,
      expected.item1A,
      FOLLOWED[file]?.slice(0, expected.item7.length) ?? expected.item7,
    ]);
    const index = [fileOf("index.csv", `file,cik,date\n${file},${expected.cik},${expected.filingDate}`)];
    expect((await read(path, { index })).filings).toMatchObject([
      { cik: expected.cik, filingDate: expected.filingDate },
    ]);
  }
});

real("a real pointer is followed to the discussion's last page, or is missing where the exhibit is", async () => {
  const [ibm] = (await read(join(sharedFilings, "formats/10-k405/ibm-1998.txt"))).filings;
  expect(ibm.sections[7]).toMatch(/may be affected by such matters\.$/);
  expect(ibm.sections["7A"]).toMatch(/^In the normal course of business/);
  const textron = await read(join(sharedFilings, "more/formats/textron-2002.txt.gz"));
  expect(textron.filings[0].pointers).toEqual(["6", "7", "7A", "8", "10", "11", "12", "13"]);
  expect(textron.warnings).toMatch(/Item 7 only points elsewhere/);
});

real("every vendor's export gives its expected return", async () => {
  for (const [file, { ticker, filingDate, ...window }] of Object.entries(json(sharedFilings, "prices/expected.json"))) {
    const filing = fileOf("f.json", { ticker, filingDate, text: "a" });
    const { filings, warnings } = await read(filing, { prices: [join(sharedFilings, "prices", file)] });
    expect([filings, warnings], file).toMatchObject([[{ ...window, return: expect.closeTo(window.return, 5) }], ""]);
  }
});

real("all 669 labels of the corpus are its answers, and entering a day later flips 49", async () => {
  const corpus = join(sharedFilings, "corpus");
  const labelled = async (set) =>
    (await read(join(corpus, "filings.jsonl.gz"), { prices: [join(corpus, "prices.csv")], set })).filings;
  const [sameDay, nextDay] = [await labelled([]), await labelled(["data.entry=next-day"])];
  const byId = new Map(sameDay.map((filing) => [filing.id, filing]));
  const answers = text(corpus, "returns.csv").trim().split(/\r?\n/).slice(1);
  expect([answers.length, byId.size]).toEqual([669, 669]);
  for (const [id, , , startDate, endDate, change] of answers.map((line) => line.split(","))) {
    const label = Number(change) > 0 ? "up" : "down";
    expect(byId.get(id)).toMatchObject({
      startDate,
      endDate,
      label,
      return: expect.closeTo(Number(change), 5),
      dropped: null,
    });
  }
  expect(nextDay.filter(({ id, label }) => label !== byId.get(id).label)).toHaveLength(49);
});
