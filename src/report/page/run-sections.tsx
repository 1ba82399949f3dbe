// The detail of one experiment's report. A section with nothing to say is left out.

import { stringify } from "yaml";
import { countsOf } from "../../core/learner.js";
import { memoryText } from "../../core/memory.js";
import { CONTROLS } from "../../evaluate/controls/registry.js";
import type { Pnl } from "../../gain/measures/pnl.js";
import { NATS } from "../../gain/stats/format.js";
import { count, counted, listed, percent } from "../../support/words.js";
import type { Analysis } from "../analysis.js";
import { byPositionFigure } from "../by-position.js";
import { cellTables, isAbridged, shownCells } from "../cell-table.js";
import type { Figure } from "../charts/figure.js";
import { isMany, labelled } from "../charts/parts.js";
import { matrixFigures, relationFigures, withinFigures } from "../charts/phases.js";
import { lossFigures } from "../charts/training.js";
import { controlsFigure, pnlFigure, runningFigures, seedsFigure, sourcesFigure } from "../charts/walk-forward.js";
import { candidateRows } from "../choices.js";
import { failureRows, passRateFigure, passRateRows } from "../episodes.js";
import { fastWeightsFigure } from "../fast-weights.js";
import { judgedIn } from "../gain.js";
import { wordingOf } from "../measures.js";
import { notesBeyond } from "../summary/run.js";
import type { Summary } from "../summary/summary.js";
import { controlRows } from "../table.js";
import { Episodes } from "./episodes.js";
import { charted, Figures, Folded, List, type Painter, type Section, Table, tabled } from "./parts.js";
import { rowByRow } from "./predictions.js";
import { costRows, itemRows, plainAccuracyRows, pnlRows, provenanceRows, shownRecipe, transferRows } from "./tables.js";

type Part = (analysis: Analysis, paint: Painter) => Promise<Section[]> | Section[];

/** Plain accuracy has a separate section, which says why it isn't the gain. */
const inGain = (figures: Figure[]): Figure[] => figures.filter(({ name }) => !name.endsWith("-accuracy"));
const inPlainAccuracy = (figures: Figure[]): Figure[] => figures.filter(({ name }) => name.endsWith("-accuracy"));

const choices: Part = ({ gain, runs }) => {
  const candidates = candidateRows(gain.phases);
  const body = (
    <>
      <p>
        A candidate is one combination of settings. Each started from the phase's incoming state, and was judged on
        validation rows, which are set aside from training and are not the held-out rows.
        {runs.length > 1 && " These are the first seed's."}
      </p>
      <Folded open={!isMany(gain.phases)} title="Every candidate">
        <Table rows={candidates} />
      </Folded>
    </>
  );
  return candidates.length > 0 ? [{ id: "choices", title: "Choices", body }] : [];
};

const episodes: Part = async (analysis, paint) => {
  const { phases } = analysis.gain;
  if (!phases.some((phase) => phase.episodes)) return [];
  const body = (
    <>
      <p>
        An episode is one try at a case, over many turns. It passes if it earns its stage's full reward, and a chain of
        tasks only if every task does.
      </p>
      <Figures of={await paint([passRateFigure(phases)])} />
      <Table rows={passRateRows(phases)} />
      <h3>Why episodes fail</h3>
      <p>
        A wrong state is an ending that the environment didn't accept. The budget is that of turns, tokens or time, and
        the context fails when even a shortened history is too long.
      </p>
      <Table rows={failureRows(phases)} />
      <Episodes analysis={analysis} />
    </>
  );
  return [{ id: "episodes", title: "Episodes", body }];
};

