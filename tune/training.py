"""A sweep of training runs: what its trials share, and how one of them advances."""

import math
import shutil
from contextlib import chdir
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil

from basics.errors import Failure
from basics.terminal import say
from cluster.capacity import launchable, nodes
from cluster.placement import ROLLOUT
from planners.models.manifest import Kind, Manifest, find_model
from rl.config import Config, configure
from rl.runs.folder import Run
from rl.runs.launch import launch
from rl.runs.options import LaunchOptions
from rl.trainer.validation import FAITHFUL_ENOUGH
from tune.ledger import Result, trial_folder
from tune.search import Seats
from tune.space import Choice

STEPS = 100
"""Of a trial, unless `steps` is given."""
PROCESS_BYTES, BART_BYTES = 1.5e9, 1.2e9


@dataclass(frozen=True)
class TrainingStudy:
    folder: Path
    settings: dict[str, Any]
    started_in: Path = field(default_factory=Path.cwd)
    """Where a user's reward may lie."""

    @property
    def rungs(self) -> list[int]:
        return sorted({math.ceil(self.settings["steps"] / share) for share in (4, 2, 1)})

    def advance(self, number: int, values: dict[str, Choice], step: int) -> Result:
        with chdir(self.started_in):
            run = _go_on("bpot", trial_folder(self.folder, number), self.settings | values, step)
        if not run.checkpoints.best_merit():
            raise Failure("No validation gave a finite perplexity.")
        best = Manifest.read(run.model).metrics
        metrics = {name: best[name] for name in ("valid/ppl", "valid/faithfulness") if name in best}
        return Result(step=step, score=score_of(run.checkpoints.best_merit()), metrics=metrics)


def score_of(merit: tuple[float, ...]) -> float:
    """One number that ranks as the rule for the best checkpoint does."""
    *faithfulness, minus_perplexity = merit
    shortfall = sum(FAITHFUL_ENOUGH - value for value in faithfulness)
    return -math.log(-minus_perplexity) - 1e8 * shortfall


def warm_steps(config: Config) -> int:
    """As in a run, the warm-up takes three quarters. A trained model needs none."""
    if config.warmup is not None:
        return config.warmup
    is_plain = config.init is None or (Path(config.init) / "config.json").is_file()
    is_trained = not is_plain and Manifest.read(find_model(str(config.init))).kind == "bpot"
    return 0 if is_trained else 3 * (config.steps or STEPS)


def share(config: Config, sweep: Run, needs_graph: bool) -> dict[str, Any]:
    """Make what the trials share, or finish making it, and return their settings."""
    folder, within = sweep.folder, str(sweep)
    settings = config.as_dict() | {"steps": config.steps or STEPS, "warmup": 0}
    plain: dict[str, Any] = settings | {
        "objective": "supervised",
        "reward": "ot",
        "eta": 0,
        "graph": None,
        "extra_rewards": [],
    }
    if needs_graph:
        if not Run(folder / "graph").model.exists():
            say("Building the graph that the trials share.")
            _go_on(
                "graphplan",
                folder / "graph",
                plain | {"init": None, "writer": {"steps": 0}},
                within=within,
            )
        settings["graph"] = str(Run(folder / "graph").model)
    if steps := warm_steps(config):
        if not Run(folder / "warm").is_finished:
            say(f"Training the warm start that the trials share, for {steps} steps.")
            _go_on("bpot", folder / "warm", plain | {"steps": steps}, within=within)
        settings["init"] = str(Run(folder / "warm").model)
    return settings | {"keep_checkpoints": 1}


def seat(settings: dict[str, Any], most: int) -> tuple[Seats, dict[str, Any]]:
    """How many trials fit, and the settings that keep each to its share.

    On one node a trial's one learner runs in the trial's own process. Otherwise the trial only
    directs its Ray Train workers.
    """
    config, cluster = configure(settings), nodes() + launchable()
    learners, actors = config.learners or 1, config.actors or 0
    usable = [node for node in cluster if actors or node.mark != ROLLOUT] or cluster
    gpus = sum(node.gpus for node in usable) if config.device != "cpu" else 0
    cpus = sum(node.cpus for node in usable)
    is_alone = not config.ray or (len(cluster) == 1 and (learners, actors) == (1, 0))

    files = Path(config.init).rglob("*.safetensors") if config.init else ()
    weights = sum(file.stat().st_size for file in files) or BART_BYTES
    # Learning takes gradients, two moments, a replica and activations beside the weights.
    learns_here = not gpus and (is_alone or len(cluster) == 1)
    each = (1 if is_alone else 2) * PROCESS_BYTES + weights * (7 * learners if learns_here else 2)
    fitting = min((gpus or cpus) // (learners + actors), psutil.virtual_memory().available // each)
    count = max(1, int(min(most, fitting)))
    threads = config.threads or max(
        1, int(min(cpus / count / learners, *(n.cpus for n in usable if n.cpus)))
    )
    own = {"ray": not is_alone, "learners": learners, "actors": actors, "threads": threads}
    if is_alone and len(cluster) == 1:
        return Seats(count, min(threads, cpus // count), int(gpus > 0)), settings | own
    return Seats(count, 0), settings | own


def _go_on(
    kind: Kind,
    folder: Path,
    settings: dict[str, Any],
    until: int | None = None,
    within: str | None = None,
) -> Run:
    run = Run(folder)
    if not run.has_begun:
        shutil.rmtree(folder, ignore_errors=True)  # What a killed start left.
    launch(
        LaunchOptions(
            kind, settings, out=folder, recipe="", resume=run.has_begun, until=until, parent=within
        )
    )
    return run
