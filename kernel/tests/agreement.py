"""Holds the kernel to stock transformers and PEFT on one checkpoint. Each check raises where they differ."""

import json
import shutil
import warnings
from contextlib import contextmanager

import torch
from gainchain_kernel.checkpoint.describe import describe
from gainchain_kernel.distributed.group import Group
from gainchain_kernel.engine import Engine
from gainchain_kernel.models.decoder_layer import RecomputePolicy
from peft import LoraConfig, PeftModel, get_peft_model
from safetensors.torch import load_file
from torch.testing import assert_close
from transformers import AutoModelForCausalLM

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
CLOSE = {"atol": 3e-4, "rtol": 1e-4}
# Longer than the windows, and two of one length, which go side by side where they can't be packed.
DOCUMENTS = [
    torch.randint(3, 200, (n,), generator=torch.Generator().manual_seed(i)).tolist()
    for i, n in enumerate((21, 21, 5, 13))
]
ROWS = [{"tokens": tokens, "nextTokenWeight": 1} for tokens in DOCUMENTS]
GREEDY = {"samples": 2, "maxNewTokens": 6, "temperature": 0, "topP": 1, "stopTokens": [], "given": [[7], [9, 4, 30]]}
TTT = {"chunk": 4, "rate": 0.3, "projection": True, "target": "hidden_states", "updateCap": None}


def stock(folder):
    # In transformers 5.17, Falcon's eager attention adds its ALiBi twice.
    is_falcon = json.loads((folder / "config.json").read_text())["model_type"] == "falcon"
    network, loading = AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="sdpa" if is_falcon else "eager", output_loading_info=True
    )
    assert not loading["missing_keys"]
    return network


def following(network, tokens):
    """The log-probabilities of all tokens after each one."""
    return network(input_ids=torch.tensor([tokens]), use_cache=False).logits[0].log_softmax(-1)


def stock_scores(network, tokens):
    return following(network, tokens)[range(len(tokens) - 1), tokens[1:]]


def loaded(folder, ttt=None, precision="float32"):
    engine = Engine(Group())
    engine.configure(DEVICE, precision, "off")
    engine.load(str(folder), ttt, False)
    return engine


def scores(engine, rows=ROWS, fast_weights=True):
    return torch.tensor([score for row in engine.score(rows, 1024, fast_weights, True) for score in row])


def all_stock_scores(network):
    return torch.cat([stock_scores(network, tokens) for tokens in DOCUMENTS])


def learn(engine, kept=RecomputePolicy.NONE):
    return engine.forward_backward(ROWS, 1024, [kept] * len(engine.model.layers))


def hand_on(engine, folder):
    folder.mkdir()
    parent = engine.model.shards.base.folder
    for file in ["config.json", *engine.export_weights(str(folder), "float32")["unchangedShards"]]:
        shutil.copy(parent / file, folder / file)
    return folder


def stored(folder):
    return {name: tensor for file in folder.glob("*.safetensors") for name, tensor in load_file(file).items()}


def paired_with_peft(engine, peer):
    """Each trained tensor beside PEFT's, after giving both the same random values."""
    unpaired = {name: tensor for name, tensor in peer.named_parameters() if tensor.requires_grad}
    trained = engine.optimiser.tensors
    pairs = [(tensor, unpaired.pop(f"base_model.model.{name}.default.weight")) for name, tensor in trained.items()]
    assert pairs and not unpaired
    for tensor, in_peft in pairs:
        in_peft.data.copy_(tensor.data.normal_(0, 0.1))
    return pairs


def assert_rows_are_apart(engine):
    first = len(DOCUMENTS[0]) - 1
    changed = [{"tokens": DOCUMENTS[0][::-1]}, *ROWS[1:]]
    assert_close(scores(engine, changed)[first:], scores(engine)[first:], atol=1e-5, rtol=0)


@contextmanager
def saved_storages():
    """Collects the storages that autograd keeps for the backward pass."""
    storages = {}

    def note(tensor):
        storages[id(tensor.untyped_storage())] = tensor.untyped_storage()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        yield storages.values()


@torch.no_grad()
def check_scores(folder, _):
    """Rows read together, against each read alone."""
    assert_close(scores(loaded(folder)), all_stock_scores(stock(folder)), **CLOSE)


@torch.no_grad()
def check_decoding(folder, _):
    network, prompts = stock(folder), [{"tokens": tokens, "seed": 0} for tokens in DOCUMENTS[1:3]]
    for prompt, result in zip(prompts, loaded(folder).sample(prompts, GREEDY, 1024, True, True), strict=True):
        tokens, (text, again) = prompt["tokens"], result["samples"]
        greedy = []
        for _ in range(GREEDY["maxNewTokens"]):
            greedy.append(following(network, tokens + greedy)[-1].argmax().item())
        assert text == again == greedy
        given = [
            stock_scores(network, tokens + continuation)[len(tokens) - 1 :].sum() for continuation in GREEDY["given"]
        ]
        assert_close(torch.tensor(list(result["given"])), torch.stack(given), **CLOSE)