const perPhase: Part = async (analysis, paint) => {
  const { gain } = analysis;
  const { caveat, period } = wordingOf(gain);
  const controls = CONTROLS.filter(({ name }) => cellTables(gain, name).length > 0);
  const body = (
    <>
      <p>
        Held-out rows are never trained on. Seen from a phase, their {period.toLowerCase()} is past, current or future.
        {caveat &&
          ` A phase has trained on other filings of its current period, some filed later, so that gain is ${caveat}.`}{" "}
        A star marks an interval that leaves out zero, as one in twenty does by chance.
      </p>
      <List items={controls.map(({ name, meaning }) => `Against ${name} means against ${meaning}.`)} />
      <Figures of={await paint(inGain(relationFigures(analysis)))} />
      {controls.map(({ name: control }) => (
        <Folded title={`Every gain against ${control}`}>
          {isAbridged(gain) && <p class="aside">Each phase's own period and the next. All are in charts/gain.csv.</p>}
          {cellTables(gain, control).map((rows) => (
            <Table rows={rows} />
          ))}
        </Folded>
      ))}
    </>
  );
  return [{ id: "phases", title: "Gain per phase", body }];
};

const matrix: Part = (analysis, paint) => {
  const { gain, first } = analysis;
  const period = wordingOf(gain).period.toLowerCase();
  const transfer = transferRows(gain);
  const hasText = !isMany(gain.phases) && !isMany(first.plan.evalSets);
  const lead = [
    "Each row is the state after a phase, against the stateless model.",
    hasText && ` In brackets is the gain as a share of what there was to gain. † marks a phase's own ${period}.`,
  ];
  const figures = gain.phases.length > 1 ? inGain(matrixFigures(analysis)) : [];
  const table = transfer.length > 1 && <Table rows={transfer} />;
  return charted("matrix", `Each phase on each ${period}`, paint(figures), lead, table);
};

const walkForward: Part = (analysis, paint) => {
  const lead =
    "Walking forward, each filing is answered by the latest state that was complete before its period began. " +
    "The result at the top rests on these rows.";
  return charted("walk-forward", "Walk-forward", paint(inGain(runningFigures(analysis, "walk-forward"))), lead);
};

const controls: Part = (analysis, paint) => {
  const lead =
    "A control is what the chain is compared with. Each is compared on those rows of the result at the top that it answers.";
  const table = <Table rows={controlRows(analysis.gain)} />;
  return charted("controls", "Other controls", paint([controlsFigure(analysis)]), lead, table);
};

const online: Part = (analysis, paint) => {
  const lead =
    "Each training row is answered in its turn, by the state that has learned from all whose answers were known by then. " +
    "The gain on each is in charts/gain-at-t.csv.";
  return charted("online", "Online", paint(runningFigures(analysis, "online")), lead);
};

const byPosition: Part = (analysis, paint) => {
  const lead = "The gain in each stretch of a text. A point stands at the end of its stretch.";
  return charted("position", "By position", paint([byPositionFigure([analysis])]), lead);
};

const seeds: Part = (analysis, paint) => {
  const lead = "Each seed trains on the same rows, in another order and from other starting values.";
  return charted("seeds", "Seeds", paint([seedsFigure(analysis)]), lead);
};

const plainAccuracy: Part = async (analysis, paint) => {
  const { gain } = analysis;
  const wording = wordingOf(gain);
  const judged = judgedIn(gain);
  const heldOut = shownCells(gain).flatMap(({ phase, cell }) =>
    cell.control === "stateless" && cell.labelled ? { ...cell, phase } : [],
  );
  if (heldOut.length === 0) return [];
  const plain = [...relationFigures(analysis), ...matrixFigures(analysis), ...runningFigures(analysis, "walk-forward")];
  const body = (
    <>
      <p>
        Plain accuracy is the share of right answers. It also rises when a model learns to answer in one word, or leans
        towards the commonest label, which is why the gain isn't measured in it.
      </p>
      <Figures of={await paint([sourcesFigure(analysis)])} />
      <p>
        Balanced accuracy is the mean of each label's accuracy. As answered, an answer that names no label is unparsed,
        and wrong. With the format aside, which is the measure at the top, it counts as the label that the model found
        likeliest.
      </p>
      <p>
        AUC is the chance that a row gets a higher probability of its own label than a row of another label does, and is
        0.50 by chance. Log loss is lower the more probability the right label gets.
      </p>
      {judged && (
        <Folded open={!isMany(judged.periods)} title={wording.rows}>
          <Table rows={plainAccuracyRows(judged.periods, wording)} />
        </Folded>
      )}
      <Folded open={!judged} title="Held-out rows">
        <Table rows={plainAccuracyRows(heldOut, wording)} />
      </Folded>
      {!isMany(gain.phases) && (
        <Folded title="The charts above, in plain accuracy">
          <Figures of={await paint(inPlainAccuracy(plain))} />
        </Folded>
      )}
    </>
  );
  return [{ id: "guards", title: "Plain accuracy", body }];
};

const items: Part = ({ gain }) => {
  const lead =
    "On held-out filings. An item is used when it gives a label, and so votes. Its accuracy is on those filings alone.";
  return tabled("items", "Items", lead, itemRows(gain));
};

const memory: Part = ({ first: { phases } }) => {
  const texts = phases.map(({ record }) => memoryText(record?.memory ?? {}));
  const memories = phases.flatMap(({ planned: { name }, steps }, position) => {
    const counts = Object.entries(countsOf(steps)).map(([what, times]) => `${what} ${count(times)}`);
    const isNew = texts[position] !== (texts[position - 1] ?? "");
    if (!isNew && counts.length === 0) return [];
    return (
      <>
        <h3>{name}</h3>
        <p class="aside">{counts.join(" · ")}</p>
        {isNew && (
          <Folded title="The memory that it hands on" open={texts[position] === texts.at(-1)}>
            <pre>{texts[position]}</pre>
          </Folded>
        )}
      </>
    );
  });
  return memories.length > 0 ? [{ id: "memory", title: "Memory and counts", body: <div>{memories}</div> }] : [];
};

const within: Part = (analysis, paint) => {
  const lead = "The gain over the stateless model, from the state that a phase inherits to the one that it saves.";
  return charted("within", "Within a phase", paint(withinFigures(analysis)), lead);
};

const MOST_ABSURD_RETURNS = 5;

const ENTRIES: Record<keyof Pnl["entries"], string> = {
  "next-close": "entered at the first close after the filing day",
  "as-labelled":
    "entered where the label's own window opens, for want of prices, which may be before the filing was public",
  "before-filing":
    "entered the day before the filing, as the data set's returns are, which includes a move that nobody could trade",
  none: "left out for having no return",
};

const profitAndLoss: Part = async (analysis, paint) => {
  const { pnl, first } = analysis;
  if (pnl.days.length === 0) return [];
  const entries = (Object.keys(ENTRIES) as (keyof typeof ENTRIES)[]).filter((entry) => pnl.entries[entry] > 0);
  const named = pnl.absurd
    .slice(0, MOST_ABSURD_RETURNS)
    .map((row) => `${row.company ?? row.id} on ${row.filingDate} (${percent(row.return)})`);
  const { benchmark } = first.recipe.data;
  const body = (
    <>
      <p>
        Each filing day has the same stake, shared equally among its filings: long on up or high, short on down or low,
        and flat on any other answer or none. Profit is a percentage of that stake, and isn't compounded. Overlapping
        returns are added and costs ignored, so this ranks signals and is no backtest.{" "}
        {entries.map((entry) => `${counted(pnl.entries[entry], "filing")} ${ENTRIES[entry]}.`).join(" ")}
        {typeof benchmark === "string" && ` Returns are in excess of ${benchmark}.`}
      </p>
      {named.length > 0 && (
        <p class="warning">
          These sums include {counted(pnl.absurd.length, "absurd return")}, likelier from a bad price or a missed split
          than real. Largest first: {listed(named)}.
        </p>
      )}
      <Table rows={pnlRows(pnl)} />
      <Figures of={await paint([pnlFigure(analysis)])} />
    </>
  );
  return [{ id: "pnl", title: "Profit and loss", body }];
};

const fastWeights: Part = ({ first, runs }, paint) => {
  const lead = [
    "Fast weights are those that TTT updates while it reads, from its second chunk on. This is the loss on a text with ",
    "them off, less that with them on. It shows how much the checkpoint relies on them to predict text, and not that its ",
    "answers are better. The bars are 95% intervals, which allow for the number of points. To measure more texts, raise ",
    "evaluate.lossDocuments.",
    runs.length > 1 && " These are the first seed's.",
  ];
  const figures = first.phases.flatMap(({ planned, lossByPosition }) =>
    lossByPosition ? fastWeightsFigure(planned.name, lossByPosition) : [],
  );
  return charted("fast-weights", "Fast weights", paint(labelled(figures)), lead);
};

const training: Part = (analysis, paint) => {
  const lead = `This is measured on the rows that a phase trains on or validates by, so it shows that training worked, and not that it helped. ${NATS}`;
  return charted("loss", "Training", paint(lossFigures(analysis)), lead);
};

const cost: Part = (analysis) => {
  const lead = [
    "Learning, reflecting at an endpoint and answering are what using the chain would cost. ",
    "Measuring is all other evaluation, and the training of the reset control. Loading and saving are not counted.",
    analysis.runs.length > 1 && " These are means for one seed.",
    analysis.settings.pricePerHour === undefined && " To see money, set report.pricePerHour or pass --price-per-hour.",
  ];
  return analysis.costs.length > 0 ? tabled("cost", "Cost", lead, costRows(analysis)) : [];
};

const predictions: Part = async (analysis) => {
  const hasAnswers = analysis.chain.phases.some(({ heldOut }) => heldOut.some((row) => !row.episodes));
  return hasAnswers ? [{ id: "predictions", title: "Row by row", body: await rowByRow(analysis) }] : [];
};

const provenance: Part = (analysis) => {
  const { plan } = analysis.first;
  const body = (
    <>
      <Table rows={provenanceRows(analysis)} />
      {plan.warnings.map((warning) => (
        <p class="warning">{warning}</p>
      ))}
      <Folded title="Recipe">
        <pre>{stringify(shownRecipe(analysis.first))}</pre>
      </Folded>
      <Folded title="Data hashes">
        <Table rows={[["File", "SHA-256"], ...Object.entries(plan.data.sha256)]} />
      </Folded>
    </>
  );
  return [{ id: "provenance", title: "What was run", body }];
};

const PARTS = [
  choices,
  episodes,
  perPhase,
  matrix,
  walkForward,
  controls,
  online,
  byPosition,
  seeds,
  plainAccuracy,
  items,
  memory,
  within,
  profitAndLoss,
  fastWeights,
  training,
  cost,
  predictions,
  provenance,
];

export async function runSections(analysis: Analysis, summary: Summary, paint: Painter): Promise<Section[]> {
  const { method, counting } = wordingOf(analysis.gain);
  const body = (
    <>
      <p>
        {method} {counting}
      </p>
      <List items={notesBeyond(summary, analysis.gain)} />
    </>
  );
  const sections = [{ id: "verdict", title: "How it was measured", body }];
  for (const part of PARTS) sections.push(...(await part(analysis, paint)));
  return sections;
}
