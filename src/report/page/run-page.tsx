// The report of one subject.
import type { JSX } from "preact";
import { stringify } from "yaml";
import { counted } from "../../support/words.js";
import type { Analysis } from "../analysis.js";
import type { Drawn, Figure } from "../charts/figure.js";
import { matrixFigures, relationFigures, withinFigures } from "../charts/phases.js";
import { lossFigures, positionFigures } from "../charts/training.js";
import { pnlFigure, runningFigures, seedsFigure, sourcesFigure } from "../charts/walk-forward.js";
import { Figures, Folded, List, pageText, type Section, Table } from "./parts.js";
import { PnlNotes } from "./pnl.js";
import { Predictions } from "./predictions.js";
import { cellRows, costRows, guardRows, provenanceRows, transferRows } from "./tables.js";

/** Leaves out figures that have no rows. */
export type Painter = (figures: Figure[]) => Promise<Drawn[]>;

function Header({ analysis: { name, gain, first, awaited, settings } }: { analysis: Analysis }): JSX.Element {
  const { verdict, phases } = gain;
  const facts = [
    name,
    `${phases.length} of ${counted(first.plan.phases.length, "phase")} evaluated`,
    ...(awaited > 0 ? [`${counted(awaited, "more seed")} to come`] : []),
    ...(first.recipe.data.shuffleLabels ? ["a placebo, trained on shuffled labels"] : []),
    ...(settings.clusterBy === "company" ? ["intervals clustered by company"] : []),
  ];
  return (
    <header class={verdict.finding}>
      <p>{facts.join(" · ")}</p>
      <h1>{verdict.headline}</h1>
      <p>
        In balanced accuracy within each period, against the same model with no memory, with a paired 95% interval. An
        answer that can't be parsed counts as the likelier label. So neither the format nor the market's direction earns
        anything.
      </p>
      <List items={verdict.notes} />
    </header>
  );
}

export async function runPage(analysis: Analysis, paint: Painter): Promise<string> {
  const { gain, first } = analysis;
  const sections: Section[] = [];
  const add = (id: string, title: string, body: JSX.Element): number => sections.push({ id, title, body });
  async function charted(
    id: string,
    title: string,
    figures: Figure[],
    before: JSX.Element,
    after?: JSX.Element,
  ): Promise<void> {
    const drawn = await paint(figures);
    if (drawn.length > 0)
      add(
        id,
        title,
        <>
          {before}
          <Figures of={drawn} />
          {after}
        </>,
      );
  }

  await charted(
    "phases",
    "Gain per phase",
    relationFigures(analysis),
    <p>
      On held-out rows that both sides answered. A phase has trained on other filings of its current period, some filed
      later, so that gain is not causal. Each interval stands alone: one in twenty excludes zero by chance.
    </p>,
    <Folded title="Every cell's gain">
      <Table rows={cellRows(gain)} />
    </Folded>,
  );
  await charted(
    "matrix",
    "Phase × period",
    matrixFigures(analysis),
    <p>
      Against the stateless model. In brackets, the gain as a share of what there was to gain. † marks a phase's own
      period, which is not causal.
    </p>,
    <Table rows={transferRows(gain.transfer)} />,
  );
  await charted(
    "walk-forward",
    "Walk-forward",
    [...runningFigures(analysis), seedsFigure(analysis)],
    <p>
      Each filing is answered by the latest state that was complete before its period began. The verdict rests on these
      rows.
    </p>,
  );
  const heldOut = gain.phases.flatMap(({ name: phase, cells }) =>
    cells.filter(({ control }) => control === "stateless").map((cell) => ({ ...cell, phase })),
  );
  add(
    "guards",
    "Guards",
    <>
      <p>
        Accuracy also rises when a model learns to answer in one word, or leans towards the commoner label. AUC and log
        loss come from the labels' probabilities. By chance, balanced accuracy and AUC are 0.50, and log loss is 0.69.
      </p>
      <Figures of={await paint([sourcesFigure(analysis)])} />
      {gain.walkForward && (
        <Folded open title="Walk-forward">
          <Table rows={guardRows(gain.walkForward.periods)} />
        </Folded>
      )}
      <Folded open={!gain.walkForward} title="Held-out rows">
        <Table rows={guardRows(heldOut)} />
      </Folded>
    </>,
  );
  await charted(
    "within",
    "Within a phase",
    withinFigures(analysis),
    <p>
      Gain over the stateless model in the verdict's measure, from the state that the phase inherits to the one it
      saves.
    </p>,
  );
  await charted("pnl", "PnL", [pnlFigure(analysis)], <PnlNotes analysis={analysis} />);
  await charted(
    "loss",
    "Loss",
    [...lossFigures(analysis), ...positionFigures(analysis)],
    <p>Fast weights first change after one chunk, so on and off agree until then.</p>,
  );
  add(
    "cost",
    "Cost",
    <>
      <p>
        Learning and answering walk-forward are what using the chain would cost. Measuring is the other evaluations and
        the reset control. Loading and saving are not counted.
        {analysis.runs.length > 1 && " These are means for one seed."}
        {analysis.settings.pricePerHour === undefined &&
          " To see money, set report.pricePerHour or pass --price-per-hour."}
      </p>
      <Table rows={costRows(analysis)} />
    </>,
  );
  add("predictions", "Predictions", <Predictions analysis={analysis} />);
  add(
    "provenance",
    "What was run",
    <>
      <Table rows={provenanceRows(analysis)} />
      {first.plan.warnings.map((warning) => (
        <p class="warning">{warning}</p>
      ))}
      <Folded title="Recipe">
        <pre>{stringify(first.recipe)}</pre>
      </Folded>
      <Folded title="Data hashes">
        <Table rows={[["File", "SHA-256"], ...Object.entries(first.plan.data.sha256)]} />
      </Folded>
    </>,
  );
  return pageText(analysis.name, <Header analysis={analysis} />, sections);
}
