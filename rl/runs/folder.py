"""The run folder: its settings, journal, checkpoints and best model."""

import json
import math
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from basics.errors import UserError
from basics.files import check_format, whole_folder, write_text
from planners.models.manifest import Manifest
from rl.config import Config, configure
from rl.paths import as_given
from rl.recipes import read_recipe
from rl.trainer.checkpoints import Checkpoints

FORMAT = 2
"""Format 1 differs only in its checkpoints, which are DeepSpeed's own."""


@dataclass(frozen=True)
class Run:
    folder: Path
    uri: str | None = None
    """Where the folder is mirrored to."""

    def __str__(self) -> str:
        return self.uri or str(self.folder)

    @property
    def checkpoints(self) -> Checkpoints:
        return Checkpoints(self.folder / "checkpoints")

    @property
    def incoming(self) -> Path:
        """Where a checkpoint or a model lies until it is whole."""
        return self.folder / ".incoming"

    @property
    def model(self) -> Path:
        return self.folder / "model"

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
        return self.folder / "metrics.jsonl"

    @property
    def samples(self) -> Path:
        return self.folder / "samples.jsonl"

    @property
    def has_begun(self) -> bool:
        return (self.folder / "config.yaml").is_file() and (self.folder / "run.json").is_file()

    @property
    def is_finished(self) -> bool:
        return self.has_begun and self.saved_step == self.config().steps

    @property
    def saved_step(self) -> int:
        checkpoint = self.checkpoints.last()
        return checkpoint.step if checkpoint else 0

    @property
    def is_asked_to_stop(self) -> bool:
        return (self.folder / ".stop").exists()

    @contextmanager
    def beginning(self, config: Config, facts: dict[str, Any]) -> Iterator[None]:
        """Make this a run, with the `facts` that resuming checks, unless the block is refused."""
        is_new, facts = not self.has_begun, self.facts() if self.has_begun else facts
        write_text(self.folder / "run.json", json.dumps(facts | {"format": FORMAT}) + "\n")
        if not is_new:
            yield
            return
        self.write_config(config)
        try:
            yield
        except UserError:
            (self.folder / "config.yaml").unlink()
            (self.folder / "run.json").unlink()
            raise

    def write_config(self, config: Config) -> None:
        write_text(self.folder / "config.yaml", as_given(config).to_yaml())

    def facts(self) -> dict[str, Any]:
        path = self.folder / "run.json"
        try:
            facts = json.loads(path.read_bytes())
        except ValueError as error:
            raise UserError(f"{path} is damaged: {error}.") from error
        check_format(path, facts, FORMAT)
        return facts

    def config(self) -> Config:
        self.facts()  # A newer format is a better message than the unknown keys that it brings.
        return configure(read_recipe(self.folder / "config.yaml"))

    def tidy(self) -> None:
        """Clear away what a killed process was in the middle of writing."""
        for old in self.folder.glob(".model.old-*"):
            if not self.model.exists():
                old.rename(self.model)
        for pattern in (".*.old-*", ".*.partial-*", ".ray-*", ".incoming", "checkpoints/.partial"):
            for leftover in self.folder.glob(pattern):
                shutil.rmtree(leftover, ignore_errors=True)
        (self.folder / ".stop").unlink(missing_ok=True)

    def rewind(self) -> int:
        """Drop what came after the last checkpoint, to be made again, and return its step."""
        step = self.saved_step
        shutil.rmtree(self.incoming, ignore_errors=True)
        for path in (self.metrics, self.samples):
            kept = [line for line in read_lines(path) if line["step"] <= step]
            write_text(path, "".join(map(_line, kept)))
        return step

    def record(self, step: int, metrics: dict[str, float], samples: list[dict[str, Any]]) -> bool:
        """Journal a step, without the values that JSON has no number for. True if asked to stop."""
        _append(self.samples, [{"step": step, **sample} for sample in samples])
        finite = {name: value for name, value in metrics.items() if math.isfinite(value)}
        _append(self.metrics, [{"step": step, **finite}])
        return self.is_asked_to_stop

    def ask_to_stop(self) -> bool:
        """Have the learners save and end after their step. False if no step would be lost."""
        with suppress(OSError):
            (self.folder / ".stop").touch()
            return len(read_lines(self.metrics)) > self.saved_step
        return False

    def prune(self, keep: int) -> None:
        best = Manifest.read(self.model).metrics.get("step") if self.model.exists() else None
        self.checkpoints.prune(keep, None if best is None else int(best))

    def best_merit(self) -> tuple[float, ...]:
        path = self.model / "merit.json"
        return tuple(json.loads(path.read_bytes())) if path.is_file() else ()

    @contextmanager
    def new_best(self, merit: tuple[float, ...]) -> Iterator[Path]:
        """Yield a folder that replaces `model/` once it is filled."""
        with whole_folder(self.model) as folder:
            yield folder
            write_text(folder / "merit.json", json.dumps(merit))

    def adopt_best(self, filled: Path, merit: tuple[float, ...]) -> None:
        with self.new_best(merit) as folder:
            filled.replace(folder)


def read_lines(path: Path) -> list[dict[str, Any]]:
    """A journal file's lines, but for a last one that was cut short."""
    lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
    return [json.loads(line) for line in lines]


def _append(path: Path, lines: list[dict[str, Any]]) -> None:
    with path.open("a", encoding="utf-8") as file:
        file.write("".join(map(_line, lines)))


def _line(fields: dict[str, Any]) -> str:
    return json.dumps(fields, ensure_ascii=False) + "\n"
