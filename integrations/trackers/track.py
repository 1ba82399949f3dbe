"""Passes a run's losses and gains to MLflow or Weights & Biases. See docs/trackers.md.

It reads JSON lines: the run first, and then points of a series or a summary. It answers each with a line.
"""

import itertools
import json
import os
import sys
import time
from typing import Any, Protocol

Values = dict[str, float]


class Tracker(Protocol):
    def latest(self) -> Values: ...
    def log(self, axis: str, points: list[Values]) -> None: ...
    def summarise(self, values: Values, verdict: str) -> None: ...
    def end(self, has_finished: bool) -> None: ...


class Mlflow:
    def __init__(self, run: dict[str, Any]) -> None:
        import mlflow

        self.client = mlflow.MlflowClient()
        experiment = os.environ.get("MLFLOW_EXPERIMENT_ID") or (
            mlflow.set_experiment(os.environ.get("MLFLOW_EXPERIMENT_NAME") or "gainchain").experiment_id
        )
        earlier = self.client.search_runs([experiment], f"tags.gainchain = '{run['id']}'")
        own = earlier[0] if earlier else self.client.create_run(experiment, None, {"gainchain": run["id"]}, run["name"])
        self.id: str = own.info.run_id
        self.client.update_run(self.id, status="RUNNING")
        # A parameter can't change, though a resumed run's settings can.
        new = [mlflow.entities.Param(*entry) for entry in run["settings"].items() if entry[0] not in own.data.params]
        self.client.log_batch(self.id, params=new)

    def latest(self) -> Values:
        return dict(self.client.get_run(self.id).data.metrics)

    def log(self, axis: str, points: list[Values]) -> None:
        from mlflow.entities import Metric

        now = int(time.time() * 1000)
        metrics = [Metric(*entry, now, int(point.get(axis, 0))) for point in points for entry in point.items()]
        self.client.log_batch(self.id, metrics)

    def summarise(self, values: Values, verdict: str) -> None:
        known = self.latest()
        self.log("", [{key: value for key, value in values.items() if known.get(key) != value}])
        self.client.set_tag(self.id, "verdict", verdict)

    def end(self, has_finished: bool) -> None:
        self.client.set_terminated(self.id, "FINISHED" if has_finished else "KILLED")


class Wandb:
    def __init__(self, run: dict[str, Any]) -> None:
        import wandb

        # The client may retry a refusal until this time-out, and the controller gives up after a minute's silence.
        os.environ.setdefault("WANDB_INIT_TIMEOUT", "45")
        project = os.environ.get("WANDB_PROJECT") or "gainchain"
        # A deleted run's id can't be used again. A resume meets the same refusals, and so finds the same run.
        for deletions in itertools.count():
            run_id = f"{run['id']}-{deletions}" if deletions else run["id"]
            try:
                self.run = wandb.init(project=project, id=run_id, name=run["name"], resume="allow")
                break
            except wandb.errors.CommError as error:
                if "previously created and deleted" not in str(error):
                    raise
                print(flush=True)
        self.run.config.update(run["settings"], allow_val_change=True)  # type: ignore[no-untyped-call]
        self.axes: set[str] = set()

    def latest(self) -> Values:
        return dict(self.run.summary)

    def log(self, axis: str, points: list[Values]) -> None:
        if axis not in self.axes:
            self.run.define_metric(axis.rsplit("/", 1)[0] + "/*", step_metric=axis)
            self.axes.add(axis)
        for point in points:
            self.run.log(point)

    def summarise(self, values: Values, verdict: str) -> None:
        self.run.summary.update({**values, "verdict": verdict})

    def end(self, has_finished: bool) -> None:
        self.run.finish(exit_code=0 if has_finished else 1)


def main() -> None:
    run = json.loads(sys.stdin.readline())
    tracker: Tracker = Mlflow(run) if sys.argv[1] == "mlflow" else Wandb(run)
    # A series' axis is one of its values, so the tracker itself says how far it has got.
    reached, has_finished = tracker.latest(), False
    print(flush=True)
    for line in sys.stdin:
        message = json.loads(line)
        if "verdict" in message:
            tracker.summarise(message["values"], message["verdict"])
            has_finished = True
        elif points := [own for own in message["points"] if own[message["axis"]] > reached.get(message["axis"], 0)]:
            tracker.log(message["axis"], points)
            reached[message["axis"]] = points[-1][message["axis"]]
        print(flush=True)
    tracker.end(has_finished)


if __name__ == "__main__":
    main()
