"""Tables 2 and 5: objectives, rewards and pretraining, from one warm start and with equal steps."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import fmean, median
from typing import Any

from basics.files import write_text
from experiments.bpot_paper.runs import Runs
from experiments.figures import Table
from planners.evaluation import BpotEvaluator, EvaluationOptions, outcome_metrics
from planners.models.manifest import Manifest
from rl.runs.folder import Run
from rl.trainer.logger import read_lines
from stories.metrics.measures import figures_of
from stories.story import Story

SEEDS = 3
WEIGHTED, POLICY = {"objective": "weighted"}, {"objective": "policy_gradient"}
SEEDED = {
    "supervised": {"objective": "supervised"},
    "weighted": WEIGHTED,
    "policy_gradient": POLICY,
}
VARIANTS: dict[str, dict[str, Any]] = {
    "reward=sentence": WEIGHTED | {"reward": "sentence"},
    "reward=story": WEIGHTED | {"reward": "story"},
    "eta=0": WEIGHTED | {"eta": 0},
    **{
        f"pretraining.tasks={tasks}": WEIGHTED | {"pretraining.tasks": tasks}
        for tasks in ("joint", "infilling", "order", "autoregressive")
    },
    "extra_rewards=order": POLICY | {"extra_rewards": "order"},
}
REMEDIES: dict[str, dict[str, Any]] = {
    "samples=8": POLICY | {"samples": 8},
    "eta=0 beta=1.5": POLICY | {"eta": 0, "beta": 1.5},
    "anchor=0.2": POLICY | {"anchor": 0.2},
    "generated_share=1": POLICY | {"generated_share": 1},
}
"""For variance, a collapsed plan, the anchor's weight, and the share of generated sketches."""
CONTROL = {"supervised generated_share=1": {"objective": "supervised", "generated_share": 1}}
CURVES = (
    *("reward/mean", "policy/entropy", "policy/advantage_size", "gradient_norm"),
    *("ot/plan_entropy", "ot/diagonal", "rollout/event_words", "loss/sketch"),
)


def run(runs: Runs, planner: Path) -> Table:
    """Remedies are tried on the validation split alone. Other models meet the test split once."""
    work = runs.work
    warm = work.once("warm", partial(_warm, runs))
    variants = VARIANTS | {"graph=MODEL": POLICY | {"graph": str(planner)}}
    rows: dict[str, list[Any]] = {"warm start": [warm]}
    for seed in range(SEEDS):
        for name, settings in SEEDED.items():
            splits = ("test", "valid") if name != "weighted" else ("test",)
            found = _trial(runs, f"{name}-{seed}", settings | {"seed": seed}, splits)
            rows.setdefault(name, []).append(found)
    # All warm-up: no policy gradient, but the story model learns from sampled sketches.
    sampled = {"supervised on samples": POLICY | {"warmup": runs.size.run["steps"]}}
    for name, settings in (REMEDIES | CONTROL | sampled).items():
        rows[name] = [_trial(runs, f"remedy {name}", settings, ("valid",))]
    for name, settings in variants.items():
        rows[name] = [_trial(runs, name, settings, ("test",))]
    weights = sum(file.stat().st_size for file in runs.warm.model.rglob("*.safetensors")) // 4
    return Table({"train_stories": len(runs.corpus.train), "parameters": weights}, rows, {})


def _warm(runs: Runs) -> dict[str, Any]:
    return {"seconds": _seconds(runs.warm), "test": _judged(runs, runs.warm, "test")}


def _seconds(run: Run) -> float:
    """Its steps at their median time, which neither a restart nor a busy machine moves much."""
    times = [line["time/step"] for line in read_lines(run.metrics)]
    return len(times) * median(times)


def _trial(
    runs: Runs, name: str, settings: dict[str, Any], splits: Sequence[str]
) -> dict[str, Any]:
    def make() -> dict[str, Any]:
        run = runs.trained(stage, settings)
        lines = read_lines(run.metrics)
        quarter = max(1, len(lines) // 4)
        curves = {
            key: [fmean(line[key] for line in part) for part in (lines[:quarter], lines[-quarter:])]
            for key in CURVES
            if all(key in line for line in lines)
        }
        judged = {split: _judged(runs, run, split) for split in splits}
        return {"seconds": _seconds(run), "first_and_last_quarter": curves, **judged}

    stage = name.replace(" ", "_")
    return runs.work.once(stage, make)


def _judged(runs: Runs, run: Run, split: str) -> dict[str, float]:
    """As `evaluate --decoding paper` does: greedy, with each real story's length and order."""
    stories: list[Story] = getattr(runs.corpus, split)
    options = EvaluationOptions(decoding="paper")
    judge = BpotEvaluator(run.model, Manifest.read(run.model), options)
    outcomes = judge(stories[: runs.size.stories])
    lines = "".join(outcome.written.story.model_dump_json() + "\n" for outcome in outcomes)
    write_text(run.folder / f"{split}-stories.jsonl", lines)
    found, key = figures_of(outcome_metrics(outcomes)), "labeller_after_accuracy"
    found.pop(key, None)
    if rare := [story for story in stories if story.flashbacks][: runs.size.flashback_stories]:
        found[key] = outcome_metrics(judge(rare))[key].figure()
    return {name: figure.value for name, figure in found.items()}
