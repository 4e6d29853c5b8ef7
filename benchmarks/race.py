"""How long we and TRL's `GRPOTrainer` take to reach the same held-out delivery.

    python -m benchmarks.race WORK

The start, the outlines, the rewards and the target are those of `experiments/credit.py`. TRL gives
a story one number, which is the sum of its rewards. Validation is timed on neither side, and an
interrupted race goes on from WORK.
"""

import sys
import time
from pathlib import Path
from typing import Any

import datasets
import peft
import torch
import transformers
import trl

from basics.devices import has_bf16
from experiments import credit
from experiments.work import read_json, write_json
from planners.formats.briefs import Brief, for_story, tokens_for
from planners.models.backbones import find_device
from rl.rewards.builtin import length_reward
from rl.trainer.optimizer import learning_rate
from stories.alignment import load_aligner
from stories.metrics.delivery import earnings
from stories.sentences import split
from stories.story import Story


def reward(completions: list[Any], outline: list[Any], words: list[int], **_: Any) -> list[float]:
    texts = (each[0]["content"].strip() or "." for each in completions)
    told = [
        Story(outline=events, words=count, text=text, sentences=split(text))
        for text, events, count in zip(texts, outline, words, strict=True)
    ]
    return [
        sum(earnings(story)) + length_reward(len(story.text.split()) / (story.words or 1))
        for story in load_aligner().aligned(told)
    ]


class Referee(transformers.TrainerCallback):
    """It times the steps, validates each checkpoint, and ends the run at the target."""

    def __init__(self, file: Path, first: float) -> None:
        self.file, self.curve = file, read_json(file) if file.exists() else [[0.0, first]]
        self.seconds = self.curve[-1][0]

    def on_step_begin(self, *_: Any, **__: Any) -> None:
        self.seconds -= time.perf_counter()

    def on_step_end(self, *_: Any, **__: Any) -> None:
        self.seconds += time.perf_counter()

    def on_save(self, arguments: Any, state: Any, control: Any, **_: Any) -> None:
        delivery = credit.held_out(Path(arguments.output_dir, f"checkpoint-{state.global_step}"))
        self.curve.append([self.seconds, delivery])
        write_json(self.file, self.curve)
        control.should_training_stop = delivery >= credit.target()


def trl_curve(work: Path, first: float) -> credit.Curve:
    referee, device = Referee(work / "trl.json", first), find_device()
    if referee.curve[-1][1] >= credit.target():
        return referee.curve
    rows: list[dict[str, Any]] = []
    for story in credit.stories("train"):
        brief = Brief("", False, story.outline or (), len(story.text.split()))
        rows.append({"prompt": for_story(brief), "outline": brief.outline, "words": brief.words})
    dtype = torch.bfloat16 if has_bf16(device) else torch.float32
    model = peft.AutoPeftModelForCausalLM.from_pretrained(
        credit.start(work) / "story", is_trainable=True, dtype=dtype
    )
    settings = trl.GRPOConfig(
        str(work / "trl"),
        per_device_train_batch_size=credit.SAMPLES,
        gradient_accumulation_steps=credit.PROMPTS,
        num_generations=credit.SAMPLES,
        max_completion_length=tokens_for(1.5 * max(row["words"] for row in rows)),
        temperature=credit.RL["temperature"],
        beta=0,
        max_steps=3 * credit.STEPS,
        save_steps=credit.EVERY,
        bf16=has_bf16(device),
        gradient_checkpointing=False,
        use_cpu=device.type == "cpu",
        report_to="none",
    )
    weights = [each for each in model.parameters() if each.requires_grad]
    adamw = torch.optim.AdamW(weights, credit.SHARED["learning_rate"], fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        adamw, lambda done: learning_rate(1, min(done + 1, credit.STEPS), credit.STEPS)
    )
    data = datasets.Dataset.from_list(rows)
    trainer = trl.GRPOTrainer(
        model, reward, settings, data, callbacks=[referee], optimizers=(adamw, schedule)
    )
    last = work / "trl" / f"checkpoint-{(len(referee.curve) - 1) * credit.EVERY}"
    trainer.train(str(last) if last.exists() else None)
    return referee.curve


def main(work: Path) -> None:
    ours = [(point["seconds"], point["delivery"]) for point in credit.measured(work, "ot", 0)]
    for name, curve in {"Analepsis": ours, "TRL": trl_curve(work, ours[0][1])}.items():
        print(name, credit.cost_of(credit.target(), curve), "seconds; the curve is", curve)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
