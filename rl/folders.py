"""Which run folder a command means, with which settings, and the right to write to it."""

import fcntl
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

from cluster.connection import lasting
from planners.manifest import Kind
from rl.config import Config, configure, flatten
from rl.recipe_files import read_recipe
from rl.run import Run
from stories.errors import UserError
from stories.files import is_vacant

# What a resumed run may change: how long it goes on and where, but not what it learns.
CHANGEABLE = {
    *("data", "steps", "ray", "learners", "actors", "learner_gpus", "actor_gpus", "staleness"),
    *("device", "checkpoint_every", "keep_checkpoints", "validate_every", "writer.steps"),
    *("gradient_accumulation", "activation_checkpointing"),
    *("planner.beam", "planner.graphs", "planner.start", "planner.temperature"),
}


def choose(
    kind: Kind,
    out: str | Path | None,
    recipe: str | Path | None,
    resume: bool,
    overrides: Mapping[str, Any],
) -> tuple[Run, Config]:
    if resume and out is None:
        raise UserError("--resume needs --out RUN, the run to continue.")
    run = Run(lasting(Path(out or f"runs/{datetime.now():%Y%m%d-%H%M%S}")))
    if resume and not run.has_begun:
        raise UserError(f"There is no run to resume in {run.folder}. Leave out --resume to start.")
    if resume and (other := run.facts()["kind"]) != kind:
        raise UserError(f"{run.folder} is a {other} run, which this command does not train.")
    earlier = run.config().as_dict() if resume else {}
    layers = [read_recipe(recipe), dict(flatten(overrides))]
    if kind == "pretrained":
        layers = list(map(_for_pretraining, layers))
    config = _with_absolute_paths(configure(earlier, *layers))
    if (
        kind == "graphplan" and config.writer.steps
    ):  # The writer is all that this run's steps train.
        config = configure(config.as_dict(), {"steps": config.writer.steps, "writer.steps": None})
    if resume:
        _check_resume(kind, run, dict(flatten(earlier)), config)
    elif not is_vacant(run.folder):
        advice = "Add --resume to continue that run, or choose" if run.has_begun else "Choose"
        raise UserError(f"{run.folder} already exists. {advice} another --out.")
    return run, config


def _for_pretraining(layer: dict[str, Any]) -> dict[str, Any]:
    """The layer with its `pretraining.*` keys in place of their top-level namesakes."""
    own = {
        key: layer.get(f"pretraining.{key}")
        for key in ("data", "steps", "batch_size", "learning_rate")
    }
    return layer | {key: value for key, value in own.items() if value is not None}


def _with_absolute_paths(config: Config) -> Config:
    """Workers run in another folder."""
    paths = {"data": config.data, "init": config.init, "graph": config.graph}
    paths["pretraining.data"] = config.pretraining.data
    for key, name in {"model": config.model, "writer.model": config.writer.model}.items():
        if name and (Path(name).expanduser() / "config.json").is_file():
            paths[key] = name
    found = {key: Path(path).expanduser().resolve() for key, path in paths.items() if path}
    return configure(config.as_dict(), found)


def _check_resume(kind: Kind, run: Run, earlier: dict[str, Any], config: Config) -> None:
    checkpoint = run.last_checkpoint()

    # Before the first checkpoint, only a planner or a pretrained model can have been made.
    early: tuple[str, ...] = ("seed", "planner.")
    if run.pretraining.last_checkpoint():
        early += ("model", "plan", "mask_unit", "pretraining.")
    # The other commands pass over these, and store what they did instead.
    free = CHANGEABLE if kind == "bpot" else CHANGEABLE | {"objective", "reward"}

    def is_fixed(key: str) -> bool:
        return key not in free and bool(checkpoint or key.startswith(early))

    changes = [
        f"{key} was {earlier[key]} and is now {value}"
        for key, value in flatten(config.as_dict())
        if is_fixed(key) and value is not None and value != earlier[key]
    ]
    if checkpoint and config.zero and config.learners != checkpoint.learners:
        changes.append(f"its ZeRO checkpoint is in {checkpoint.learners} shards, one a learner")
    if changes:
        raise UserError(
            f"Cannot resume {run.folder}: {'; '.join(changes)}. "
            f"Keep its settings, or start a new run with init={run.model}."
        )
    if checkpoint and config.steps and config.steps < checkpoint.step:
        raise UserError(f"{run.folder} is at step {checkpoint.step}, past steps={config.steps}.")


@contextmanager
def claim(run: Run, dry_run: bool) -> Iterator[Path]:
    """Hold the run against other processes, and yield its log file.

    If the block ends before the run has begun, the folder is left as it was found.
    """
    if dry_run:
        with tempfile.NamedTemporaryFile() as log:
            yield Path(log.name)
        return
    existed = run.folder.exists()
    run.folder.mkdir(parents=True, exist_ok=True)
    with run.log.open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(f"Another process is training in {run.folder}.") from None
        except OSError:
            pass  # Some network file systems have no locks.
        try:
            run.tidy()
            yield run.log
        finally:
            run.tidy()
            if not run.has_begun:
                shutil.rmtree(run.data, ignore_errors=True)
                run.log.unlink()
                if not existed and is_vacant(run.folder):
                    run.folder.rmdir()
