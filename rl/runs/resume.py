"""Which run folder a command means, with which settings, and the right to write to it."""

import fcntl
import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from basics.disk import explain_full_disk
from basics.errors import UserError
from basics.files import is_vacant
from basics.terminal import say
from cluster.connection import output_location
from cluster.copies import stamp
from cluster.storage import as_uri, local
from planners.models.manifest import Kind
from rl.config import Config, configure, flatten
from rl.effects import with_objective
from rl.paths import TRAINED, absolute
from rl.recipes import default_recipe, read_recipe
from rl.runs.data import READING
from rl.runs.folder import Run
from rl.runs.options import LaunchOptions

RECIPE_VARIABLE = "ANALEPSIS_RECIPE"

EXECUTION = {
    *("ray", "learners", "actors", "learner_gpus", "actor_gpus", "threads", "zero", "device"),
    *("gradient_accumulation", "micro_batch_tokens", "activation_checkpointing"),
    *("checkpoint_every", "keep_checkpoints", "reward_timeout", "engine"),
}
"""The keys that say how a run is carried out, and not what it learns."""

# What a resumed run may change: how long it goes on and where, but not what it learns.
CHANGEABLE = EXECUTION | {
    *("data", "steps", "staleness", "validate_every", "report_to", "writer.steps"),
    *("planner.beam", "planner.graphs", "planner.start", "planner.temperature"),
}
_PRETRAINING = ("data", "steps", "batch_size", "learning_rate")


def destination(out: str | Path | None, resume: bool) -> Path | str:
    if resume and out is None:
        raise UserError("--resume needs --out RUN, the run to continue.")
    return output_location(out or f"runs/{datetime.now():%Y%m%d-%H%M%S}", is_default=out is None)


def recipe_settings(recipe: str | Path | None, resume: bool) -> dict[str, Any]:
    if recipe is None and not resume and (recipe := os.environ.get(RECIPE_VARIABLE) or None):
        say(f"Recipe: {recipe}, from {RECIPE_VARIABLE}.")
    return read_recipe(local(recipe) if recipe and as_uri(recipe) else recipe)


def resolve_config(options: LaunchOptions, run: Run) -> tuple[Config, set[str]]:
    """A resumed run's stored settings, then the recipe, then the overrides; and their keys."""
    kind, resume = options.kind, options.resume
    if resume and not run.has_begun:
        raise UserError(f"There is no run to resume in {run}. Leave out --resume to start.")
    if resume and (other := run.facts()["kind"]) != kind:
        raise UserError(f"{run} is a {other} run, which this command does not train.")
    earlier = run.config().as_dict() if resume else {}
    recipe, arguments = recipe_settings(options.recipe, resume), dict(flatten(options.overrides))
    if kind == "pretrained":
        recipe, arguments = map(_for_pretraining, (recipe, arguments))
    given = with_objective(kind, recipe, arguments)
    layers = [default_recipe(given), given] if kind == "bpot" and not resume else [given]
    config = absolute(configure(earlier, *layers))
    # A run keeps the commit that an `hf://` name stood for when it began.
    pinned = (k for k in TRAINED if (earlier.get(k) or "").startswith(f"{getattr(config, k)}@"))
    config = config.model_copy(update={key: earlier[key] for key in pinned})
    if kind == "graphplan" and config.writer.steps:  # This run's steps train only the writer.
        config = configure(config.as_dict(), {"steps": config.writer.steps, "writer.steps": None})
    if resume:
        if isinstance(config.warmup, float):  # The run has turned this share into steps.
            config = config.model_copy(update={"warmup": earlier["warmup"]})
        _check_resume(kind, run, dict(flatten(earlier)), config)
    elif not (run.is_vacant or run.is_blank):
        advice = "Add --resume to continue that run, or choose" if run.has_begun else "Choose"
        raise UserError(f"{run} already exists. {advice} another --out.")
    # The default recipe's batch suits a CPU, and may still grow for GPUs.
    return config, {*earlier, *given, *(layers[0].keys() - {"batch_size"})}


