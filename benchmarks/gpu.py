"""One command for a borrowed GPU: `python -m benchmarks.gpu`.

It checks the decoder, transport and the learner against the CPU, and then times them beside
`transformers`. The weights are random, in SmolLM2-135M's shape, so it needs no Ray, spaCy or
network. `--rehearse` runs the same code on the CPU with a tiny model.
"""

import argparse
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import torch
from torch.profiler import DeviceType, profile

from basics.errors import Failure
from basics.terminal import format_table, run_command
from benchmarks.backbone import SMALL, SMOLLM2, random_llama
from benchmarks.decoding import sketch_drafts, sketches
from benchmarks.measuring import Work, race
from planners.models.backbones import find_device, load_backbone
from planners.models.inference import optimise
from planners.models.manifest import Manifest
from planners.models.precision import train_in
from planners.sequences import Output, padded, present
from planners.writer import Writer
from rl.config import configure
from rl.tasks.stories import StoryTask
from rl.trainer.epochs import Epochs
from rl.trainer.learner import Learner
from rl.trainer.learner_group import LearnerGroup
from rl.trainer.loss import loss
from rl.trainer.trajectory import Example
from rl.transport import ipot
from stories import sample

CPU, ROCSTORIES, SAMPLES = torch.device("cpu"), 60_000, 8
MANIFEST = Manifest(kind="bpot", input="opening", length=5)


def errors(backbone: str, device: torch.device) -> Iterator[tuple[str, float, float]]:
    """What was compared, its distance from the CPU's fp32 result, and the most that is allowed."""
    expected, found = (_sketches(_model(backbone, on, "fp32"), 2) for on in (CPU, device))
    differing = [a.tokens != b.tokens for a, b in zip(expected, found, strict=True)]
    yield "sampled sketches that differ, fp32", sum(differing) / len(differing), 0.13

    cost, mask = torch.rand(64, 40, 40), torch.arange(40) < torch.randint(1, 41, (64, 1))
    plan = ipot(cost.to(device), mask.to(device), mask.to(device)).cpu()
    yield "transport plan", float((plan - ipot(cost, mask, mask)).abs().max()), 1e-5

    exact = _gradient(backbone, CPU, "fp32")
    for precision, most in (("fp32", 1e-3), ("bf16", 0.05)):
        error = (_gradient(backbone, device, precision) - exact).norm() / exact.norm()
        yield f"gradient, {precision}", float(error), most


def speeds(backbone: str, device: torch.device, inputs: int) -> Iterator[list[str]]:
    """Tokens a second in bf16, and the share of the time in which the device is busy."""
    model, peer = _model(backbone, device, "bf16"), _peer(backbone, device)
    outputs = _sketches(model, inputs)
    tokens, sources = sum(len(o.tokens) for o in outputs), [o.source for o in outputs]
    length, width = round(tokens / len(outputs)), max(map(len, sources))
    prompts = torch.tensor([[0] * (width - len(row)) + [*row] for row in sources], device=device)
    options = {"min_new_tokens": length, "max_new_tokens": length, "top_k": 0, "pad_token_id": 0}
    generate = partial(peer.generate, prompts, do_sample=True, **options)
    yield _row("sampling", tokens, partial(_sketches, model, inputs), generate, device)

    task = _task(backbone, "bf16", 2 * inputs)
    engine, batch = Learner(task.model, task.config, LearnerGroup(), device), _batch(task)
    rows = [[*output.source, *output.tokens] for output in (story.output for story, _ in batch)]
    optimizer = torch.optim.AdamW(peer.float().train().parameters(), fused=True)

    def plain_step() -> None:
        ids, mask = padded(rows, device), present(rows, device)
        with torch.autocast(device.type, torch.bfloat16):
            peer(ids, attention_mask=mask, labels=ids.where(mask > 0, -100)).loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    step, tokens = (
        partial(engine.update, partial(loss, task.model, task.config, 1), batch, 1e-6),
        sum(map(len, rows)),
    )
    yield _row("learning", tokens, step, plain_step, device, epochs=len(rows) / ROCSTORIES)


def _row(
    name: str, tokens: int, ours: Work, peer: Work, device: torch.device, epochs: float = 0
) -> list[str]:
    row = [name]
    for work, taken in zip((ours, peer), race(3, ours, peer), strict=True):
        busy = f"{_device_seconds(work) / taken:.0%}" if device.type == "cuda" else ""
        row += [f"{tokens / taken:,.0f}", busy, f"{taken / epochs / 60:,.1f}" if epochs else ""]
    return row


def _device_seconds(work: Work) -> float:
    with profile() as profiler:
        work()
        torch.cuda.synchronize()
    kernels = (each for each in profiler.events() if each.device_type == DeviceType.CUDA)
    return sum(each.time_range.elapsed_us() for each in kernels) / 1e6


def _model(backbone: str, device: torch.device, precision: str) -> Writer:
    model = Writer.from_backbone(backbone, MANIFEST).to(device).eval()
    train_in(model, torch.bfloat16 if precision == "bf16" else torch.float32, device)
    optimise(model.story_model, quantise=False)
    return model


def _peer(backbone: str, device: torch.device) -> torch.nn.Module:
    network, _ = load_backbone(backbone)
    network.set_attn_implementation("sdpa")
    return network.to(device, torch.bfloat16)


def _sketches(model: Writer, inputs: int) -> list[Output]:
    return sketches(model, sketch_drafts(model, sample.stories()[:inputs], SAMPLES))


def _task(backbone: str, precision: str, batch_size: int) -> StoryTask:
    settings = {"model": backbone, "precision": precision, "batch_size": batch_size, "eta": 1}
    config = configure(settings, {"generated_share": 0, "reveal": 0, "dropout": False, "clip": 0})
    return StoryTask(StoryTask.build_model(config, MANIFEST), config, Epochs(sample.stories(), 0))


def _batch(task: StoryTask) -> list[Example]:
    return [task.trajectories(1, group) for group in task.groups(1)]


def _gradient(backbone: str, device: torch.device, precision: str) -> torch.Tensor:
    """After one update, AdamW's first moment is a tenth of the gradient."""
    task = _task(backbone, precision, 2)
    engine = Learner(task.model, task.config, LearnerGroup(), device)
    engine.update(partial(loss, task.model, task.config, 1), _batch(task), 1e-6)
    return torch.cat([each.flatten() for each in engine.snapshot().parts["exp_avg"].values()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true", help="on the CPU, with a tiny model")
    rehearses = parser.parse_args().rehearse
    device = CPU if rehearses else find_device("cuda")
    print(
        f"torch {torch.__version__} on {'the CPU' if rehearses else torch.cuda.get_device_name()}"
    )
    with tempfile.TemporaryDirectory() as folder:
        backbone, wrong = random_llama(Path(folder), SMALL if rehearses else SMOLLM2), []
        for name, error, most in errors(backbone, device):
            print(f"{name}: {error:.2g} (at most {most:g})", flush=True)
            if not error <= most:  # NaN is wrong too.
                wrong.append(name)
        columns = ["tokens/s", "busy", "ROCStories epoch, min"]
        header = ["", *(f"{side} {each}" for side in ("our", "their") for each in columns)]
        print(format_table(header, list(speeds(backbone, device, 2 if rehearses else 32))))
    if wrong:
        raise Failure(f"The device disagrees with the CPU on: {'; '.join(wrong)}.")


if __name__ == "__main__":
    run_command(main)
