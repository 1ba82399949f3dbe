// What a run is doing, as the top of the live page, and as the whole report until a phase has results.

import type { JSX } from "preact";
import { NATS } from "../../gain/stats/format.js";
import type { SampleAnswer, StatelessScore } from "../../store/run/stateless.js";
import { count, counted, informative, percent, shellWord } from "../../support/words.js";
import { Figures, Folded, Table } from "../page/parts.js";
import type { AnswerSamples, Snapshot } from "./snapshot.js";
import { deviceText, phaseRows, phasesInView, progressLine, type Status, timeLeftText } from "./status.js";

const PHASES_IN_VIEW = 12;

export interface Progress extends Snapshot {
  folder: string;
  status: Status;
  /** The run that the snapshot is of: for a sweep, the member that is at work. */
  shown: Status;
}

function stageOf({ phases, progress }: Status): string {
  const position = phases.findIndex(({ state }) => state !== "done");
  const phase = phases[position];
  if (phases.length === 0) return "preparing the data";
  if (!phase) return "writing its last files";
  if (phase.state === "waiting" && position === 0)
    return progress?.activity === "evaluating" ? "evaluating the stateless model" : "starting";
  const doing = phase.state === "waiting" ? "starting" : phase.state === "converting" ? "saving" : phase.state;
  return `${doing} ${phase.name}, phase ${count(position + 1)} of ${count(phases.length)}`;
}

export function headlineOf({ status, shown }: Pick<Progress, "status" | "shown">): string {
  const stage = shown === status ? stageOf(shown) : `${shown.name}, ${stageOf(shown)}`;
  const headlines: Record<Status["state"], string> = {
    running: `Running: ${stage}`,
    waiting: "Waiting for data",
    queued: "Waiting in Slurm's queue",
    stopped: `${shown.killed ? "Crashed or killed" : "Stopped"} while ${stageOf(shown)}`,
    failed: status.watched ? "Failed, and will try again" : `Failed while ${stageOf(shown)}`,
    done: "Finished",
  };
  return headlines[status.state];
}

function Fact({ topic, text }: { topic: string; text: string }): JSX.Element {
  return (
    <p>
      <strong>{topic}: </strong>
      {text}
    </p>
  );
}

export function ProgressHeader({ progress, aside }: { progress: Progress; aside: string }): JSX.Element {
  const { folder, status, shown } = progress;
  const hasEndedEarly = status.state === "stopped" || status.state === "failed";
  const failure = status.failure ?? shown.failure;
  const parts = status.runs.length > 0 ? status.runs : status.phases;
  const done = parts.filter(({ state }) => state === "done").length;
  const tally =
    parts.length > 0 && `${count(done)} of ${counted(parts.length, shown === status ? "phase" : "run")} done`;
  return (
    <header class={hasEndedEarly ? "loss" : ""}>
      <p class="aside">{[status.name, tally, aside].filter(Boolean).join(" · ")}</p>
      <h1>{headlineOf(progress)}</h1>
      {failure && <pre>{failure}</pre>}
      {hasEndedEarly && !status.watched && <Fact topic="To continue" text={`gainchain resume ${shellWord(folder)}`} />}
      {status.timeLeft && <Fact topic="Time left" text={timeLeftText(status.timeLeft)} />}
      {shown.progress && <p>{progressLine(shown.progress)}</p>}
      {shown.devices?.map((device) => (
        <p class="aside">{deviceText(device)}</p>
      ))}
    </header>
  );
}

function Sample({ question, label, output, reward, loss }: SampleAnswer): JSX.Element {
  const said = (role: string, text: string, kind = "said"): JSX.Element => (
    <div class={kind}>
      <small>{role}</small>
      {text}
    </div>
  );
  return (
    <div>
      {said(label ? "Question" : "Text", question)}
      {label && said("Right answer", label)}
      {loss === undefined
        ? said(`${output ? "Reply" : "An empty reply"}, with reward ${reward.toFixed(2)}`, output, "said reply")
        : said("Loss, in nats a token", loss.toFixed(3), "said reply")}
    </div>
  );
}

function Answers({ answers, stateless }: Snapshot): JSX.Element {
  const ofStateless = stateless
    .filter(({ samples }) => samples.length > 0)
    .map(({ evalSet, samples }) => ({ state: "The stateless model", evalSet, samples }));
  const group = (id: string, { state, evalSet, samples }: AnswerSamples, open: boolean): JSX.Element => (
    <Folded id={id} open={open} title={`${state} on ${evalSet}`}>
      <div class="samples">{samples.map(Sample)}</div>
    </Folded>
  );
  return (
    <>
      <p>
        The best and the worst are among them. If a right reply earns nothing or a wrong one earns 1, check the scorer.
      </p>
      {answers && group("chain-answers", answers, true)}
      {ofStateless.map((set, position) => group(`stateless-answers-${position}`, set, position === 0 && !answers))}
    </>
  );
}

function statelessRows(scores: StatelessScore[]): string[][] {
  return informative([
    ["held-out set", "rows", "mean reward", "loss", "unparsed"],
    ...scores.map(({ evalSet, rows, reward, loss, unparsed }) => [
      evalSet,
      count(rows),
      loss === null ? reward.toFixed(2) : "",
      loss?.toFixed(3) ?? "",
      loss === null ? percent(unparsed) : "",
    ]),
  ]);
}

function Phases({ status, shown }: Progress): JSX.Element {
  const { phases } = shown;
  const runs = status.runs.map(({ name, state, timeLeft }) => [name, state, timeLeft ? timeLeftText(timeLeft) : ""]);
  return (
    <>
      {runs.length > 0 && <Table rows={[["run", "state", "time left"], ...runs]} />}
      {phases.length > 0 && <Table rows={informative(phaseRows(phasesInView(phases, PHASES_IN_VIEW)))} />}
      {phases.length > PHASES_IN_VIEW && (
        <Folded id="all-phases" title={`All ${counted(phases.length, "phase")}`}>
          <Table rows={phaseRows(phases)} />
        </Folded>
      )}
    </>
  );
}

/** Once a run has finished these start folded, so that its result comes first. */
export function ProgressSections({ progress }: { progress: Progress }): JSX.Element {
  const { status, shown, curves, stateless, answers } = progress;
  const section = (id: string, title: string, body: JSX.Element): JSX.Element => (
    <Folded id={`now-${id}`} title={title} open={status.state !== "done" && status.state !== "waiting"}>
      {body}
    </Folded>
  );
  return (
    <div class="progress">
      {shown.phases.length + status.runs.length > 0 && section("phases", "Phases", <Phases {...progress} />)}
      {curves.length > 0 &&
        section(
          "losses",
          "Losses",
          <>
            <p>{NATS}</p>
            <Figures of={curves} />
          </>,
        )}
      {stateless.length > 0 && section("stateless", "Stateless scores", <Table rows={statelessRows(stateless)} />)}
      {(answers || stateless.length > 0) && section("answers", "A few answers", <Answers {...progress} />)}
    </div>
  );
}
