"""Our GRPO step against that of TRL's `GRPOTrainer`.

Both train a rank-8 adapter on SmolLM2-135M, with a KL penalty, a reward on length and the same
precision. TRL samples our mean number of tokens in every completion. The cues that our decoder
forces cost us time, and are not counted.
"""

import tempfile
import time
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any

import torch
import transformers

from basics.errors import UserError
from benchmarks.decoding import sketch_drafts
from benchmarks.materials import Materials, write_corpus
from benchmarks.measuring import Result, peak_memory, result
from planners.models.lora import adapter_config
from planners.models.manifest import Manifest, find_model
from planners.writer import Writer
from rl.api import train
from rl.runs.folder import Run
from rl.trainer.logger import read_lines

START, INPUTS, SAMPLES, KL, TEMPERATURE = "starter-sft", 4, 6, 0.04, 0.8
SETTINGS = {
    **{"init": START, "objective": "grpo", "rewards": ["length"], "anchor": 0, "kl": KL},
    **{"batch_size": INPUTS, "samples": SAMPLES, "temperature": TEMPERATURE, "valid_size": 1},
    **{"prompt_share": 0, "reveal": 0, "learning_rate": 1e-6, "ray": False},
}


def grpo(materials: Materials) -> Result:
    """Each side has one process, and its first step is a warm-up."""
    stories, steps = materials.stories[: len(materials.stories) // 2], 1 + materials.runs
    with tempfile.TemporaryDirectory() as name, peak_memory() as memory:
        data = write_corpus(Path(name, "stories"), stories)
        run = Run(train(data, Path(name, "run"), steps=steps, **SETTINGS))
        lines, is_bf16 = read_lines(run.metrics)[1:], run.checkpoints.last().precision == "bf16"
    tokens = median(line["rollout/tokens"] for line in lines)

    model = Writer.load(find_model(START), Manifest.read(find_model(START)))
    spell = model.format.vocabulary.tokenizer.decode
    prompts = [
        spell(model.format.sketch_layout(d).source) for d in sketch_drafts(model, stories, 1)
    ]
    length = round(tokens / (INPUTS * SAMPLES))
    # Which of these suits TRL best depends on the machine.
    weights = (torch.bfloat16, torch.float32) if is_bf16 else (torch.float32,)
    theirs = min(median(_trl_steps(model, prompts, length, steps, is_bf16, w)) for w in weights)
    return result(
        "sampled tokens/s",
        median(line["rollout/tokens"] / line["time/step"] for line in lines),
        length * INPUTS * SAMPLES / theirs,
        seconds=median(line["time/step"] for line in lines),
        rollouts=median(line["time/rollouts"] for line in lines),
        tokens=tokens,
        peak_gb=memory(),
    )


def _trl_steps(
    ours: Writer,
    prompts: Sequence[str],
    length: int,
    steps: int,
    is_bf16: bool,
    weights: torch.dtype,
) -> list[float]:
    try:
        import datasets
        import peft
        import trl
    except ImportError as error:
        raise UserError("The grpo benchmark's peer is missing: pip install trl.") from error

    ends: list[float] = []

    class Clock(transformers.TrainerCallback):
        def on_step_end(self, *_: Any, **__: Any) -> None:
            ends.append(time.perf_counter())

    adapter = adapter_config(ours.story_model)
    base = transformers.AutoModelForCausalLM.from_pretrained(
        adapter.base_model_name_or_path, dtype=weights
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(adapter.base_model_name_or_path)
    with tempfile.TemporaryDirectory() as out:
        settings = trl.GRPOConfig(
            out,
            per_device_train_batch_size=INPUTS * SAMPLES,
            num_generations=SAMPLES,
            max_completion_length=length,
            generation_kwargs={"min_new_tokens": length},
            temperature=TEMPERATURE,
            beta=KL,
            loss_type="dr_grpo",
            max_steps=steps,
            bf16=is_bf16,
            use_cpu=not torch.cuda.is_available(),
            gradient_checkpointing=False,
            save_strategy="no",
            logging_strategy="no",
            report_to="none",
            disable_tqdm=True,
        )
        trainer = trl.GRPOTrainer(
            base,
            reward_funcs=lambda completions, **_: [-abs(len(c.split()) - 40) for c in completions],
            args=settings,
            train_dataset=datasets.Dataset.from_dict({"prompt": prompts}),
            processing_class=tokenizer,
            peft_config=peft.LoraConfig(r=adapter.r, target_modules=adapter.target_modules),
            callbacks=[Clock()],
        )
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train()
    return [end - start for start, end in pairwise(ends)]
