// Each row as the chain and the stateless model answered it. The filter is CSS, so the page needs no script.
import { meanBy, uniq } from "es-toolkit";
import type { JSX } from "preact";
import { pUpOf } from "../../core/up-fields.js";
import { dateOf, titleOf } from "../../gain/filing-columns.js";
import { ofLabel } from "../../gain/labels.js";
import { onlinePairs } from "../../gain/measures/curves.js";
import { against, isDated, type Pair } from "../../gain/pairs.js";
import { plainReward, type Row } from "../../gain/prediction.js";
import { at } from "../../support/lists.js";
import { count, counted } from "../../support/words.js";
import type { Analysis } from "../analysis.js";
import { isMany } from "../charts/parts.js";
import type { Datum } from "../csv.js";
import { Folded, Scrolling } from "./parts.js";

const MOST_CHARACTERS = 300;
const MOST_ROWS = 2000;
const CHANGES = { fixed: "better", broke: "worse", same: "" };

/** The number beside each side's answer. */
function scoreOf(row: Row): { name: string; value: number } {
  if (row.probabilities) return { name: "P(right label)", value: ofLabel(row.probabilities, row.label) };
  return row.loss !== undefined ? { name: "Loss", value: row.loss } : { name: "Reward", value: row.reward };
}

function changeOf({ treatment, control }: Pair): "fixed" | "broke" | "same" {
  const change = meanBy(treatment, plainReward) - meanBy(control, plainReward);
  return change > 1e-9 ? "fixed" : change < -1e-9 ? "broke" : "same";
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
        };
      }),
    ),
  );
}

function cut(text: string): string {
  return text.length > MOST_CHARACTERS ? `${text.slice(0, MOST_CHARACTERS)}…` : text;
}

function Reply({ row: { output, claims } }: { row: Row }): JSX.Element {
  return (
    <td class="text">
      {cut(output)}
      {claims?.unsupported.length ? <em class="aside"> (unsupported)</em> : null}
    </td>
  );
}

function PairTable({ pairs, period }: { pairs: Pair[]; period: string }): JSX.Element {
  const dated = isDated(pairs);
  const hasAnswers = pairs.some(({ row }) => row.loss === undefined);
  const score = uniq(pairs.map(({ row }) => scoreOf(row).name)).join(" or ");
  const sides = hasAnswers ? ["Right answer", "Chain", score, "Stateless", score] : ["Chain's loss", "Stateless loss"];
  return (
    <Scrolling header={[period, ...(dated ? ["Date"] : []), "Row", ...sides, ""]}>
      {pairs.slice(0, MOST_ROWS).map((pair) => (
        <tr class={changeOf(pair)}>
          <td>{pair.row.evalSet}</td>
          {dated && <td>{dateOf(pair.row)}</td>}
          <td class="text">{pair.row.question ? cut(pair.row.question) : titleOf(pair.row)}</td>
          {hasAnswers && <td class="text">{cut(pair.row.label)}</td>}
          {[at(pair.treatment, 0), at(pair.control, 0)].map((side) => (
            <>
              {hasAnswers && <Reply row={side} />}
              <td>{scoreOf(side).value.toFixed(side.loss === undefined ? 2 : 3)}</td>
            </>
          ))}
          <td>{CHANGES[changeOf(pair)]}</td>
        </tr>
      ))}
    </Scrolling>
  );
}

export function Predictions({ analysis }: { analysis: Analysis }): JSX.Element {
  const isLong = isMany(analysis.chain.phases);
  const filters = { all: "All rows", fixed: "Better with the chain", broke: "Worse with the chain" };
  return (
    <>
      {analysis.runs.length > 1 && (
        <p class="aside">Answers are the first seed's. Better and worse go by the mean of all.</p>
      )}
      <fieldset>
        {Object.entries(filters).map(([value, label]) => (
          <label>
            <input type="radio" name="change" value={value} checked={value === "all"} /> {label}
          </label>
        ))}
      </fieldset>
      {isLong && (
        <p class="aside">Of the held-out rows, only the last phase's are here. All are in charts/predictions.csv.</p>
      )}
      {setsOf(analysis, isLong ? analysis.chain.phases.slice(-1) : undefined).map(({ name, pairs }, position) => {
        const tally = (change: string): string => count(pairs.filter((pair) => changeOf(pair) === change).length);
        return (
          <Folded
            open={position === 0}
            title={`${name}: ${counted(pairs.length, "row")}, ${tally("fixed")} better, ${tally("broke")} worse`}
          >
            {pairs.length > MOST_ROWS && (
              <p class="aside">The first {count(MOST_ROWS)}. All are in charts/predictions.csv.</p>
            )}
            <PairTable pairs={pairs} period={analysis.chain.protocol.wording.period} />
          </Folded>
        );
      })}
    </>
  );
}
