"""What stock transformers and PEFT make of our files. Reads a JSON request, and prints the answer."""

import json
import sys

import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM, AutoTokenizer


def scores(folder, tokens, adapter=None):
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    if adapter:
        model = PeftModel.from_pretrained(model, adapter)
    ids = torch.tensor([tokens])
    return model(ids).logits[0, :-1].log_softmax(-1).gather(1, ids[0, 1:, None])[:, 0].tolist()


def prompt(folder, messages):
    tokenizer = AutoTokenizer.from_pretrained(folder)
    return tokenizer.apply_chat_template(messages, add_generation_prompt=True, enable_thinking=False)["input_ids"]


request = json.load(sys.stdin)
answers = {
    "scores": [scores(**item) for item in request["scores"]],
    "prompts": [prompt(**item) for item in request["prompts"]],
}
print(json.dumps(answers))