def new_arguments(options: LaunchOptions, run: Run) -> dict[str, Any]:
    """The keys that a user gave, without those that a resumed run has already."""
    given = {} if options.is_stage else dict(flatten(options.overrides))
    pairs = [(f"pretraining.{key}", key) for key in _PRETRAINING] * (options.kind == "pretrained")
    for own, key in [*pairs, *[("writer.steps", "steps")] * (options.kind == "graphplan")]:
        if given.get(own) and given.get(key):
            raise UserError(f"{key} can have no effect here: {own} replaces it. Leave it out.")
    stored = dict(flatten(run.config().as_dict())) if options.resume else {}
    return {key: value for key, value in given.items() if key not in stored or stored[key] != value}


def _for_pretraining(layer: dict[str, Any]) -> dict[str, Any]:
    """The layer with its `pretraining.*` keys in place of their top-level namesakes."""
    own = {key: layer.get(f"pretraining.{key}") for key in _PRETRAINING}
    return layer | {key: value for key, value in own.items() if value is not None}


def _check_resume(kind: Kind, run: Run, earlier: dict[str, Any], config: Config) -> None:
    checkpoint = run.checkpoints.last()

    # Before the first checkpoint, only a planner or a pretrained model can have been made.
    early: tuple[str, ...] = ("seed", "planner.", *READING) if run.has_results else ()
    if run.pretraining.saved_step:
        early += ("model", "plan", "mask_unit", "pretraining.")
    # The other commands pass over these, and store what they did instead.
    free = CHANGEABLE if kind == "bpot" else CHANGEABLE | {"objective", "reward", "lambda"}

    def is_fixed(key: str) -> bool:
        return key not in free and bool(checkpoint or key.startswith(early))

    changes = [
        f"{key} was {earlier[key]} and is now {value}"
        for key, value in flatten(config.as_dict())
        if is_fixed(key)
        and (value is not None or key in ("graph", "init"))
        and value != earlier[key]
    ]
    if checkpoint and not checkpoint.is_portable:
        is_resharded = config.zero and config.learners != checkpoint.learners
        if is_resharded or config.zero != earlier["zero"]:
            changes.append(
                f"its format 1 checkpoint takes zero={earlier['zero']} and learners="
                f"{checkpoint.learners}, which are free to change from its next one on"
            )
    if changes:
        raise UserError(
            f"Cannot resume {run}: {'; '.join(changes)}. "
            f"Keep its settings, or start a new run with init={run}/model."
        )
    if checkpoint and config.steps and config.steps < checkpoint.step:
        raise UserError(f"{run} is at step {checkpoint.step}, past steps={config.steps}.")


def snapshot(run: Run) -> dict[str, str]:
    """The folder's state, to be taken before anything is read from it and given to `claim`."""
    stamps = {}
    for path in run.folder.glob("[!.]*"):
        if path != run.log:
            with suppress(FileNotFoundError):
                stamps[path.name] = stamp(path)
    return stamps


@contextmanager
def claim(run: Run, checked: dict[str, str], dry_run: bool) -> Iterator[Path]:
    """Hold the run against other processes, and yield its log file.

    The checks before this are slow, so the folder must still match the `snapshot` that was
    `checked`. If the block ends before the run has begun, the folder is left as it was found.
    """
    if dry_run:
        with tempfile.NamedTemporaryFile() as log:
            yield Path(log.name)
        return
    with explain_full_disk(run.folder):
        existed, had_log = run.folder.exists(), run.log.exists()
        run.folder.mkdir(parents=True, exist_ok=True)
        with _lock(run):
            try:
                if snapshot(run) != checked:
                    raise UserError(
                        f"Another process has written to {run} since this command started, and it "
                        "is left as it is. Choose another --out, or --resume that run."
                    )
                run.tidy()
                with ExitStack() as undo:
                    undo.callback(run.tidy)
                    yield run.log
            finally:
                if not (run.has_begun or had_log):
                    run.log.unlink()
                    if not existed and is_vacant(run.folder):
                        run.folder.rmdir()


@contextmanager
def _lock(run: Run) -> Iterator[None]:
    busy = UserError(f"Another process is training in {run}.")
    with run.log.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise busy from None
        except OSError:
            pass  # Some network file systems have no locks.
        if not os.fstat(file.fileno()).st_nlink:
            raise busy  # Its last holder removed it, so it guards nothing.
        yield
