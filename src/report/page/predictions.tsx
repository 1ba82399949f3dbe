// Each row as the chain and the stateless model answered it. The filter is CSS, so the page needs no script.

import { mean } from "es-toolkit";
import type { JSX } from "preact";
import { onlinePairs } from "../../gain/online.js";
import { against, type Pair } from "../../gain/pairs.js";
import { plainReward } from "../../gain/prediction.js";
import { at } from "../../support/lists.js";
import { count, counted } from "../../support/words.js";
import type { Analysis } from "../analysis.js";
import type { Datum } from "../csv.js";
import { WORDING } from "../wording.js";
import { Folded, fixed, Scrolling } from "./parts.js";

const MOST_CHARACTERS = 300;
const MOST_ROWS = 5000;
const HEADERS = {
  filings: ["Period", "Filed", "Company", "Label", "Chain", "P(up)", "Stateless", "P(up)", ""],
  stages: ["Stage", "Row", "Right answer", "Chain", "Reward", "Stateless", "Reward", ""],
};

function changeOf({ ours, theirs }: Pair): "fixed" | "broke" | "same" {
  const change = mean(ours.map(plainReward)) - mean(theirs.map(plainReward));
  return change > 1e-9 ? "fixed" : change < -1e-9 ? "broke" : "same";
}

function setsOf({ pairs, chain }: Analysis): { name: string; pairs: Pair[] }[] {
  const heldOut = chain.phases.map(({ name, heldOut }) => ({
    name: `held out, after ${name}`,
    pairs: against("stateless", heldOut),
  }));
  const judged = { name: WORDING[chain.stream].rows.toLowerCase(), pairs };
  return [judged, { name: "online", pairs: onlinePairs(chain) }, ...heldOut].filter((set) => set.pairs.length > 0);
}

export function predictionRows(analysis: Analysis): Datum[] {
  return setsOf(analysis).flatMap(({ name: set, pairs }) =>
    pairs.flatMap((pair) =>
      pair.ours.map(({ evalSet, id, company, filingDate, label, output, pUp, reward, run }, position) => {
        const other = at(pair.theirs, position);
        const stateless = { statelessOutput: other.output, statelessPUp: other.pUp, statelessReward: other.reward };
        return {
          set,
          run,
          evalSet,
          id,
          company,
          filingDate,
          label,
          output,
          pUp,
          reward,
          ...stateless,
          change: changeOf(pair),
        };
      }),
    ),
  );
}

function cut(text: string): string {
  return text.length > MOST_CHARACTERS ? `${text.slice(0, MOST_CHARACTERS)}…` : text;
}

function Line({ pair, isFilings }: { pair: Pair; isFilings: boolean }): JSX.Element {
  const { evalSet, filingDate, company, id, label } = pair.row;
  const change = changeOf(pair);
  return (
    <tr class={change}>
      <td>{evalSet}</td>
      {isFilings && <td>{filingDate}</td>}
      <td class="text">{company ?? id}</td>
      <td class={isFilings ? undefined : "text"}>{cut(label)}</td>
      {[at(pair.ours, 0), at(pair.theirs, 0)].map(({ output, pUp, reward }) => (
        <>
          <td class="text">{cut(output)}</td>
          <td>{fixed(isFilings ? pUp : reward)}</td>
        </>
      ))}
      <td>{change === "same" ? "" : change}</td>
    </tr>
  );
}

export function Predictions({ analysis }: { analysis: Analysis }): JSX.Element {
  const filters = { all: "All rows", fixed: "Fixed by the chain", broke: "Broken by the chain" };
  return (
    <>
      {analysis.runs.length > 1 && (
        <p class="aside">Answers are the first seed's. Fixed and broken go by the mean of all.</p>
      )}
      <fieldset>
        {Object.entries(filters).map(([value, label]) => (
          <label>
            <input type="radio" name="change" value={value} checked={value === "all"} /> {label}
          </label>
        ))}
      </fieldset>
      {setsOf(analysis).map(({ name, pairs }, position) => {
        const tally = (change: string): string => count(pairs.filter((pair) => changeOf(pair) === change).length);
        return (
          <Folded
            open={position === 0}
            title={`${name}: ${counted(pairs.length, "row")}, ${tally("fixed")} fixed, ${tally("broke")} broken`}
          >
            {pairs.length > MOST_ROWS && (
              <p class="aside">The first {count(MOST_ROWS)}. All are in charts/predictions.csv.</p>
            )}
            <Scrolling header={HEADERS[analysis.chain.stream]}>
              {pairs.slice(0, MOST_ROWS).map((pair) => (
                <Line pair={pair} isFilings={analysis.chain.stream === "filings"} />
              ))}
            </Scrolling>
          </Folded>
        );
      })}
    </>
  );
}
