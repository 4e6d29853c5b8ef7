"""Credit by transport, by position and for the whole story, against more supervised training.

    python -m experiments.credit WORK [ARM:SEED...]

All start from one briefly supervised SmolLM2-135M-Instruct. Each run's curve is added to the
results as it ends, and a run that has one is not repeated. Give every run the same threads, since
`supervised` is matched to `story` by time. Without ARM:SEED, it ends with the table.
"""

import sys
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from statistics import fmean, median, stdev
from typing import Any

from filelock import FileLock
from scipy.stats import t as student

import analepsis
from experiments.options import RESULTS
from experiments.work import read_json, write_json
from rl.runs.folder import Run
from rl.trainer.logger import read_lines
from stories.alignment.plan import BETA

OUT, SEEDS, ARMS = RESULTS / "credit.json", (0, 1, 2), ("story", "ot", "position", "supervised")
STEPS, PROMPTS, SAMPLES, EVERY = 60, 4, 6, 10
SHARED: dict[str, Any] = {"data": "outline-sample", "ray": False, "batch_size": PROMPTS}
SHARED |= {"flashback_share": 0, "one_pass_share": 0.9, "learning_rate": 6e-4}
START = {"objective": "supervised", "model": "HuggingFaceTB/SmolLM2-135M-Instruct"}
START |= {"lora.rank": 8, "steps": 120, "validate_every": 120, "valid_size": 1}
RL: dict[str, Any] = {"objective": "grpo", "rewards": ["outline", "length"], "beta": BETA}
RL |= {"samples": SAMPLES, "temperature": 0.7, "max_tokens": 480, "kl": 0, "anchor": 0}
RL |= {"steps": STEPS, "warmup": 0, "validate_every": EVERY, "valid_size": 64}

Point = dict[str, float]
Curve = Sequence[tuple[float, float]]
"""The cost so far, and the held-out delivery."""


def trained(folder: Path, settings: dict[str, Any]) -> Run:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):  # Runs that are made side by side share their start.
        if not (run := Run(folder)).is_finished:
            analepsis.train(out=folder, resume=run.has_begun, **SHARED | settings)
    return run


def start(work: Path) -> Run:
    return trained(work / "start", START)


def imitation(steps: int) -> dict[str, Any]:
    """A run that is all warm-up learns from the stories alone, and is validated as RL is."""
    return RL | dict.fromkeys(("steps", "warmup", "validate_every"), steps)


def points(run: Run) -> list[Point]:
    """One for each validation. Its seconds are those of the steps alone."""
    found, seconds = [], 0.0
    for line in read_lines(run.metrics):
        seconds += line["time/step"]
        valid = {k.removeprefix("valid/"): v for k, v in line.items() if k.startswith("valid/")}
        if "delivery" in valid:
            spent = {"step": line["step"], "seconds": seconds}
            is_of_start = line["step"] == 1 and not run.config().warmup
            found.append(valid | (dict.fromkeys(spent, 0) if is_of_start else spent))
    return found


def measured(work: Path, arm: str, seed: int) -> list[Point]:
    settings = RL | {"reward": arm}
    if arm == "supervised":  # It gets as much time as `story` took.
        each = median(line["time/step"] for line in read_lines(start(work).metrics))
        settings = imitation(round(read_json(OUT)["story"][str(seed)][-1]["seconds"] / each))
    settings |= {"init": start(work).model, "seed": seed}
    return points(trained(work / f"{arm}-{seed}", settings))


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
    print(f"Target {target():.3f}\n| Arm | Delivery | Minutes | Samples | By seed |")
    for arm, runs in read_json(OUT).items():
        ends = [own[-1] for own in runs.values()]
        curves = [
            [(p["step"] * PROMPTS * SAMPLES, p["delivery"]) for p in r] for r in runs.values()
        ]
        costs = [cost_of(target(), curve) for curve in curves]
        known = [cost for cost in costs if cost is not None]
        cells = (
            interval([100 * end["delivery"] for end in ends], 1),
            f"{fmean(end['seconds'] for end in ends) / 60:.0f}",
            interval(known, 0) if len(known) == len(costs) else "",
            [cost and round(cost) for cost in costs],
        )
        print("", arm, *cells, "", sep=" | ")


def main(work: Path, runs: Sequence[str]) -> None:
    for arm, seed in (run.split(":") for run in runs or [f"{a}:{s}" for s in SEEDS for a in ARMS]):
        if not (OUT.exists() and seed in read_json(OUT).get(arm, {})):
            curve = measured(work, arm, int(seed))
            with FileLock(work / "results.lock"):  # Several of these may run side by side.
                found = read_json(OUT) if OUT.exists() else {}
                write_json(OUT, found | {arm: found.get(arm, {}) | {seed: curve}})
    if not runs:
        table()


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), sys.argv[2:])
