"""Which files of a folder to read, and in what order."""

import re
from collections.abc import Iterator
from pathlib import Path

from stories.readers.results import NOT_A_CORPUS, Skipped
from stories.readers.source import suffix

_PREPARED_PARTS = ("train.jsonl", "valid.jsonl", "test.jsonl")
_SUFFIXES = frozenset(
    {".csv", ".tsv", ".xlsx", ".parquet", ".json", ".jsonl", ".ndjson", ".txt", ".text", ".md"}
    | {".wp_source", ".wp_target", ".train", ".dev", ".valid", ".test", ""}
)
# Hidden files, what Office and macOS leave behind, and the papers that come with a corpus.
_NOT_STORIES = re.compile(
    r"\.|~\$|__macosx|(?:readme|licen[cs]e|copying|changelog|makefile|citation)(?:\.|$)",
    re.IGNORECASE,
)


def walk(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path | Skipped]:
    """The files that may hold stories, with `2.txt` before `10.txt`, and why the rest do not."""
    parts = [folder / name for name in _PREPARED_PARTS]
    if all(path.is_file() for path in (*parts, folder / "report.json")):
        yield from (part for part in parts if part.stat().st_size)
        return
    above |= {folder.resolve()}
    for path in sorted(folder.iterdir(), key=_natural_order):
        if _NOT_STORIES.match(path.name):
            yield Skipped(NOT_A_CORPUS, "The name is not that of a corpus.", str(path), 1)
        elif path.is_dir() and path.resolve() not in above:
            yield from walk(path, above)
        elif path.is_file() and suffix(path) in _SUFFIXES:
            yield path
        else:
            yield Skipped(
                NOT_A_CORPUS, "It is not a kind of file that holds stories.", str(path), 1
            )


def _natural_order(path: Path) -> tuple[str, str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.name.casefold()), path.name
