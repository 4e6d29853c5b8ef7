"""Credit by transport, by position and for the whole story, against more supervised training.

    python -m experiments.credit WORK [ARM:SEED...]

All start from one briefly supervised SmolLM2-135M-Instruct. Each run's curve is added to the
results as it ends, and a run that has one is not repeated. The table is printed at the end.
"""

import sys
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from filelock import FileLock
from scipy.stats import t as student

import analepsis
from experiments.options import RESULTS
from experiments.work import read_json, write_json
from rl.runs.folder import Run
from rl.trainer.logger import read_lines
from stories import sample
from stories.alignment import load_aligner
from stories.prompt import Prompt
from stories.readers import Found, read
from stories.story import Story

OUT, SEEDS = RESULTS / "credit.json", (0, 1, 2)
STEPS, PROMPTS, SAMPLES, EVERY = 60, 4, 6, 10
SHARED: dict[str, Any] = {"ray": False, "batch_size": PROMPTS, "flashback_share": 0}
SHARED |= {"one_pass_share": 1, "learning_rate": 6e-4, "data": "outline-sample"}
SUPERVISED = {"objective": "supervised", "valid_size": 1, "checkpoint_every": 50}
START = SUPERVISED | {"model": "HuggingFaceTB/SmolLM2-135M-Instruct", "lora": {"rank": 8}}
RL = {"objective": "grpo", "rewards": ["outline", "length"], "steps": STEPS, "warmup": 0}
RL |= {"samples": SAMPLES, "temperature": 0.7, "kl": 0, "anchor": 0}
RL |= {"validate_every": EVERY, "valid_size": 64, "checkpoint_every": 2}
ARMS = {name: RL | {"reward": name} for name in ("ot", "position", "story")}
ARMS["supervised"] = SUPERVISED | {"steps": 700, "validate_every": 700}
"""Its steps take as long as the others'."""

Curve = Sequence[tuple[float, float]]
"""The cost so far, and the held-out delivery."""


def stories(part: str) -> list[Story]:
    found = read([sample.OUTLINES / f"{part}.jsonl"])
    return [each.story for each in found if isinstance(each, Found)]


def trained(folder: Path, **settings: Any) -> Run:
    run = Run(folder)
    if not run.is_finished:
        analepsis.train(out=folder, resume=run.has_begun, **SHARED | settings)
    return run


def start(work: Path) -> Path:
    return trained(work / "start", **START, steps=120, validate_every=120).model


def held_out(model: Path) -> float:
    """The delivery that validation measures, for a model that is not trained by our RL."""
    asked = [
        Prompt(text="", outline=story.outline, words=len(story.text.split()))
        for story in stories("valid")
    ]
    groups = analepsis.load(model).write(asked, n=2, one_pass=True, seed=0)
    written = load_aligner().aligned([story for group in groups for story in group])
    return fmean(each for story in written for each in story.delivered or ())


def measured(work: Path, arm: str, seed: int) -> list[dict[str, float]]:
    """A point for each validation."""
    run = trained(work / f"{arm}-{seed}", init=start(work), seed=seed, **ARMS[arm])
    points, seconds = [], 0.0
    for line in read_lines(run.metrics):
        seconds += line["time/step"]
        valid = {k.removeprefix("valid/"): v for k, v in line.items() if k.startswith("valid/")}
        if "delivery" in valid:  # The start's figures are logged with the first step.
            spent = {"step": line["step"], "seconds": seconds}
            points.append(valid | (spent if points else dict.fromkeys(spent, 0)))
    return points or [{"step": line["step"], "seconds": seconds, "delivery": held_out(run.model)}]


def cost_of(target: float, curve: Curve) -> float | None:
    """Where the curve, drawn with straight lines, first reaches the target."""
    for (before, low), (after, high) in pairwise(curve):
        if high >= target:
            return before + (after - before) * max(0, target - low) / (high - low)
    return None


def target() -> float:
    """The delivery at which `story` ends."""
    return fmean(points[-1]["delivery"] for points in read_json(OUT)["story"].values())


def interval(values: Sequence[float], digits: int) -> str:
    half = student.ppf(0.975, len(values) - 1) * stdev(values) / len(values) ** 0.5
    return f"{fmean(values):.{digits}f} ±{half:.{digits}f}"


def table() -> None:
    print(f"Target {target():.3f}\n| Arm | Delivery | Samples | By seed |")
    for arm, runs in read_json(OUT).items():
        curves = [
            [(p["step"] * PROMPTS * SAMPLES, p["delivery"]) for p in r] for r in runs.values()
        ]
        mean = [(own[0][0], fmean(value for _, value in own)) for own in zip(*curves, strict=True)]
        needed, *each = (c and round(c) for c in (cost_of(target(), c) for c in [mean, *curves]))
        print(f"| {arm} | {interval([curve[-1][1] for curve in curves], 3)} | {needed} | {each} |")


def main(work: Path, runs: Sequence[str]) -> None:
    for arm, seed in (run.split(":") for run in runs or [f"{a}:{s}" for s in SEEDS for a in ARMS]):
        if not (OUT.exists() and seed in read_json(OUT).get(arm, {})):
            points = measured(work, arm, int(seed))
            with FileLock(work / "results.lock"):  # Several of these may run side by side.
                found = read_json(OUT) if OUT.exists() else {}
                write_json(OUT, found | {arm: found.get(arm, {}) | {seed: points}})
    if not runs:
        table()


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), sys.argv[2:])
