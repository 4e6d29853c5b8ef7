"""A prepared corpus: `train.jsonl`, `valid.jsonl`, `test.jsonl` and `report.json`."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Literal, get_args

from pydantic import ValidationError

from basics.errors import UserError, explain
from basics.files import read_versioned
from stories.prompt import Row, parse_row
from stories.story import Story

FORMAT = 1
REPORT = "report.json"

Part = Literal["train", "valid", "test"]
PARTS: tuple[Part, ...] = get_args(Part)
_PART_NAMES: dict[str, Part] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("valid", "validation", "val", "dev", "eval"), "valid"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def part_named(name: str) -> Part | None:
    return _PART_NAMES.get(name.strip().lower())


def part_file(folder: Path, part: Part) -> Path:
    return folder / f"{part}.jsonl"


def is_prepared(path: Path) -> bool:
    return (path / REPORT).is_file() and part_file(path, "train").is_file()


def fingerprint(paths: Iterable[Path]) -> str:
    """A hash of the contents of files and folders, which does not depend on where they are."""
    digest = hashlib.sha256()
    for path in paths:
        for file in sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]:
            with file.open("rb") as content:
                digest.update(hashlib.file_digest(content, "sha256").digest())
    return digest.hexdigest()[:16]


@dataclass(frozen=True)
class Corpus:
    """A folder that `prepare` wrote. Each part is read when it is first used."""

    folder: Path

    def __post_init__(self) -> None:
        read_versioned(self.folder / REPORT, FORMAT)

    @property
    def window(self) -> int | None:
        """The most words in a training story, if long ones were divided."""
        return read_versioned(self.folder / REPORT, FORMAT).get("settings", {}).get("window")

    @cached_property
    def train(self) -> list[Row]:
        if stories := self._read("train"):
            return stories
        raise UserError(f"{part_file(self.folder, 'train')} has no stories to train on.")

    @cached_property
    def valid(self) -> list[Row]:
        return self._read("valid")

    @cached_property
    def test(self) -> list[Row]:
        return self._read("test")

    def stories(self, part: Part) -> list[Story]:
        """For work that prompts alone cannot serve."""
        rows = getattr(self, part)
        if not all(isinstance(row, Story) for row in rows):
            raise UserError(f"{self.folder} holds prompts without stories, and this needs stories.")
        return rows

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(part_file(self.folder, part) for part in ("train", "valid"))

    def _read(self, part: Part) -> list[Row]:
        path = part_file(self.folder, part)
        return list(_stories(path, fingerprint([path])))


@lru_cache(maxsize=2)
def _stories(path: Path, _content: str) -> tuple[Row, ...]:
    """Cached by path and content, since parsing takes seconds and a run opens a corpus often."""
    with path.open("rb") as file:
        lines = (line.removeprefix(b"\xef\xbb\xbf").strip() for line in file)
        numbered = enumerate(lines, start=1)
        return tuple(_record(line, f"{path}, line {number}") for number, line in numbered if line)


def _record(line: bytes, where: str) -> Row:
    try:
        story = parse_row(line)
    except ValidationError as error:
        raise UserError(f"{where}: {explain(error)}") from error
    if isinstance(story, Story) and not story.annotated:
        raise UserError(f"{where} lacks an annotation. Run `analepsis prepare` on the corpus.")
    return story
