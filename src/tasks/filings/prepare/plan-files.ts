// Which JSONL files a chain needs, and whether the filings can fill them.

import { group } from "d3-array";
import { uniq } from "es-toolkit";
import { type FileKind, partsOf } from "../../../core/manifest.js";
import type { Path } from "../../../support/problems.js";
import { count, counted } from "../../../support/words.js";
import { periodsText } from "../../in-time.js";
import type { TaskRequest } from "../../kind.js";
import { periodKindOf, periodOf } from "../dates.js";
import { type Collection, REMEDIES } from "./collect.js";
import { dropsOverlap, isAmong, keysOf, SEEN_TEXT } from "./overlap.js";
import { onTime, type PeriodSplit, periodsWithData } from "./period-split.js";
import type { FileRequest } from "./write-jsonl.js";

const SEE_FILINGS = '"gainchain filings --recipe" shows what is missing.';

function droppedIn(period: string, { dropped }: Collection): Collection["dropped"] {
  return dropped.filter(({ filingDate }) => filingDate && periodOf(filingDate, periodKindOf(period)) === period);
}

function whyEmpty(period: string, request: TaskRequest, collection: Collection, withData: string[]): string {
  const kind = request.recipe.data.period;
  if (periodKindOf(period) !== kind)
    return `a ${periodKindOf(period)}, but data.period is ${kind}. Change one of them.`;
  const lost = droppedIn(period, collection);
  const reasons = [...group(lost, ({ reason }) => reason)].map(([reason, alike]) => `${alike.length} for ${reason}`);
  const remedies = uniq(lost.flatMap(({ reason }) => REMEDIES[reason] ?? []));
  if (lost.length > 0)
    return `whose filings were all dropped: ${reasons.join(", ")}. ${[...remedies, SEE_FILINGS].join(" ")}`;
  const choice = periodsText(withData);
  const undated = collection.dropped.filter(({ filingDate }) => !filingDate).length;
  const caveat = undated > 0 ? `, though ${count(undated)} have no date (see data.index)` : "";
  return `which has no filings${caveat}. ${choice ? `Periods with filings: ${choice}.` : SEE_FILINGS}`;
}

export function planFiles(
  collection: Collection,
  periods: Map<string, PeriodSplit>,
  request: TaskRequest,
): { evalSets: string[]; requests: FileRequest[]; warnings: string[] } {
  const { recipe, problems, stops } = request;
  const withData = periodsWithData(periods);
  const reached = uniq(stops.map(({ period }) => period)).sort();
  const next = withData.filter((period) => period > (reached.at(-1) ?? "")).slice(0, 1);
  const evalSets = uniq(recipe.evaluate.periods ?? [...reached, ...next]).sort();
  const requests: FileRequest[] = [];
  const want = (
    period: string,
    kind: FileKind,
    examples: FileRequest["examples"],
    more?: Pick<FileRequest, "parts">,
  ): void => {
    if (!requests.some((known) => known.period === period && known.kind === kind))
      requests.push({ period, kind, examples, ...more, ...(stops.some(({ dated }) => dated) && { dated: true }) });
  };

  function sidesOf(period: string, path: Path): PeriodSplit | undefined {
    const sides = periods.get(period);
    if (!sides || !withData.includes(period)) {
      problems.add(path, `has ${period}, ${whyEmpty(period, request, collection, withData)}`);
      return undefined;
    }
    if (sides.heldOut.length === 0) {
      const remedy = droppedIn(period, collection).some(({ reason }) => reason === SEEN_TEXT)
        ? `Those that would be have a training filing's text. ${REMEDIES[SEEN_TEXT]}`
        : "Raise data.heldOut, add filings, or leave the period out.";
      const filings = counted(sides.filed.length, "filing");
      problems.add(path, `has ${period}, of whose ${filings} none is held out. ${remedy}`);
    }
    return sides;
  }

  for (const { period, periodPath, source, online } of stops) {
    const sides = source && sidesOf(period, periodPath);
    if (!sides) continue;
    if ((source === "train" ? sides.labelled : sides.filed).length === 0) {
      const why =
        sides.filed.length === 0 ? "whose filings are all held out" : "in which no training label becomes known";
      const shares = recipe.data.validation ? "data.heldOut or data.validation" : "data.heldOut";
      problems.add(periodPath, `has ${period}, ${why}. Lower ${shares}, add filings, or use longer periods.`);
    }
    // An online phase comes first in its period, so any later one gets the same labels.
    want(period, "train", online ? sides.labelled.map(sides.asKnownThen) : sides.labelled);
    if (recipe.data.validation) want(period, "validation", sides.validation);
    if (online) want(period, "online", onTime(sides.filed).map(sides.asKnownThen));
    if (source === "train") continue;
    want(period, "corpus", sides.filed);
    if (source === "cumulative") {
      const soFar = reached.filter((earlier) => earlier <= period);
      const filed = soFar.flatMap((from) => (periods.get(from)?.filed ?? []).map((filing) => ({ filing, from })));
      const latest = [...new Map(filed.map((entry) => [entry.filing.id, entry])).values()];
      const filings = latest.map(({ filing }) => filing);
      want(period, source, filings, partsOf(latest.map(({ from }) => from)));
    }
    const { lossDocuments } = recipe.evaluate;
    if (lossDocuments > 0) want(period, "eval-corpus", sides.heldOut.slice(0, lossDocuments));
  }
  const warnings: string[] = [];
  for (const period of evalSets) {
    // A trained period's problems were reported at its phase.
    const isTrained = stops.some((stop) => stop.period === period && stop.source);
    const sides = isTrained ? periods.get(period) : sidesOf(period, ["evaluate", "periods"]);
    if (!sides) continue;
    want(period, "eval", sides.heldOut);
    const isUnseen = reached.some((earlier) => earlier < period);
    if (!isUnseen || recipe.evaluate.walkForward !== "all") continue;
    // This period's training filings are unseen too, unless they repeat the text of an earlier period's.
    const earlier = [...periods].flatMap(([name, { filed, validation }]) =>
      name < period ? [...filed, ...validation] : [],
    );
    const known = keysOf(dropsOverlap(recipe.data) ? earlier : []);
    const filed = onTime(sides.filed);
    const unseen = filed.filter((filing) => !isAmong(known, filing));
    if (unseen.length > 0) want(period, "forward", unseen);
    if (unseen.length < filed.length)
      warnings.push(
        `Left ${counted(filed.length - unseen.length, "filing")} of ${period} out of the walk-forward rows: the text is that of an earlier training filing.`,
      );
  }
  return { evalSets, requests, warnings };
}
