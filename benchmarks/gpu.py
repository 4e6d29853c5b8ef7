"""The speed of decoding, transport and the learner's step on one GPU, in bf16.

    python -m benchmarks.gpu

It needs neither Ray, spaCy nor a download. Each figure is a median, after a warm-up.
Untested: it has not yet met a GPU.
"""

import gc
import json
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from unittest.mock import patch

import torch

from benchmarks.backbone import random_bart_base
from planners.bpot.model import Bpot, Brief
from planners.decoding import Strategy
from planners.decoding.steppers import AnyStepper
from planners.manifest import Manifest
from planners.sequences import padded, present
from rl.launch import train
from rl.run import Run, read_lines
from rl.transport import ipot
from stories import sample
from stories.story import Sketch

CUDA = torch.device("cuda")


def seconds(work: Callable[[], object], repeats: int = 5) -> float:
    times = []
    for _ in range(repeats + 1):
        torch.cuda.synchronize()
        started = time.perf_counter()
        work()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - started)
    return median(times[1:])


def decoding(model: Bpot, inputs: int, samples: int) -> dict[str, int]:
    """Tokens a second. `generate` has no constraints, and every token that it makes is counted."""
    briefs = [
        Brief(story.sentences[0], Sketch.blank(story.sketch.order), Strategy(1.0), samples * i + k)
        for i, story in enumerate(sample.stories()[:inputs])
        for k in range(samples)
    ]
    outputs = [output for _, output in model.plan(briefs)]
    tokens = sum(len(output.tokens) for output in outputs)
    sources, length = [output.source for output in outputs[::samples]], tokens // len(outputs)
    generate = partial(
        model.sketch_model.generate,
        padded(sources, CUDA),
        attention_mask=present(sources, CUDA),
        do_sample=True,
        top_k=0,
        num_return_sequences=samples,
        min_new_tokens=length,
        max_new_tokens=length,
    )
    rates = {"ours": tokens / seconds(partial(model.plan, briefs))}
    with patch("planners.decoding.loops.start", lambda network, s, _: AnyStepper(network, s)):
        rates["ours, on the generic step"] = tokens / seconds(partial(model.plan, briefs))
    rates["transformers"] = length * len(outputs) / seconds(generate)
    return {name: round(rate) for name, rate in rates.items()}


def transport() -> dict[str, float]:
    """Milliseconds for 64 ragged problems of up to 40 × 40."""
    cost = torch.rand(64, 40, 40, device=CUDA)
    mask = torch.arange(40, device=CUDA) < torch.randint(2, 41, (64, 1), device=CUDA)
    alone = [
        (c[None, :n, :n], m[None, :n], m[None, :n])
        for c, m, n in zip(cost, mask, mask.sum(1).tolist(), strict=True)
    ]
    return {
        "batched": round(1000 * seconds(lambda: ipot(cost, mask, mask)), 2),
        "one at a time": round(1000 * seconds(lambda: [ipot(*each) for each in alone]), 2),
    }


def learning(backbone: str, out: Path, objective: str, batch_size: int) -> dict[str, float]:
    """Whole steps of `train ray=false`, with their rollouts."""
    gc.collect()  # The last run's engine.
    torch.cuda.reset_peak_memory_stats()
    settings = {"objective": objective, "batch_size": batch_size, "warmup": 0, "valid_size": 1}
    run = Run(train(out=out, model=backbone, ray=False, steps=16, **settings))
    lines = read_lines(run.metrics)[4:]
    step, waiting = (median(line[f"time/{key}"] for line in lines) for key in ("step", "rollouts"))
    return {
        "stories a second": round(batch_size / step, 1),
        "share in rollouts": round(waiting / step, 2),
        "peak GB": round(torch.cuda.max_memory_allocated() / 1e9, 1),
    }


def main() -> None:
    figures: dict[str, object] = {"gpu": torch.cuda.get_device_name(), "torch": torch.__version__}
    with tempfile.TemporaryDirectory() as name:
        backbone = random_bart_base(Path(name) / "backbone")
        model = Bpot.from_backbone(backbone, Manifest(kind="bpot", input="opening", length=5))
        model.to(CUDA, torch.bfloat16)
        for inputs, samples in [(1, 1), (8, 4), (64, 4)]:
            figures[f"decoding {inputs} x {samples}"] = decoding(model, inputs, samples)
        del model
        figures["transport"] = transport()
        for objective, size in [("weighted", 10), ("policy_gradient", 8), ("policy_gradient", 64)]:
            out = Path(name) / f"{objective}-{size}"
            figures[f"{objective}, batch {size}"] = learning(backbone, out, objective, size)
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
