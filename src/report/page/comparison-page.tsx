import { NATS } from "../../gain/stats/format.js";
import { at } from "../../support/lists.js";
import { briefly } from "../../support/words.js";
import type { Analysis } from "../analysis.js";
import { byPositionFigure } from "../by-position.js";
import { curveFigures, paretoFigures } from "../charts/comparison.js";
import { comparisonLeadFigure } from "../charts/lead.js";
import { type RunComparison, wordingOfAll } from "../comparison.js";
import { failureRows, lastStatesOf, passRateFigure, passRateRows } from "../episodes.js";
import { rankingRows } from "../ranking.js";
import { comparisonSummaryOf } from "../summary/comparison.js";
import { differenceRows, entrantRows } from "../table.js";
import { Opening } from "./opening.js";
import { charted, LinkTo, type Painter, pageText, Table, tabled } from "./parts.js";

/** `pages` has the path of each run's page. */
export async function comparisonPage(
  analyses: Analysis[],
  comparison: RunComparison,
  pages: string[],
  paint: Painter,
): Promise<string> {
  const { method, counting } = wordingOfAll(comparison);
  const { ranking } = comparison;
  const [header = [], ...entrants] = entrantRows(comparison);
  const linked = entrants.map(([text = "", ...cells], index) => [
    <LinkTo text={text} path={at(pages, index)} />,
    ...cells,
  ]);
  const title = briefly(analyses.map(({ name }) => name));
  const opening = (
    <Opening
      summary={comparisonSummaryOf(comparison)}
      facts={[title]}
      chart={await paint([comparisonLeadFigure(comparison)])}
    >
      <Table rows={[header, ...linked]} />
      <p class="aside">
        Each name leads to that run's own report. {method} {counting} The intervals allow for the number of runs, and a
        star marks one that leaves out zero.
      </p>
    </Opening>
  );
  const agents = lastStatesOf(analyses);
  const curves = [...curveFigures(analyses, comparison), byPositionFigure(analyses)];
  const frontier =
    "Cost is the tokens of learning and of answering those rows, for one seed. A larger model's tokens take longer, as the device times in the first table show. The dashed line is the frontier: it joins the runs that no cheaper one beats, their intervals aside.";
  return pageText(title, opening, [
    ...tabled(
      "ranking",
      "On validation rows",
      `These rows are set aside from training, so choosing by them leaves the held-out result unspoilt. ${NATS}`,
      ranking ? rankingRows(ranking) : [],
    ),
    ...tabled(
      "differences",
      "One run against another",
      "On the rows that both answered, allowing for the number of pairs.",
      differenceRows(comparison.differences),
    ),
    ...(await charted(
      "episodes",
      "Episodes",
      paint([passRateFigure(agents)]),
      "Each run's last state. These intervals stand alone. A run's own report has its episodes turn by turn.",
      <>
        <Table rows={passRateRows(agents)} />
        <h3>Why episodes fail</h3>
        <Table rows={failureRows(agents)} />
      </>,
    )),
    ...(await charted("curves", "Curves", paint(curves), "Each run on all its own rows.")),
    ...(await charted("frontiers", "Against cost", paint(paretoFigures(comparison)), frontier)),
  ]);
}
