"""A run's checkpoints: which are whole, committing a new one, and which are kept."""

import json
import os
import shutil
import zipfile
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from basics.files import write_text

FILE = "checkpoint.json"


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    step: int
    learners: int
    precision: str = "fp32"
    sizes: dict[str, int] = field(default_factory=dict)
    """Each file's bytes. A format 1 run has none: its checkpoints are DeepSpeed's or torch's."""

    @property
    def is_portable(self) -> bool:
        """Whether it holds whole tensors, which any number of learners can load."""
        return bool(self.sizes)

    @property
    def is_whole(self) -> bool:
        if self.is_portable:
            return all((self.folder / n).stat().st_size == s for n, s in self.sizes.items())
        pickles = list(self.folder.rglob("*.pt"))
        return bool(pickles) and all(map(zipfile.is_zipfile, pickles))


@dataclass(frozen=True)
class Checkpoints:
    folder: Path

    def whole(self) -> list[Checkpoint]:
        """Oldest first."""
        found = []
        for folder in self.folder.glob("step-*"):
            with suppress(FileNotFoundError, ValueError, TypeError):
                checkpoint = Checkpoint(folder, **json.loads((folder / FILE).read_bytes()))
                found += [checkpoint] * checkpoint.is_whole
        return sorted(found, key=lambda checkpoint: checkpoint.step)

    def damaged(self) -> list[Path]:
        whole = {checkpoint.folder for checkpoint in self.whole()}
        return sorted(set(self.folder.glob("step-*")) - whole)

    def last(self) -> Checkpoint | None:
        return next(reversed(self.whole()), None)

    def commit(self, filled: Path, step: int, learners: int, precision: str) -> None:
        """Give a filled folder its name, once its files are on the disk itself."""
        sizes = {}
        for path in filled.iterdir():
            with path.open("rb") as file:
                os.fsync(file.fileno())
            sizes[path.name] = path.stat().st_size
        facts = {"step": step, "learners": learners, "precision": precision, "sizes": sizes}
        write_text(filled / FILE, json.dumps(facts))
        final = self.folder / f"step-{step:06d}"
        self.folder.mkdir(exist_ok=True)
        shutil.rmtree(final, ignore_errors=True)
        filled.rename(final)

    def prune(self, keep: int, best_step: int | None) -> None:
        old = [
            checkpoint.folder for checkpoint in self.whole()[:-keep] if checkpoint.step != best_step
        ]
        for folder in old + self.damaged():
            shutil.rmtree(folder)
