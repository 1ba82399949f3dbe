// The two pages of a run in progress: the file that stands in for its report, and the live page.

import { renderToString } from "preact-render-to-string";
import { shellWord } from "../../support/words.js";
import { documentText } from "../page/parts.js";
import { type Progress, ProgressHeader, ProgressSections } from "./view.js";

export const POLL_MS = 2000;

const LIVE_POLICY =
  "default-src 'none'; style-src 'unsafe-inline'; img-src data:; script-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'";

/** What the live page's script is sent. `report` is left out if the page has that version already. */
export interface LiveUpdate {
  title: string;
  now: string;
  reportVersion: string;
  report?: string;
}

/** The markup that it inserts was escaped by Preact, and the policy lets no script within that run. */
export const LIVE_SCRIPT = `
import { Idiomorph } from "/idiomorph.js";

const part = (id) => document.getElementById(id);
// Which sections are open, and which filter is chosen, is up to the reader.
const callbacks = { beforeAttributeUpdated: (name) => name !== "open" && name !== "checked" };
const show = (id, markup) => Idiomorph.morph(part(id), markup, { morphStyle: "innerHTML", callbacks });
let reportVersion = "";
let updatedAt = new Date();

async function refresh() {
  const response = await fetch(location.origin + "/update?report=" + encodeURIComponent(reportVersion));
  if (!response.ok) throw new Error(await response.text());
  const update = await response.json();
  document.title = update.title;
  show("now", update.now);
  if (update.report !== undefined) show("report", update.report);
  // Other runs' pages aren't served.
  for (const link of document.querySelectorAll("a[href^='.']")) link.removeAttribute("href");
  reportVersion = update.reportVersion;
  updatedAt = new Date();
}

for (;;) {
  const fault = await refresh().catch((error) => (error instanceof TypeError ? "Its server has ended, or can't be reached." : error.message));
  part("fault").hidden = !fault;
  part("fault").textContent = fault ? "This page was last updated at " + updatedAt.toLocaleTimeString() + ". " + fault : "";
  await new Promise((resolve) => setTimeout(resolve, ${POLL_MS}));
}
`;

export function livePage(name: string): string {
  const body = (
    <>
      <noscript>This page needs JavaScript. The run folder's report.html doesn't.</noscript>
      <div id="now" />
      <div id="report" />
      <p id="fault" class="warning" role="status" hidden />
      <script type="module" src="/live.js" />
    </>
  );
  return documentText(name, body, LIVE_POLICY);
}

function ProgressView({ progress, aside }: { progress: Progress; aside: string }) {
  return (
    <>
      <ProgressHeader progress={progress} aside={aside} />
      <ProgressSections progress={progress} />
    </>
  );
}

export function liveMarkup(progress: Progress): string {
  return renderToString(<ProgressView progress={progress} aside="" />);
}

export function headlineMarkup(headline: string): string {
  return renderToString(
    <header>
      <h1>{headline}</h1>
    </header>,
  );
}

export function interimPage(progress: Progress, time: Date): string {
  const asOf = `as of ${time.toISOString().slice(0, 19).replace("T", " ")} UTC`;
  const body = (
    <>
      <p class="warning">
        No phase has results yet. For a page that stays current: gainchain report {shellWord(progress.folder)} --live
      </p>
      <ProgressView progress={progress} aside={asOf} />
    </>
  );
  return documentText(progress.status.name, body);
}
