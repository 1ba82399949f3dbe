// Each row as the chain and the stateless model answered it. The filter is CSS, so the page needs no script.
import { meanBy, omit, uniq } from "es-toolkit";
import type { ComponentChildren, JSX } from "preact";
import { pUpOf } from "../../core/up-fields.js";
import { dateOf, titleOf } from "../../gain/filing-columns.js";
import { ofLabel } from "../../gain/labels.js";
import { onlinePairs } from "../../gain/measures/curves.js";
import { against, isDated, type Pair } from "../../gain/pairs.js";
import { formatFreeReward, type Row } from "../../gain/prediction.js";
import { hasLoss, negatedLoss } from "../../gain/stats/loss.js";
import { at } from "../../support/lists.js";
import { count, counted } from "../../support/words.js";
import type { Analysis } from "../analysis.js";
import { isMany } from "../charts/parts.js";
import type { Datum } from "../csv.js";
import { Folded, Table } from "./parts.js";
import { type QuestionOf, readQuestions } from "./questions.js";

const MOST_CHARACTERS = 300;
const MOST_ROWS = 2000;
const CHANGES = { fixed: "better", broke: "worse", same: "" };
const FILTERS = {
  all: "All rows",
  fixed: "Better with the chain",
  broke: "Worse with the chain",
  missed: "The chain is wrong",
};

/** The number beside each side's answer. */
function scoreOf(row: Row): { name: string; value: number } {
  if (row.probabilities) return { name: "P(right label)", value: ofLabel(row.probabilities, row.label) };
  return row.loss !== undefined ? { name: "Loss", value: row.loss } : { name: "Reward", value: formatFreeReward(row) };
}

/** By the verdict's measure, so that a row isn't better for its format alone. */
function changeOf({ row, treatment, control }: Pair): keyof typeof CHANGES {
  const measure = row.loss === undefined ? formatFreeReward : negatedLoss;
  const change = meanBy(treatment, measure) - meanBy(control, measure);
  return change > 1e-9 ? "fixed" : change < -1e-9 ? "broke" : "same";
}

/** Also by the verdict's measure. Null for a right answer, and for a text, which has none. */
function faultOf(row: Row): "wrong" | "partly wrong" | null {
  if (row.episodes) return row.episodes.some(({ failure }) => failure) ? "wrong" : null;
  const reward = formatFreeReward(row);
  if (row.loss !== undefined || reward > 1 - 1e-9) return null;
  return reward > 0 ? "partly wrong" : "wrong";
}

function setsOf({ pairs, chain }: Analysis, phases = chain.phases): { name: string; pairs: Pair[] }[] {
  const heldOut = phases.map(({ name, heldOut }) => ({
    name: `held out, after ${name}`,
    pairs: against("stateless", heldOut),
  }));
  const judged = { name: chain.protocol.wording.rows.toLowerCase(), pairs };
  return [judged, { name: "online", pairs: onlinePairs(chain) }, ...heldOut].filter((set) => set.pairs.length > 0);
}

export function predictionRows(analysis: Analysis): Datum[] {
  return setsOf(analysis).flatMap(({ name: set, pairs }) =>
    pairs.flatMap((pair) =>
      pair.treatment.map((row, position) => {
        const { evalSet, id, company, filingDate, label, output, reward, loss, run } = row;
        const stateless = at(pair.control, position);
        const change = changeOf(pair);
        if (analysis.gain.knowledge) {
          const asked = { set, run, evalSet, id, question: row.question, label };
          const unsupported = row.claims?.unsupported.join("\n");
          const control = { statelessOutput: stateless.output, statelessReward: stateless.reward };
          const losses = loss !== undefined && { loss, statelessLoss: stateless.loss };
          return { ...asked, output, reward, unsupported, ...control, ...losses, change };
        }
        return {
          set,
          run,
          evalSet,
          id,
          company,
          filingDate,
          label,
          output,
          pUp: pUpOf(row),
          reward,
          statelessOutput: stateless.output,
          statelessPUp: pUpOf(stateless),
          statelessReward: stateless.reward,
          ...(loss !== undefined && { loss, statelessLoss: stateless.loss }),
          change,
          formatFreeReward: formatFreeReward(row),
          statelessFormatFreeReward: formatFreeReward(stateless),
        };
      }),
    ),
  );
}

