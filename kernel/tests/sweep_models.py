"""Runs the checks of agreement.py on tiny models of any types. Needs PYTHONPATH=kernel."""

import argparse
import gc
import tempfile
from pathlib import Path

import torch
import transformers
from agreement import CHECKS
from gainchain_kernel.checkpoint.describe import why_not_causal
from gainchain_kernel.models import supports_packing
from tiny_models import tiny_config, tiny_network
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

MOST_VALUES = 3e7


def outcome(kind, folder):
    try:
        config = tiny_config(kind)
        if reason := why_not_causal(config):
            return f"refused: {reason}"
        with torch.device("meta"):
            if transformers.AutoModelForCausalLM.from_config(config).num_parameters() > MOST_VALUES:
                return "not tried: its config doesn't shrink"
        tiny_network(kind).save_pretrained(folder / "base")
    except Exception as error:
        return f"not tried: {error!r:.100}"
    faults = []
    for check in CHECKS:
        try:
            check(folder / "base", folder)
        except Exception as error:
            faults.append(f"{check.__name__}: {error!r:.100}")
    return "; ".join(faults) or "agrees"


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("types", nargs="*", default=list(MODEL_FOR_CAUSAL_LM_MAPPING_NAMES))
    parser.add_argument("--packed", action="store_true", help="also for types that aren't known to allow it")
    arguments = parser.parse_args()
    if arguments.packed:
        supports_packing.PACKED_TYPES = " ".join(transformers.CONFIG_MAPPING)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    gc.freeze()
    for kind in arguments.types:
        with tempfile.TemporaryDirectory() as scratch:
            print(kind, outcome(kind, Path(scratch)), flush=True)
    gc.unfreeze()
