"""Decodes each batch of a job with graphs and without. Reads the job as JSON, and prints the samples last."""

import json
import sys
from typing import Any

from gainchain_kernel.distributed.group import Group
from gainchain_kernel.engine import Engine
from gainchain_kernel.ops import cuda_graphs


def decoded(job: dict[str, Any], steps_before_capture: int) -> dict[str, Any]:
    cuda_graphs.STEPS_BEFORE_CAPTURE = steps_before_capture
    engine = Engine(Group())
    engine.configure(job["device"], "bfloat16", "on")
    engine.load(job["model"], None, False)
    engine.begin_phase(job["setup"], False)
    engine.load_state(job["state"])
    samples, captured = [], 0
    for batch in job["batches"]:
        results = engine.sample(batch["prompts"], batch["decoding"], 16384, True, batch["adapters"])
        samples.append([result["samples"] for result in results])
        captured = max(captured, engine.model.graphs.count())
    return {"samples": samples, "graphs": captured}


if __name__ == "__main__":
    job = json.load(sys.stdin)
    print(json.dumps({"replayed": decoded(job, cuda_graphs.STEPS_BEFORE_CAPTURE), "eager": decoded(job, sys.maxsize)}))
