"""What a user would script with TRL, PEFT and transformers. Reads a job as JSON, and prints its figures last."""

import json
import resource
import sys
import time
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from peft import LoraConfig
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer, TrainerCallback
from trl import SFTConfig, SFTTrainer

Job = dict[str, Any]
MODULES = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"]


def now() -> float:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


def trainer_for(job: Job, model: str, rows: list[Job], **settings: Any) -> Any:
    on_gpu = job["device"] == "cuda"
    # TRL's default is bf16 everywhere, which most CPUs only emulate. float32 there is to the peer's advantage.
    usual = {"use_cpu": not on_gpu, "bf16": on_gpu, "max_length": None, "report_to": "none", "save_strategy": "no"}
    config = SFTConfig(job["scratch"], **usual, disable_tqdm=True, learning_rate=5e-5, **settings, **job["settings"])
    adapters = LoraConfig(r=32, lora_alpha=64, target_modules=MODULES, task_type="CAUSAL_LM")
    return SFTTrainer(model, config, train_dataset=Dataset.from_list(rows), peft_config=adapters)


def lora_steps(job: Job) -> Job:
    seconds: list[float] = []

    class Clock(TrainerCallback):  # type: ignore[misc]
        def on_step_begin(self, *_: Any, **__: Any) -> None:
            seconds.append(-now())

        def on_step_end(self, *_: Any, **__: Any) -> None:
            seconds[-1] += now()

    tokens = job["row"]
    row = {"input_ids": tokens, "completion_mask": [0] * (len(tokens) - 2) + [1, 1]}
    settings = {"per_device_train_batch_size": 1, "max_steps": job["steps"], "logging_steps": 1}
    trainer = trainer_for(job, job["model"], [row] * job["steps"], completion_only_loss=True, **settings)
    # From the same adapters, so that equal gradient norms show equal work.
    for name, values in load_file(job["state"]).items():
        trainer.model.get_parameter(f"base_model.model.{name.removeprefix('value/')}.default.weight").data.copy_(values)
    trainer.add_callback(Clock())
    trainer.train()
    return {"seconds": seconds, "gradNorm": trainer.state.log_history[0]["grad_norm"]}


def loaded(job: Job, folder: str) -> Any:
    return AutoModelForCausalLM.from_pretrained(folder, dtype=job["precision"]).to(job["device"]).eval()


def answer(model: Any, tokens: list[int]) -> None:
    prompt = torch.tensor([tokens], device=model.device)
    sampling = {"do_sample": True, "temperature": 0.6, "top_p": 0.95, "num_return_sequences": 8}
    model.generate(prompt, attention_mask=torch.ones_like(prompt), max_new_tokens=4, min_new_tokens=4, **sampling)


def evaluation(job: Job) -> Job:
    model, seconds = loaded(job, job["model"]), []
    for _ in range(job["steps"]):
        started = now()
        answer(model, job["row"])
        seconds.append(now() - started)
    return {"seconds": seconds}


def chain(job: Job) -> Job:
    tokenizer = AutoTokenizer.from_pretrained(job["model"])

    def conversations(path: str) -> list[list[Job]]:
        return [json.loads(line)["messages"] for line in Path(path).read_text().splitlines()]

    def evaluate(folder: str) -> None:
        model = loaded(job, folder)
        for messages in (row for path in job["evalFiles"] for row in conversations(path)):
            answer(model, tokenizer.apply_chat_template(messages[:-1], add_generation_prompt=True, return_dict=False))

    folder = job["model"]
    evaluate(folder)
    for index, path in enumerate(job["trainFiles"]):
        rows = [{"prompt": messages[:-1], "completion": messages[-1:]} for messages in conversations(path)]
        trainer = trainer_for(
            job, folder, rows, per_device_train_batch_size=1, gradient_accumulation_steps=4, num_train_epochs=1
        )
        trainer.train()
        folder = f"{job['scratch']}/phase-{index}"
        trainer.model.merge_and_unload().save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        del trainer
        evaluate(folder)
    return {}


def main() -> None:
    job = json.load(sys.stdin)
    figures = {"lora": lora_steps, "evaluation": evaluation, "chain": chain}[job["work"]](job)
    on_cpu = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(
        json.dumps({**figures, "peakBytes": torch.cuda.max_memory_allocated() if job["device"] == "cuda" else on_cpu})
    )


if __name__ == "__main__":
    main()
