import type { JSX } from "preact";
import { countsOf } from "../../core/learner.js";
import { memoryText } from "../../core/memory.js";
import { count } from "../../support/words.js";
import type { RunResults } from "../read.js";
import { Folded } from "./parts.js";

/** Empty where no phase has a memory or counted anything. */
export function memoriesOf({ phases }: RunResults): JSX.Element[] {
  const texts = phases.map(({ record }) => memoryText(record?.memory ?? {}));
  return phases.flatMap(({ planned: { name }, steps }, position) => {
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
}
