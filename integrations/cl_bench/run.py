"""Runs Continual Learning Bench against a gainchain server, and reports each result. See docs/benchmarks.md."""

import argparse
import json
import os
import subprocess
import sys
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

HERE = Path(__file__).resolve().parent
GAINCHAIN = ["node", str(HERE.parent.parent / "dist" / "cli" / "main.js")]
FIXED = {"always-fold": "FOLD", "always-call": "CALL"}
STOCK = "stock-icl"
POKER = "exploitable_poker"


@dataclass
class Recipe:
    model: str
    tasks: list[str]
    systems: list[str]
    """Methods to learn by, stock-icl, always-fold and always-call."""
    price_per_hour: float
    stock_context: int
    """The tokens of history that stock-icl keeps."""
    runs: int = 5
    workers: int = 12
    instances_a_stage: dict[str, int] = field(default_factory=dict)
    serve: dict[str, list[str]] = field(default_factory=dict)
    """The server's --set, for `all` and for each system."""


@contextmanager
def server(recipe: Recipe, system: str, folder: Path) -> Iterator[str]:
    """Gives its address."""
    if system in FIXED:
        yield ""
        return
    learning = [] if system == STOCK else ["--learn", system, "--learners", str(folder / "learners")]
    settings = [f"--set={own}" for key in ("all", system) for own in recipe.serve.get(key, [])]
    command = [*GAINCHAIN, "serve", recipe.model, "--port", "0", *learning, *settings]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            yield (process.stdout.readline() or sys.exit("The server didn't start.")).split()[-1]
        finally:
            process.terminate()


def system_arguments(recipe: Recipe, task: str, system: str, url: str) -> tuple[str, dict[str, object]]:
    if system in FIXED:
        return "fixed", {"action": FIXED[system]}
    if system == STOCK:
        parameters = {"model": "openai/gainchain", "provider_mode": "litellm_chat", "max_tokens": recipe.stock_context}
        return "icl-that-gives-up" if task == POKER else "icl", parameters
    return "gainchain", {"url": url, "method": system, "price_per_hour": recipe.price_per_hour}


def run_one(recipe: Recipe, checkout: Path, task: str, system: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with server(recipe, system, folder) as url:
        name, parameters = system_arguments(recipe, task, system, url)
        short = recipe.instances_a_stage.get(task)
        arguments = [
            *("run", task, "--system", name, "--system-params", json.dumps(parameters), "--no-live-dashboard"),
            *("--task.schedule", f"short-{short}" if short else "default"),
            *("--runs", str(recipe.runs), "--max-workers", str(recipe.workers)),
        ]
        environment = {
            **os.environ,
            "PYTHONPATH": str(checkout),
            # Nothing is written into the checkout, and no model but ours is asked.
            "PYTHONDONTWRITEBYTECODE": "1",
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
            "OPENAI_API_BASE": url,
            "OPENAI_BASE_URL": url,
            "OPENAI_API_KEY": os.environ.get("GAINCHAIN_API_KEY") or "none",
            "no_proxy": ",".join(filter(None, ["127.0.0.1", os.environ.get("no_proxy", os.environ.get("NO_PROXY"))])),
        }
        command, log = [sys.executable, str(HERE / "one_run.py"), system, *arguments], folder / "benchmark.log"
        with log.open("a") as file:
            if subprocess.run(command, cwd=folder, env=environment, stdout=file, stderr=file).returncode != 0:
                last_words = "\n".join(log.read_text().splitlines()[-12:])
                sys.exit(f"{last_words}\nThe benchmark failed. All its output is in {log}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="your checkout of the benchmark, which is only read")
    parser.add_argument("recipe", type=Path, help="such as cpu.toml or gpu.toml, beside this script")
    parser.add_argument("--model", help="in place of the recipe's")
    parser.add_argument("--task", action="append", help="in place of the recipe's (repeatable)")
    parser.add_argument("--system", action="append", help="in place of the recipe's (repeatable)")
    parser.add_argument("--out", type=Path, default=Path("checkpoints", "cl-bench"))
    given = parser.parse_args()
    checkout, out = given.checkout.resolve(), given.out.resolve()
    try:
        recipe = Recipe(**tomllib.loads(given.recipe.read_text("utf-8-sig")))
    except (OSError, TypeError, ValueError) as error:
        parser.error(f"{given.recipe} can't be used: {error}")
    recipe.model = given.model or recipe.model
    tasks = given.task or recipe.tasks
    for task in tasks:
        if not (checkout / "src" / "tasks" / task / "task.py").exists():
            parser.error(f"{checkout} has no task {task}. Name a checkout of the benchmark, and a folder in src/tasks.")
    if out.is_relative_to(checkout):
        parser.error(f"{out} is inside the checkout. Choose another folder with --out.")
    if recipe.price_per_hour <= 0:
        parser.error("price_per_hour must be above zero, or the benchmark would take the system to be free.")

    for task in tasks:
        for system in (own for own in given.system or recipe.systems if task == POKER or own not in FIXED):
            folder = out / task / system
            if (folder / "benchmark.json").exists():
                print(f"{system} has already run {task}. To run it again, choose another --out.", file=sys.stderr)
            else:
                print(f"Running {system} on {task}", file=sys.stderr)
                run_one(recipe, checkout, task, system, folder)
            if subprocess.run([*GAINCHAIN, "report", str(folder)]).returncode != 0:
                sys.exit(1)


if __name__ == "__main__":
    main()
