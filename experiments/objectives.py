"""Each objective from the same supervised start, for about the same CPU time.

    python -m experiments.objectives --data DATA --work DIR [ROW[:SEED]...]

Each run's figures are added to the results as it ends, and a run that has them is not repeated.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from filelock import FileLock

from basics.batches import batches
from basics.errors import UserError
from basics.terminal import run_command
from experiments.options import RESULTS, open_corpus
from experiments.work import hardware, read_json, write_json
from planners.critic.model import load_critic
from planners.critic.predictions import with_critic
from planners.evaluation import EvaluationOptions, Evaluator
from planners.models.manifest import Manifest, find_model
from rl.api import train
from rl.runs.comparison import asking_for_flashbacks
from rl.runs.evaluation import CHUNK, for_input
from rl.runs.folder import Run
from rl.trainer.logger import read_lines
from stories.metrics.measures import measure
from stories.story import Story

START, OPENINGS, CRITICS = "starter-sft", 200, {"critic": "smollm2", "second_critic": "gpt2"}
SHARED = {"ray": False, "flashback_share": 0.3, "valid_size": 1, "checkpoint_every": 5}
GRPO = {"recipe": "starter", "steps": 25}
PAPERS = {"learning_rate": 3e-4, "batch_size": 8}
ROWS: dict[str, dict[str, Any]] = {
    "supervised": PAPERS | {"objective": "supervised", "generated_share": 0, "steps": 140},
    "weighted": PAPERS | {"objective": "weighted", "steps": 75},
    "policy_gradient": PAPERS | {"objective": "policy_gradient", "steps": 30},
    "grpo": GRPO,
    "reward=sentence": GRPO | {"reward": "sentence"},
    "reward=story": GRPO | {"reward": "story"},
    "eta=2.5": GRPO | {"eta": 2.5},
}
REPEATED = "grpo", "supervised", "reward=sentence", "reward=story"
RUNS = [f"{row}:0" for row in (START, *ROWS)]
RUNS += [f"{row}:{seed}" for seed in (1, 2) for row in REPEATED]


def trained(row: str, seed: int, data: Path, work: Path) -> tuple[Path, dict[str, float]]:
    """The model after the last step, and what the run took."""
    if row == START:
        return find_model(START), {}
    run, settings = Run(work / f"{row}-{seed}"), SHARED | ROWS[row]
    if not run.is_finished:
        settings |= {"init": START, "seed": seed, "validate_every": settings["steps"]}
        settings |= {} if settings.get("objective") == "supervised" else {"warmup": 0}
        train(data, run.folder, resume=run.has_begun, **settings)
    times = sorted(line["time/step"] for line in read_lines(run.metrics))
    # The lower quartile, which neither a restart nor a busy machine moves much.
    return run.model, {"steps": len(times), "minutes": len(times) * times[len(times) // 4] / 60}


def measured(model: Path, stories: Sequence[Story]) -> dict[str, float]:
    manifest = Manifest.read(model)
    asked = [asking_for_flashbacks(s, 0.5) for s in for_input([*stories], [manifest], "opening")]
    evaluator = Evaluator(model, manifest, EvaluationOptions())
    outcomes = (outcome for chunk in batches(asked, CHUNK) for outcome in evaluator(chunk))
    written = [outcome.written for outcome in outcomes if outcome.written]
    figures = measure(written)
    for key, name in CRITICS.items():
        figures[key] = measure(with_critic(written, name, len(written), real=False))["critic"]
    return {key: figure.value for key, figure in figures.items()}


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m experiments.objectives", description=__doc__)
    parser.add_argument("runs", nargs="*", metavar="ROW[:SEED]", default=RUNS)
    parser.add_argument("--data", type=Path, required=True, help="a prepared corpus")
    parser.add_argument("--work", type=Path, required=True, metavar="DIR", help="for checkpoints")
    parser.add_argument("--results", type=Path, default=RESULTS, metavar="DIR")
    given = parser.parse_args(argv)
    corpus, out = open_corpus(given.data), given.results / "objectives.json"
    for row, _, seed in (run.partition(":") for run in given.runs):
        if row not in (START, *ROWS):
            raise UserError(f"There is no row {row!r}. Choose from {', '.join([START, *ROWS])}.")
        if out.exists() and (seed or "0") in read_json(out)["rows"].get(row, {}):
            continue
        for name in CRITICS.values():  # A missing reader should stop a run before it trains.
            load_critic(name)
        model, cost = trained(row, int(seed or 0), corpus.folder, given.work)
        figures = measured(model, corpus.test[:OPENINGS]) | cost | {"hardware": hardware()}
        with FileLock(given.work / "results.lock"):  # Several of these may run side by side.
            rows = read_json(out)["rows"] if out.exists() else {}
            rows.setdefault(row, {})[seed or "0"] = figures
            write_json(out, {"openings": OPENINGS, "rows": rows})


if __name__ == "__main__":
    run_command(main)
