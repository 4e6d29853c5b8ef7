"""One checkpoint: a folder of whole fp32 tensors, which any number of learners can load."""

import json
import os
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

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

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        """The checkpoint in a folder, or nothing if it is damaged or incomplete."""
        try:
            checkpoint = cls(folder, **json.loads((folder / FILE).read_bytes()))
            return checkpoint if checkpoint._is_whole() else None
        except (FileNotFoundError, ValueError, TypeError):
            return None

    @property
    def is_portable(self) -> bool:
        return bool(self.sizes)

    def seal(self) -> None:
        """Flush the folder's files to the disk, and then record that they are complete."""
        sizes = {}
        for path in self.folder.iterdir():
            with path.open("rb") as file:
                os.fsync(file.fileno())
            sizes[path.name] = path.stat().st_size
        facts = {"step": self.step, "learners": self.learners, "precision": self.precision}
        write_text(self.folder / FILE, json.dumps(facts | {"sizes": sizes}))

    def _is_whole(self) -> bool:
        if self.is_portable:
            return all((self.folder / n).stat().st_size == s for n, s in self.sizes.items())
        pickles = list(self.folder.rglob("*.pt"))
        return bool(pickles) and all(map(zipfile.is_zipfile, pickles))
