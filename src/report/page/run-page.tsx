// The report of one experiment.

import { relative } from "node:path";
import { counted } from "../../support/words.js";
import { taskKindNamed } from "../../tasks/kinds.js";
import type { Analysis } from "../analysis.js";
import { leadFigure } from "../charts/lead.js";
import { summaryOf } from "../summary/run.js";
import { Opening } from "./opening.js";
import { type Link, LinkTo, type Painter, pageText } from "./parts.js";
import { runSections } from "./run-sections.js";

interface PageLocation {
  /** The folder that the page is in. */
  folder: string;
  /** A link to the comparison or the sweep that the run is part of. */
  back?: Link | undefined;
}

function factsOf({ name, gain, first, awaited, settings }: Analysis): string[] {
  return [
    name,
    `${gain.phases.length} of ${counted(first.plan.phases.length, "phase")} evaluated`,
    ...(awaited > 0 ? [`${counted(awaited, "more seed")} to come`] : []),
    ...(first.recipe.data.shuffleLabels ? ["a placebo, trained on shuffled labels"] : []),
    ...(settings.clusterBy === "company" && taskKindNamed(first.plan.stream).hasCompanies
      ? ["intervals clustered by company"]
      : []),
  ];
}

export async function runPage(analysis: Analysis, paint: Painter, { folder, back }: PageLocation): Promise<string> {
  const summary = summaryOf(analysis.gain, analysis.costs, analysis.time);
  const lead = leadFigure(analysis);
  const opening = (
    <Opening summary={summary} facts={factsOf(analysis)} back={back} chart={await paint([lead])}>
      {analysis.runs.length > 1 && (
        <p class="links">
          Each seed alone:{" "}
          {analysis.runs.map((run) => (
            <LinkTo text={`seed ${run.recipe.trainingSeed}`} path={relative(folder, run.folder.report.files.page)} />
          ))}
        </p>
      )}
    </Opening>
  );
  const sections = await runSections(analysis, summary, (figures) =>
    paint(figures.filter(({ name }) => name !== lead.name)),
  );
  return pageText(analysis.name, opening, sections);
}
