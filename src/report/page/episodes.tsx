// Held-out episodes, turn by turn. Each opens with a click, and needs no script.

import type { JSX } from "preact";
import type { EpisodeRecord, Said } from "../../gain/episode-record.js";
import { episodePairs } from "../../gain/measures/episodes.js";
import type { Pair } from "../../gain/pairs.js";
import { at } from "../../support/lists.js";
import { count, counted } from "../../support/words.js";
import type { Analysis } from "../analysis.js";
import { Folded } from "./parts.js";

/** These limits keep the page to a few megabytes. */
const MOST = { cases: 120, characters: 1500 };

const ENDINGS = { turns: "out of turns", tokens: "out of tokens", time: "out of time", context: "outgrew the context" };

function resultOf({ failure, ending, tasksDone }: EpisodeRecord): string {
  if (!failure) return "passed";
  return `failed${tasksDone === undefined ? "" : ` at task ${tasksDone + 1}`} (${ending === "done" ? failure : ENDINGS[ending]})`;
}

function Message({ role, content, note }: Said & { note?: string }): JSX.Element {
  const shown =
    content.length > MOST.characters
      ? `${content.slice(0, MOST.characters / 2)}\n[…]\n${content.slice(-MOST.characters / 2)}`
      : content;
  return (
    <div class={role === "assistant" ? "said reply" : "said"}>
      <small>{note ?? role}</small>
      {shown.toWellFormed()}
    </div>
  );
}

function Transcript({ agent, episode }: { agent: string; episode: EpisodeRecord }): JSX.Element {
  const { opening, turns, reward, feedback } = episode;
  return (
    <div>
      <h3>{`${agent}: ${resultOf(episode)}, reward ${Number(reward.toFixed(3))}`}</h3>
      {opening.map((said) => (
        <Message {...said} />
      ))}
      {turns.map(({ reply, answer, reward: earned, dropped, isCut }, turn) => {
        const notes = [
          `turn ${turn + 1}`,
          earned !== 0 && `reward ${Number(earned.toFixed(3))}`,
          isCut && "cut off",
          dropped > 0 && `no longer shown the first ${counted(dropped, "turn")}`,
        ];
        const message = { role: "assistant", content: reply, note: notes.filter(Boolean).join(" · ") };
        return [message, ...answer].map((said) => <Message {...said} />);
      })}
      {feedback && <Message {...{ role: "feedback", content: feedback }} />}
    </div>
  );
}

function Case({ pair: { row, treatment, control } }: { pair: Pair }): JSX.Element {
  const stateful = at(at(treatment, 0).episodes ?? [], 0);
  const stateless = at(at(control, 0).episodes ?? [], 0);
  return (
    <Folded
      title={`${row.evalSet}, ${row.id}: the chain ${resultOf(stateful)}, and the stateless agent ${resultOf(stateless)}`}
    >
      <div class="samples">
        <Transcript agent="Chain" episode={stateful} />
        <Transcript agent="Stateless" episode={stateless} />
      </div>
    </Folded>
  );
}

export function Episodes({ analysis: { chain } }: { analysis: Analysis }): JSX.Element {
  const { name, heldOut } = at(chain.phases, chain.phases.length - 1);
  const pairs = episodePairs(heldOut);
  const every = Math.ceil(pairs.length / MOST.cases);
  return (
    <Folded title={`Read an episode turn by turn: ${counted(pairs.length, "case")}, after ${name}`}>
      <p class="aside">
        {every > 1 && `One case in ${count(every)} is here. `}
        Each shows its first sample and seed. Every phase's episodes are whole in its predictions.jsonl.
      </p>
      {pairs
        .filter((_, index) => index % every === 0)
        .map((pair) => (
          <Case pair={pair} />
        ))}
    </Folded>
  );
}