function cut(text: string): string {
  return text.length > MOST_CHARACTERS ? `${text.slice(0, MOST_CHARACTERS)}…` : text;
}

function Text({ children }: { children: ComponentChildren }): JSX.Element {
  return <div class="text">{children}</div>;
}

function Reply({ row }: { row: Row }): JSX.Element {
  const { output, claims, parsed, likelier, reward, formatFree = reward } = row;
  const fault = faultOf(row);
  const notes = [
    parsed < 1 && likelier !== null && `no label, so counts as ${likelier}`,
    formatFree > reward && "right in another format",
    claims?.unsupported.length && "unsupported",
  ].filter(Boolean);
  return (
    <Text>
      {fault && <strong class="fault">✗ {fault} </strong>}
      {cut(output)}
      {notes.length > 0 && <em class="aside"> ({notes.join("; ")})</em>}
    </Text>
  );
}

function PairTable({
  pairs,
  period,
  questionOf,
}: {
  pairs: Pair[];
  period: string;
  questionOf: QuestionOf;
}): JSX.Element {
  const dated = isDated(pairs);
  const hasAnswers = pairs.some(({ row }) => row.loss === undefined);
  const score = uniq(pairs.map(({ row }) => scoreOf(row).name)).join(" or ");
  const sides = hasAnswers ? ["Right answer", "Chain", score, "Stateless", score] : ["Chain's loss", "Stateless loss"];
  const cellsOf = (pair: Pair): ComponentChildren[] => {
    const { row, control } = pair;
    const question = questionOf(row) ?? row.question;
    return [
      row.evalSet,
      <Text>
        <small>{[titleOf(row), dated && dateOf(row)].filter(Boolean).join(" · ")}</small>
        {question}
      </Text>,
      ...(hasAnswers ? [<Text>{cut(row.label)}</Text>] : []),
      ...[row, at(control, 0)].flatMap((side) => [
        ...(hasAnswers ? [<Reply row={side} />] : []),
        scoreOf(side).value.toFixed(side.loss === undefined ? 2 : 3),
      ]),
      CHANGES[changeOf(pair)],
    ];
  };
  const rowClasses = pairs.map((pair) => `${changeOf(pair)}${faultOf(pair.row) ? " missed" : ""}`);
  return <Table rows={[[period, "Row", ...sides, ""], ...pairs.map(cellsOf)]} rowClasses={rowClasses} />;
}

function tallyOf(pairs: Pair[]): string {
  const changed = (change: string): string => count(pairs.filter((pair) => changeOf(pair) === change).length);
  const tally = `${counted(pairs.length, "row")}, ${changed("fixed")} better, ${changed("broke")} worse`;
  if (hasLoss(pairs)) return tally;
  return `${tally}; the chain is wrong on ${count(pairs.filter(({ row }) => faultOf(row)).length)}`;
}

export async function rowByRow(analysis: Analysis): Promise<JSX.Element> {
  const { chain, first, runs } = analysis;
  const isLong = isMany(chain.phases);
  const sets = setsOf(analysis, isLong ? chain.phases.slice(-1) : undefined);
  const shownRows = sets.flatMap(({ pairs }) => pairs.slice(0, MOST_ROWS).map(({ row }) => row));
  const questionOf = await readQuestions(first, shownRows);
  const hasAnswers = shownRows.some(({ loss }) => loss === undefined);
  return (
    <>
      <p>
        Each row is judged as the result at the top judges it, and set beside the stateless model's.
        {runs.length > 1 && " Answers are the first seed's. Better and worse go by the mean of all."}
        {isLong && " Of the held-out rows, only the last phase's are here. All are in charts/predictions.csv."}
      </p>
      <fieldset>
        {Object.entries(hasAnswers ? FILTERS : omit(FILTERS, ["missed"])).map(([value, label]) => (
          <label>
            <input type="radio" name="change" value={value} checked={value === "all"} /> {label}
          </label>
        ))}
      </fieldset>
      {sets.map(({ name, pairs }, position) => (
        <Folded open={position === 0} title={`${name}: ${tallyOf(pairs)}`}>
          {pairs.length > MOST_ROWS && (
            <p class="aside">The first {count(MOST_ROWS)}. All are in charts/predictions.csv.</p>
          )}
          <PairTable pairs={pairs.slice(0, MOST_ROWS)} period={chain.protocol.wording.period} questionOf={questionOf} />
        </Folded>
      ))}
    </>
  );
}
