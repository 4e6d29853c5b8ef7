"""Read stories from the files that people have, detecting the format.

A bad file raises `UserError`; a bad row is yielded as `Skipped`. Each format's module finds the
fields of a record, and `records` alone turns fields into a `Story`.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from basics.errors import UserError
from stories.readers import releases
from stories.readers.columns import Choice
from stories.readers.delimited import is_table, read_delimited
from stories.readers.folders import walk
from stories.readers.json_files import is_json, read_json
from stories.readers.parquet import read_parquet
from stories.readers.plain import chosen_unit, read_plain
from stories.readers.results import NOT_A_CORPUS, Found, NotACorpus, Skipped
from stories.readers.source import Source, magic, suffix
from stories.readers.workbooks import read_workbook

__all__ = ["Found", "Skipped", "read"]


def read(
    paths: Sequence[Path], columns: str | None = None, bare_events: bool = False
) -> Iterator[Found | Skipped]:
    """Stream the stories of files and folders in order, with a `Skipped` for each bad row.

    `columns` is the `--columns` option, such as `title=2,sentences=3-7`. With `bare_events`, a
    JSON record may have events and no text.
    """
    choice = replace(Choice.parse(columns), bare_events=bare_events)
    for path in paths:
        with _readable(path):
            _check_exists(path)
    return _Reading(choice).read(paths)


class _Reading:
    """One pass over the paths, in which the two halves of a pair of files are read once."""

    def __init__(self, choice: Choice) -> None:
        self._choice = choice
        self._pairs_read: set[Path] = set()

    def read(self, paths: Sequence[Path]) -> Iterator[Found | Skipped]:
        for path in paths:
            with _readable(path):
                yield from self._folder(path) if path.is_dir() else self._file(path)

    def _folder(self, folder: Path) -> Iterator[Found | Skipped]:
        corpora = 0
        for entry in walk(folder):
            if isinstance(entry, Skipped):
                yield entry
                continue
            try:
                yield from self._file(entry, in_folder=True)
                corpora += 1
            except NotACorpus as error:
                yield Skipped(NOT_A_CORPUS, str(error), str(entry), 1)
        if not corpora:
            raise UserError(
                f"{folder} holds no stories. Give one with text, CSV, xlsx, Parquet or JSON files."
            )

    def _file(self, path: Path, *, in_folder: bool = False) -> Iterator[Found | Skipped]:
        if pair := releases.writing_prompts_pair(path):
            prompts, stories = pair
            if stories.resolve() in self._pairs_read:
                return iter(())
            self._pairs_read.add(stories.resolve())
            return releases.read_writing_prompts(Source(prompts), Source(stories))
        if magic(path).startswith(b"PK\x03\x04"):
            return read_workbook(path, self._choice)
        if magic(path).startswith(b"PAR1"):
            return read_parquet(path, self._choice)
        return _read_text(Source(path), self._choice, in_folder)


def _read_text(source: Source, choice: Choice, in_folder: bool) -> Iterator[Found | Skipped]:
    if is_json(source):
        return read_json(source, choice)
    if suffix(source.path) in (".csv", ".tsv"):
        return read_delimited(source, choice)
    if releases.is_plan_and_write(source):
        return releases.read_plan_and_write(source)
    if not chosen_unit(choice) and is_table(source, choice):
        return read_delimited(source, choice)
    return read_plain(source, choice, in_folder=in_folder)


def _check_exists(path: Path) -> None:
    if not path.exists():
        raise UserError(f"{path} does not exist. Check the path.")
    if not (path.is_file() or path.is_dir()):
        raise UserError(f"{path} is a pipe or a device. Save its content to a file first.")


@contextmanager
def _readable(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(
            f"Cannot read {error.filename or path}: {error.strerror or error}."
            " Check the path and its permissions."
        ) from None
