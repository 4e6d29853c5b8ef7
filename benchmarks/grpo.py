"""Our GRPO step against that of TRL's `GRPOTrainer`, on an ordinary job.

Both train a rank-8 adapter on SmolLM2-135M-Instruct, from the same outlines through its chat
template, with a reward on length. Each run has a process of its own, whose memory is measured.
"""

import json
import tempfile
import time
from collections.abc import Sequence
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.materials import Materials, briefs
from benchmarks.measuring import Result, in_own_process, result
from planners.formats.briefs import for_story
from stories.story import Message

MODEL, RANK, RATE = "HuggingFaceTB/SmolLM2-135M-Instruct", 8, 1e-6
PROMPTS, SAMPLES, MAX_TOKENS, TEMPERATURE, KL = 4, 8, 256, 0.8, 0.04
TRL_ROWS = 8
"""In one pass, which is a whole group. Its memory grows by a gigabyte with each."""


class Job(NamedTuple):
    kl: float
    steps: int
    prompts: int = PROMPTS
    max_tokens: int = MAX_TOKENS
    model: str = MODEL


Steps = list[tuple[float, float]]
"""The sampled tokens and the seconds of each step."""


def length(completions: Sequence[Any], **_: Any) -> list[float]:
    return [-abs(len(each[0]["content"].split()) - 100) / 100 for each in completions]


def grpo(materials: Materials) -> Result:
    """The first step of each run is a warm-up."""
    found = {}
    for kl in (0, KL):
        job = Job(kl, 1 + materials.runs)
        theirs, their_peak = in_own_process(trl_steps, job, allocator=True)
        for ray in (False, True):
            ours, peak = in_own_process(our_steps, job, ray=ray)
            found[f"kl={kl} ray={ray}"] = result(
                "sampled tokens/s",
                _rate(ours[1:]),
                _rate(theirs[1:]),
                seconds=sum(seconds for _, seconds in ours[1:]) / materials.runs,
                tokens=sum(tokens for tokens, _ in ours[1:]) / materials.runs,
                peak_gb=peak,
                peer_gb=their_peak,
            )
    return found


def _prompts(count: int) -> list[list[Message]]:
    return list(map(for_story, islice(briefs(words=100), count)))


def _rate(steps: Steps) -> float:
    return sum(tokens for tokens, _ in steps) / sum(seconds for _, seconds in steps)


def our_settings(job: Job, folder: Path) -> dict[str, Any]:
    *train, valid = _prompts(job.prompts * job.steps + 1)
    for part, rows in {"train": train, "valid": [valid]}.items():
        lines = (json.dumps({"prompt": row}) + "\n" for row in rows)
        (folder / f"{part}.jsonl").write_text("".join(lines))
    settings = {"data": folder, "model": job.model, "rewards": [length], "kl": job.kl}
    settings |= {"steps": job.steps, "batch_size": job.prompts, "samples": SAMPLES}
    settings |= {"max_tokens": job.max_tokens, "temperature": TEMPERATURE}
    return settings | {"lora": {"rank": RANK}, "learning_rate": RATE, "valid_size": 1}


def our_steps(job: Job, **settings: Any) -> Steps:
    from rl.api import train
    from rl.trainer.logger import read_lines

    with tempfile.TemporaryDirectory() as data, tempfile.TemporaryDirectory() as out:
        run = train(out=Path(out, "run"), **our_settings(job, Path(data)) | settings)
        lines = read_lines(Path(run, "metrics.jsonl"))
    return [(line["rollout/tokens"], line["time/step"]) for line in lines]


def trl_steps(job: Job, rows: int = TRL_ROWS, **settings: Any) -> Steps:
    import datasets
    import peft
    import torch
    import transformers
    import trl

    from basics.devices import has_bf16
    from planners.models.backbones import find_device

    device, tokens, times = find_device(), [], []

    class Clock(transformers.TrainerCallback):
        def on_train_begin(self, *_: Any, **__: Any) -> None:
            times.append(time.perf_counter())

        on_step_end = on_train_begin

    def counted(completion_ids: Sequence[Sequence[int]], **given: Any) -> list[float]:
        tokens.append(sum(map(len, completion_ids)))
        return length(**given)

    dtype = torch.bfloat16 if has_bf16(device) else torch.float32
    usual = {"bf16": has_bf16(device), "gradient_checkpointing": False}
    with tempfile.TemporaryDirectory() as out:
        arguments = trl.GRPOConfig(
            out,
            per_device_train_batch_size=rows,
            gradient_accumulation_steps=job.prompts * SAMPLES // rows,
            num_generations=SAMPLES,
            max_completion_length=job.max_tokens,
            temperature=TEMPERATURE,
            beta=job.kl,
            learning_rate=RATE,
            max_steps=job.steps,
            use_cpu=device.type == "cpu",
            save_strategy="no",
            logging_strategy="no",
            report_to="none",
            disable_tqdm=True,
            **usual | settings,
        )
        prompts = _prompts(job.prompts * job.steps)
        trainer = trl.GRPOTrainer(
            transformers.AutoModelForCausalLM.from_pretrained(job.model, dtype=dtype),
            reward_funcs=counted,
            args=arguments,
            train_dataset=datasets.Dataset.from_dict({"prompt": prompts}),
            peft_config=peft.LoraConfig(r=RANK, target_modules="all-linear"),
            callbacks=[Clock()],
        )
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train()
    return [(n, end - start) for n, (start, end) in zip(tokens, pairwise(times), strict=True)]
