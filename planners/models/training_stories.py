"""Short hashes of the stories that a model learned from, which keep those out of its figures."""

import base64
import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from basics.batches import batches
from basics.errors import UserError
from basics.files import read_versioned, write_text
from planners.models.manifest import BUNDLED, is_plain
from planners.models.manifest import FILE as MANIFEST
from stories.prompt import Row
from stories.story import Story, beginning_identities, identity

FORMAT, FILE = 1, "training_stories.json"
HASH_BYTES = 5
"""Against a million training stories, about one sentence in a million is taken for one's end."""


@dataclass(frozen=True)
class TrainingStories:
    hashes: frozenset[bytes] = frozenset()
    is_complete: bool = True
    """False if the model, or one that it went on from, is older than these hashes."""

    @classmethod
    def of(cls, rows: Iterable[Row]) -> Self:
        return cls(frozenset(_short(identity(text)) for row in rows for text in _texts(row)))

    @classmethod
    def read(cls, folder: Path) -> Self:
        if not (path := folder / FILE).is_file():
            return cls(is_complete=is_plain(folder))
        fields = read_versioned(path, FORMAT)
        try:
            packed = base64.b64decode(fields["hashes"], validate=True)
            return cls(frozenset(map(bytes, batches(packed, HASH_BYTES))), fields["complete"])
        except (KeyError, TypeError, ValueError) as error:
            raise UserError(f"{path} is damaged. Copy the model again.") from error

    def write(self, folder: Path) -> None:
        packed = base64.b64encode(b"".join(sorted(self.hashes))).decode()
        fields = {"format": FORMAT, "complete": self.is_complete, "hashes": packed}
        write_text(folder / FILE, json.dumps(fields) + "\n")

    def __or__(self, other: Self) -> Self:
        return type(self)(self.hashes | other.hashes, self.is_complete and other.is_complete)

    def __contains__(self, row: Row) -> bool:
        """A long story is learned in windows, so it counts if any beginning of it was learned."""
        own = beginning_identities(row) if isinstance(row, Story) else map(identity, _texts(row))
        return any(_short(each) in self.hashes for each in own)


def inherited(places: Iterable[str]) -> TrainingStories:
    """What these models have learned. A place may be one of their networks, or no model of ours."""
    learned = TrainingStories()
    for path in map(Path, places):
        parents = path.parents[:1] if path.is_absolute() else ()
        folders = (path, path / "model", BUNDLED / path, *parents)
        if model := next((folder for folder in folders if (folder / MANIFEST).is_file()), None):
            learned |= TrainingStories.read(model)
    return learned


def _texts(row: Row) -> list[str]:
    asked = row.prompt if isinstance(row, Story) else row.text
    return [row.text] * isinstance(row, Story) + [f"prompt {asked}"] * bool(asked)


def _short(hexadecimal: str) -> bytes:
    return bytes.fromhex(hexadecimal)[:HASH_BYTES]
