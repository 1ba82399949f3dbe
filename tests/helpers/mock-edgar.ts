// EDGAR as the SEC documents it: the list of tickers, each company's history in pages, and whole submissions.
import { once } from "node:events";
import { createServer } from "node:http";
import { gzipSync } from "node:zlib";

const RECENT = 3;
const FIELDS = ["accessionNumber", "filingDate", "acceptanceDateTime", "form", "primaryDocument"];
const page = (...lines) => `<html><body>${lines.map((line) => `<p>${line}</p>`).join("\n")}</body></html>`;

export const discussionOf = (name, year) =>
  `${name} sold more widgets in ${year} than in the year before. The reasons for each change are given below, with figures for both years.`;

/** One 10-K a year, whose Item 7 is in an exhibit, and an 8-K beside it. */
export function company(cik, ticker, years, name = `${ticker} Widget Co`) {
  const filings = years.flatMap((year) =>
    ["10-K", "8-K"].map((form, place) => ({
      accessionNumber: `${String(cik).padStart(10, "0")}-${String(year).slice(2)}-00000${place + 1}`,
      filingDate: `${year}-03-0${place + 2}`,
      form,
      accepted: `${year}030${place + 2}${cik % 2 ? "163000" : "090000"}`,
      // Wrong on purpose, as it is for some real companies.
      acceptanceDateTime: `${year}-03-02T01:00:00.000Z`,
      primaryDocument: "main.htm",
    })),
  );
  return { cik, ticker, name, filings };
}

function submissionOf({ cik, name }, { accessionNumber, filingDate, form, accepted }) {
  const documents = [
    [
      form,
      page(
        "Item 1. Business",
        `${name} makes widgets, and in ${filingDate.slice(0, 4)} sold them to other makers of machines in many countries.`,
        "Item 7. Management's Discussion and Analysis of Financial Condition and Results of Operations",
        "The information required by this item is incorporated by reference to Exhibit 13.",
        "Item 8. Financial Statements and Supplementary Data",
        "Our statements follow, with the report of our auditors and the notes to them.",
      ),
    ],
    ["GRAPHIC", "begin 644 logo.jpg"],
    [
      "EX-13",
      page("Management's Discussion and Analysis", ...Array(8).fill(discussionOf(name, filingDate.slice(0, 4)))),
    ],
  ];
  return `<SEC-DOCUMENT>${accessionNumber}.txt
<SEC-HEADER>${accessionNumber}.hdr.sgml
<ACCEPTANCE-DATETIME>${accepted}
ACCESSION NUMBER:\t\t${accessionNumber}
CONFORMED SUBMISSION TYPE:\t${form}
FILED AS OF DATE:\t\t${filingDate.replaceAll("-", "")}
FILER:
\t\tCOMPANY CONFORMED NAME:\t\t\t${name}
\t\tCENTRAL INDEX KEY:\t\t\t${String(cik).padStart(10, "0")}
</SEC-HEADER>
${documents.map(([type, text]) => `<DOCUMENT>\n<TYPE>${type}\n<TEXT>\n${text}\n</TEXT>\n</DOCUMENT>\n`).join("")}</SEC-DOCUMENT>
`;
}

function filesOf(companies) {
  const columns = (filings) => Object.fromEntries(FIELDS.map((field) => [field, filings.map((own) => own[field])]));
  const listed = companies
    .filter(({ ticker }) => ticker)
    .map(({ cik, ticker, name }) => ({ cik_str: cik, ticker, title: name }));
  const files = { "/files/company_tickers.json": { ...listed } };
  for (const own of companies) {
    const stem = `CIK${String(own.cik).padStart(10, "0")}`;
    const latestFirst = own.filings.toSorted((a, b) => b.filingDate.localeCompare(a.filingDate));
    const [older, name] = [latestFirst.slice(RECENT), `${stem}-submissions-001.json`];
    const pages =
      older.length > 0
        ? [{ name, filingCount: older.length, filingFrom: older.at(-1).filingDate, filingTo: older[0].filingDate }]
        : [];
    const filings = { recent: columns(latestFirst.slice(0, RECENT)), files: pages };
    files[`/submissions/${stem}.json`] = {
      cik: String(own.cik),
      name: own.name,
      tickers: own.ticker ? [own.ticker] : [],
      filings,
    };
    files[`/submissions/${name}`] = columns(older);
    for (const filing of own.filings)
      files[`/Archives/edgar/data/${own.cik}/${filing.accessionNumber}.txt`] = submissionOf(own, filing);
  }
  return files;
}

/** `interfere` answers a request in its place by returning true. */
export async function mockEdgar(companies, interfere = () => false) {
  const requests = [];
  const server = createServer((request, response) => {
    requests.push({ path: request.url, agent: request.headers["user-agent"], at: performance.now() });
    const file = filesOf(companies)[request.url];
    if (interfere(request, response, file)) return;
    if (!request.headers["user-agent"]?.includes("@"))
      return response.writeHead(403).end("<title>Undeclared Automated Tool</title>");
    if (!file) return response.writeHead(404).end("<Error><Code>NoSuchKey</Code></Error>");
    response
      .writeHead(200, { "content-encoding": "gzip" })
      .end(gzipSync(typeof file === "string" ? file : JSON.stringify(file)));
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  return {
    url: `http://127.0.0.1:${server.address().port}`,
    requests,
    close: () => void server.close().closeAllConnections(),
  };
}