def check_adapters(folder, scratch):
    """Gradients with and without recomputation, the adapter as PEFT opens it, and the merged checkpoint."""
    layers = describe(folder)["layerShapes"]
    paths = sorted({path for layer in layers for path in layer["adaptable"]})
    targets = [f"{layer['name']}.{path}" for layer in layers for path in layer["adaptable"]]
    engine = loaded(folder)
    lora = {"rank": 2, "alpha": 4, "layers": list(range(len(layers))), "modules": paths}
    engine.begin_phase({"seed": 1, "lora": lora, "ttt": None, "tensors": []}, False)
    config = LoraConfig(r=2, lora_alpha=4, target_modules=targets)
    with warnings.catch_warnings(record=True):
        peer = get_peft_model(stock(folder), config).eval()
    torch.manual_seed(0)
    pairs = paired_with_peft(engine, peer)
    expected = all_stock_scores(peer)
    (-expected.sum()).backward()
    wanted = torch.cat([other.grad.flatten() for _, other in pairs])
    for kept in (RecomputePolicy.NONE, RecomputePolicy.FULL):
        engine.discard_gradients()
        learn(engine, kept)
        assert (torch.cat([tensor.grad.flatten().cpu() for tensor, _ in pairs]) - wanted).norm() < 1e-3 * wanted.norm()

    (scratch / "adapter").mkdir()
    engine.export_adapter(str(scratch / "adapter"), "float32", False)
    adapter_config = {"peft_type": "LORA", "task_type": "CAUSAL_LM", "r": 2, "lora_alpha": 4, "target_modules": targets}
    (scratch / "adapter" / "adapter_config.json").write_text(json.dumps(adapter_config))
    with torch.no_grad(), warnings.catch_warnings(record=True):
        assert_close(all_stock_scores(PeftModel.from_pretrained(stock(folder), scratch / "adapter")), expected, **CLOSE)
        assert_close(all_stock_scores(stock(hand_on(engine, scratch / "merged"))), expected, **CLOSE)


def check_two_phases(folder, scratch):
    """All weights, with fast weights wherever there can be any, and then adapters on what that hands on."""
    layers = describe(folder)["layerShapes"]
    gated = [index for index, layer in enumerate(layers) if layer["gated"]]
    ttt = {**TTT, "layers": gated[-2:]} if gated else None
    lora = {"rank": 2, "alpha": 4, "layers": [0], "modules": list(layers[0]["adaptable"])}
    parent, inherited = folder, None
    for phase, setup in enumerate(({"lora": None, "tensors": "all"}, {"lora": lora, "tensors": []})):
        engine = loaded(parent, inherited)
        before = scores(engine)
        engine.begin_phase({"seed": 1, "ttt": ttt, **setup}, False)
        learn(engine, RecomputePolicy.FULL)
        engine.optim_step({"default": 1e-3, "ttt": 0.05}, 0, None)
        after, slow = scores(engine), scores(engine, fast_weights=False)
        assert (after - before).abs().max() > 1e-3
        assert 0 < engine.relative_change()[0] < 0.1
        assert (not torch.equal(after, slow)) == bool(ttt)
        parent, inherited = hand_on(engine, scratch / f"phase-{phase}"), ttt
        assert_close(scores(loaded(parent, ttt)), after, **CLOSE)
        with torch.no_grad():
            assert_close(all_stock_scores(stock(parent)), slow, **CLOSE)
    shapes = [
        {n: tensor.shape for n, tensor in stored(place).items() if ".ttt_" not in n} for place in (folder, parent)
    ]
    assert shapes[0] == shapes[1]


def check_ridge(folder, scratch):
    layers = {index: layer for index, layer in enumerate(describe(folder)["layerShapes"]) if layer["output"]}
    tensors = [f"{layer['name']}.{layer['output']['path']}.weight" for layer in layers.values()]
    engine = loaded(folder)
    before = scores(engine)
    engine.begin_phase({"seed": 1, "lora": None, "ttt": None, "tensors": tensors, "ridge": list(layers)}, False)
    learn(engine, RecomputePolicy.FULL)
    engine.ridge_step({"rate": 0.02, "damping": 1})
    after = scores(engine)
    assert after.sum() > before.sum()
    with torch.no_grad():
        assert_close(all_stock_scores(stock(hand_on(engine, scratch / "written"))), after, **CLOSE)


CHECKS = [check_scores, check_decoding, check_adapters, check_two_phases, check_ridge]
