"""Read stories from the files that people have."""

import csv
import gzip
from collections.abc import Iterator, Sequence
from pathlib import Path

from stories.errors import UserError
from stories.readers.results import Found, Skipped
from stories.story import Story

__all__ = ["Found", "Skipped", "read"]


def read(paths: Sequence[Path], columns: str | None = None) -> Iterator[Found | Skipped]:
    """Yield the stories of files and folders in order, and a `Skipped` for each bad row."""
    for path in paths:
        if not path.exists():
            raise UserError(f"{path} does not exist. Check the path.")
    for path in paths:
        for file in sorted(path.glob("*.jsonl")) if path.is_dir() else [path]:
            yield from _read_file(file)


def _read_file(path: Path) -> Iterator[Found | Skipped]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
        if ".csv" in path.suffixes:
            for line, row in enumerate(csv.DictReader(file), start=2):
                sentences = [row[f"sentence{number}"] for number in range(1, 6)]
                story = Story(
                    id=row["storyid"] or None, title=row["storytitle"], sentences=sentences
                )
                yield Found(story, str(path), line)
            return
        for line, text in enumerate(file, start=1):
            try:
                yield Found(Story.model_validate_json(text), str(path), line)
            except ValueError as error:
                yield Skipped("bad record", str(error), str(path), line)
