"""The run folder: its settings, journal, checkpoints and best model."""

import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from rl.config import Config, configure
from rl.recipe_files import read_recipe
from stories.errors import UserError
from stories.files import check_format, whole_folder, write_text

if TYPE_CHECKING:
    from rl.group import Group

FORMAT = 1


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    step: int
    learners: int
    precision: str = "fp32"


@dataclass(frozen=True)
class Run:
    folder: Path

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
        checkpoint = self.last_checkpoint()
        return self.has_begun and checkpoint is not None and checkpoint.step == self.config().steps

    @contextmanager
    def beginning(self, config: Config, facts: dict[str, str]) -> Iterator[None]:
        """Make this a run, with the `facts` that resuming checks, unless the block is refused."""
        if self.has_begun:
            yield
            return
        write_text(self.folder / "run.json", json.dumps({"format": FORMAT, **facts}) + "\n")
        self.write_config(config)
        try:
            yield
        except UserError:
            (self.folder / "config.yaml").unlink()
            (self.folder / "run.json").unlink()
            raise

    def write_config(self, config: Config) -> None:
        write_text(self.folder / "config.yaml", config.to_yaml())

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

    def checkpoints(self) -> list[Checkpoint]:
        """The complete ones, oldest first."""
        states = self.folder.glob("checkpoints/step-*/checkpoint.json")
        found = [Checkpoint(path.parent, **json.loads(path.read_bytes())) for path in states]
        return sorted(found, key=lambda checkpoint: checkpoint.step)

    def last_checkpoint(self) -> Checkpoint | None:
        return next(reversed(self.checkpoints()), None)

    def tidy(self) -> None:
        """Clear away what a killed process was in the middle of writing."""
        for old in self.folder.glob(".model.old-*"):
            if not self.model.exists():
                old.rename(self.model)
        for pattern in (".*.old-*", ".*.partial-*", ".ray-*", "checkpoints/.partial"):
            for leftover in self.folder.glob(pattern):
                shutil.rmtree(leftover, ignore_errors=True)

    def rewind(self, step: int) -> None:
        """Drop the journal's lines after this step, which are about to be made again."""
        for path in (self.metrics, self.samples):
            kept = [line for line in read_lines(path) if line["step"] <= step]
            write_text(path, "".join(map(_line, kept)))

    def save_checkpoint(
        self, step: int, save: Callable[[Path], None], group: "Group", config: Config
    ) -> None:
        """All learners write into one folder, which gets its name once they have finished."""
        partial = self.folder / "checkpoints" / ".partial"
        if group.leads:
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir(parents=True)
        group.wait()
        save(partial)
        group.wait()
        if group.leads:
            state = {"step": step, "learners": group.size, "precision": config.precision}
            write_text(partial / "checkpoint.json", json.dumps(state))
            final = partial.with_name(f"step-{step:06d}")
            shutil.rmtree(final, ignore_errors=True)
            partial.rename(final)
            for old in self.checkpoints()[: -config.keep_checkpoints]:
                shutil.rmtree(old.folder)

    def best_merit(self) -> tuple[float, ...]:
        path = self.model / "merit.json"
        return tuple(json.loads(path.read_bytes())) if path.is_file() else ()

    @contextmanager
    def new_best(self, merit: tuple[float, ...]) -> Iterator[Path]:
        """Yield a folder that replaces `model/` once it is filled."""
        with whole_folder(self.model) as folder:
            yield folder
            write_text(folder / "merit.json", json.dumps(merit))


class Journal:
    """`metrics.jsonl`, `samples.jsonl` and TensorBoard's events, continued after a given step."""

    def __init__(self, run: Run, after: int, writes: bool) -> None:
        self.run, self.writes = run, writes
        if writes:
            from tensorboardX import SummaryWriter

            self.board = SummaryWriter(str(run.folder / "tensorboard"), purge_step=after + 1)

    def record(self, step: int, metrics: dict[str, float]) -> None:
        if self.writes:
            _append(self.run.metrics, [{"step": step, **metrics}])
            for name, value in metrics.items():
                self.board.add_scalar(name, value, step)

    def record_samples(self, step: int, samples: list[dict[str, Any]]) -> None:
        if self.writes:
            _append(self.run.samples, [{"step": step, **sample} for sample in samples])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.writes:
            self.board.close()


def read_lines(path: Path) -> list[dict[str, Any]]:
    """A journal file's lines, but for a last one that was cut short."""
    lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
    return [json.loads(line) for line in lines]


def _append(path: Path, lines: list[dict[str, Any]]) -> None:
    with path.open("a", encoding="utf-8") as file:
        file.write("".join(map(_line, lines)))


def _line(fields: dict[str, Any]) -> str:
    return json.dumps(fields, ensure_ascii=False) + "\n"
