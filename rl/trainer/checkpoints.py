"""One checkpoint: a folder of whole fp32 tensors, which any number of learners can load."""

import json
import os
import zipfile
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from safetensors import SafetensorError, safe_open

from basics.files import write_text

FILE = "checkpoint.json"

# A run looks at its checkpoints often, and each file is read through only once.
_CHECKSUMS: dict[tuple[int, ...], int] = {}


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    step: int
    learners: int
    precision: str = "fp32"
    sizes: dict[str, int] = field(default_factory=dict)
    """Each file's bytes. A format 1 run has none: its checkpoints are DeepSpeed's or torch's."""
    checksums: dict[str, int] = field(default_factory=dict)
    """Each file's CRC-32, which older checkpoints lack."""

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        """The checkpoint in a folder, or nothing if it is damaged or incomplete."""
        try:
            checkpoint = cls(folder, **json.loads((folder / FILE).read_bytes()))
            return checkpoint if checkpoint._is_whole() else None
        except (FileNotFoundError, ValueError, TypeError, SafetensorError):
            return None

    @property
    def is_portable(self) -> bool:
        return bool(self.sizes)

    def seal(self) -> None:
        """Flush the folder's files to the disk, and then record that they are complete."""
        sizes, checksums = {}, {}
        for path in self.folder.iterdir():
            with path.open("rb") as file:
                os.fsync(file.fileno())
            sizes[path.name], checksums[path.name] = path.stat().st_size, _checksum(path)
        facts = {"step": self.step, "learners": self.learners, "precision": self.precision}
        write_text(self.folder / FILE, json.dumps(facts | {"sizes": sizes, "checksums": checksums}))

    def _is_whole(self) -> bool:
        if self.is_portable:
            return all(map(self._is_intact, self.sizes))
        pickles = list(self.folder.rglob("*.pt"))
        return bool(pickles) and all(map(zipfile.is_zipfile, pickles))

    def _is_intact(self, name: str) -> bool:
        """A crash or a bad copy can leave zeros in a file of the right size."""
        path = self.folder / name
        if path.stat().st_size != self.sizes[name]:
            return False
        if name in self.checksums:
            return _checksum(path) == self.checksums[name]
        with safe_open(path, "numpy") as file:
            return bool(file.keys())


def _checksum(path: Path) -> int:
    facts = path.stat()
    version = facts.st_dev, facts.st_ino, facts.st_size, facts.st_mtime_ns
    if version not in _CHECKSUMS:
        checksum = 0
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                checksum = zlib.crc32(block, checksum)
        _CHECKSUMS[version] = checksum
    return _CHECKSUMS[version]
