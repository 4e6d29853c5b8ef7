"""How long we and TRL's `GRPOTrainer` take to reach the same held-out delivery.

    python -m benchmarks.race WORK

The start, the outlines, the rewards, the validation and the target are those of
`experiments/credit.py`. TRL gives a story one number, which is the sum of its rewards. Validation
is timed on neither side, and an interrupted race goes on from WORK.
"""

import shutil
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
from experiments.options import RESULTS
from experiments.work import hardware, read_json, write_json
from planners.formats.chat import asking
from planners.models.backbones import find_device
from rl.rewards.builtin import length_reward
from rl.trainer.optimizer import learning_rate
from stories import sample
from stories.alignment import load_aligner
from stories.metrics.delivery import earnings
from stories.prompt import Prompt
from stories.readers import Found, read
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


def held_out(work: Path, checkpoint: Path) -> float:
    """Our validation of TRL's adapter, after a step that is too small to change it."""
    model = shutil.copytree(credit.start(work).model, checkpoint / "ours", dirs_exist_ok=True)
    shutil.copy(checkpoint / peft.utils.SAFETENSORS_WEIGHTS_NAME, model / "story")
    settings = credit.imitation(1) | {"init": model, "learning_rate": 1e-20}
    with torch.random.fork_rng():
        return credit.points(credit.trained(checkpoint / "validation", settings))[-1]["delivery"]


class Referee(transformers.TrainerCallback):
    """It times the steps, validates each checkpoint, and ends the run at the target."""

    def __init__(self, work: Path, first: float) -> None:
        self.work, self.file = work, work / "trl.json"
        self.curve = read_json(self.file) if self.file.exists() else [[0.0, first]]
        self.seconds = self.curve[-1][0]

    def on_step_begin(self, *_: Any, **__: Any) -> None:
        self.seconds -= time.perf_counter()

    def on_step_end(self, *_: Any, **__: Any) -> None:
        self.seconds += time.perf_counter()

    def on_save(self, arguments: Any, state: Any, control: Any, **_: Any) -> None:
        checkpoint = Path(arguments.output_dir, f"checkpoint-{state.global_step}")
        delivery = held_out(self.work, checkpoint)
        self.curve.append([self.seconds, delivery])
        write_json(self.file, self.curve)
        control.should_training_stop = delivery >= credit.target()


def trl_curve(work: Path, first: float) -> credit.Curve:
    referee, device = Referee(work, first), find_device()
    if referee.curve[-1][1] >= credit.target():
        return referee.curve
    rows: list[dict[str, Any]] = []
    for story in (f.story for f in read([sample.OUTLINES / "train.jsonl"]) if isinstance(f, Found)):
        prompt = Prompt.of(story, "prompt")
        rows.append({"prompt": asking(prompt), "outline": prompt.outline, "words": prompt.words})
    dtype = torch.bfloat16 if has_bf16(device) else torch.float32
    model = peft.AutoPeftModelForCausalLM.from_pretrained(
        credit.start(work).model / "story", is_trainable=True, dtype=dtype
    )
    settings = trl.GRPOConfig(
        str(work / "trl"),
        per_device_train_batch_size=credit.SAMPLES,
        gradient_accumulation_steps=credit.PROMPTS,
        num_generations=credit.SAMPLES,
        max_completion_length=credit.RL["max_tokens"],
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
    run = credit.trained(work / "race", credit.RL | {"init": credit.start(work).model})
    ours = [(point["seconds"], point["delivery"]) for point in credit.points(run)]
    curves = {"Analepsis": ours, "TRL": trl_curve(work, ours[0][1])}
    seconds = {name: credit.cost_of(credit.target(), curve) for name, curve in curves.items()}
    write_json(RESULTS / "race.json", {"hardware": hardware(), "seconds": seconds} | curves)
    print(seconds)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
