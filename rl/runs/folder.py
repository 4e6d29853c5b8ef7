"""The run folder: its settings, logs, checkpoints and best model."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from basics.errors import UserError
from basics.files import read_versioned, write_text
from basics.migrations import migrated_settings
from planners.models import training_stories
from rl.config import Config, configure
from rl.paths import as_given
from rl.recipes import read_recipe
from rl.trainer.checkpoint_manager import INCOMING, MODEL, CheckpointManager
from rl.trainer.logger import METRICS, SAMPLES, STOP, MetricsLogger, read_lines

FORMAT = 3
"""Format 2 has older keys in `config.yaml`, and format 1 also has DeepSpeed's own checkpoints."""

_LEFTOVERS = (".*.old-*", ".*.partial-*", ".ray-*", INCOMING, f"{STOP}*", "checkpoints/.partial")


@dataclass(frozen=True)
class Run:
    folder: Path
    uri: str | None = None
    """Where the folder is mirrored to."""

    def __str__(self) -> str:
        return self.uri or str(self.folder)

    @property
    def checkpoints(self) -> CheckpointManager:
        return CheckpointManager(self.folder)

    @property
    def logger(self) -> MetricsLogger:
        return MetricsLogger(self.folder)

    @property
    def model(self) -> Path:
        return self.folder / MODEL

    @property
    def data(self) -> Path:
        """Where a raw corpus is kept once it is prepared."""
        return self.folder / "data"

    @property
    def planner(self) -> Path:
        """GraphPlan's planner, which is built once and copied into each model."""
        return self.folder / "planner"

    @property
    def pretraining(self) -> "Run":
        """The run that this one makes first, under `pretraining.first`."""
        return Run(self.folder / "pretraining")

    @property
    def log(self) -> Path:
        return self.folder / "train.log"

    @property
    def metrics(self) -> Path:
        return self.folder / METRICS

    @property
    def samples(self) -> Path:
        return self.folder / SAMPLES

    @property
    def has_begun(self) -> bool:
        return (self.folder / "config.yaml").is_file() and (self.folder / "run.json").is_file()

    @property
    def is_vacant(self) -> bool:
        """Whether there is nothing here but what a start leaves that is killed at once."""
        if not self.folder.is_dir():
            return not self.folder.exists()
        return set(self.folder.iterdir()) <= {self.log, *self._leftovers()}

    @property
    def is_blank(self) -> bool:
        """Whether a run was set up here and has learned nothing, so that any other may follow."""
        try:
            return "kind" in self.facts() and not self.has_results
        except (OSError, UserError):
            return False

    @property
    def has_results(self) -> bool:
        made = self.model, self.planner, self.folder / "checkpoints"
        if any(map(Path.exists, made)) or read_lines(self.metrics):
            return True
        return self.pretraining.has_begun and self.pretraining.has_results

    @property
    def is_finished(self) -> bool:
        return self.has_begun and self.has_reached(self.config().steps)

    def has_reached(self, step: int | None) -> bool:
        """Whether that step is saved, and was not stopped in its validation."""
        return self.saved_step == step and self.logger.postponed(step) is None

    @property
    def saved_step(self) -> int:
        checkpoint = self.checkpoints.last()
        return checkpoint.step if checkpoint else 0

    @contextmanager
    def initialise(self, config: Config, facts: dict[str, Any]) -> Iterator[None]:
        """Make this a run, with the `facts` that resuming checks, unless the block is refused."""
        is_new = self.is_vacant
        write_text(self.folder / "run.json", json.dumps(facts | {"format": FORMAT}) + "\n")
        if not self.has_results:
            shutil.rmtree(self.pretraining.folder, ignore_errors=True)
            self.write_config(config)
        try:
            yield
        except UserError:
            if is_new:
                shutil.rmtree(self.data, ignore_errors=True)
                (self.folder / training_stories.FILE).unlink(missing_ok=True)
                (self.folder / "config.yaml").unlink()
                (self.folder / "run.json").unlink()
            raise

    def discard_data(self) -> None:
        """Renamed first, so that a kill leaves no half of a corpus."""
        if self.data.exists():
            shutil.rmtree(self.data.rename(self.folder / ".data.old-0"))

    def write_config(self, config: Config) -> None:
        write_text(self.folder / "config.yaml", as_given(config).to_yaml())

    def facts(self) -> dict[str, Any]:
        return read_versioned(self.folder / "run.json", FORMAT)

    def config(self) -> Config:
        kind = self.facts()["kind"]  # A newer format is a better message than its unknown keys.
        return configure(migrated_settings(read_recipe(self.folder / "config.yaml"), kind))

    def tidy(self) -> None:
        """Clear away what a killed process was in the middle of writing."""
        for old in self.folder.glob(".model.old-*"):
            if not self.model.exists():
                old.rename(self.model)
        for leftover in self._leftovers():
            if leftover.is_dir():
                shutil.rmtree(leftover, ignore_errors=True)
            else:
                leftover.unlink()

    def _leftovers(self) -> list[Path]:
        return [path for pattern in _LEFTOVERS for path in self.folder.glob(pattern)]

    def rewind(self) -> int:
        """Drop what came after the last checkpoint, to be made again, and return its step."""
        step = self.saved_step
        shutil.rmtree(self.folder / INCOMING, ignore_errors=True)
        self.logger.rewind(step)
        return step

    def ask_to_stop(self, at_once: bool) -> bool:
        """Have the learners save and end. False if there is no step to save."""
        self.logger.ask_to_stop(at_once)
        saved, is_writing = self.saved_step, (self.folder / INCOMING).exists()
        has_news = len(read_lines(self.metrics)) > saved or self.logger.postponed(saved + 1)
        return self.logger.is_asked_to_stop() and bool(has_news or is_writing)
