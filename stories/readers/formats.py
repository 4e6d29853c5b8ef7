"""Choose the reader for each file, and find the files in a folder."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from basics.errors import UserError
from stories.corpus import PARTS, REPORT, part_file
from stories.readers import binary_tables, delimited, json_files, plain, releases, tables
from stories.readers.columns import ReadOptions
from stories.readers.records import NOT_A_CORPUS, NotACorpus, Records, Skipped
from stories.readers.text_files import TextFile, suffix

_CORPUS_SUFFIXES = frozenset(
    {".csv", ".tsv", ".xlsx", ".parquet", ".json", ".jsonl", ".ndjson", ".txt", ".text", ".md"}
    | {".wp_source", ".wp_target", ".train", ".dev", ".valid", ".test", ""}
)
# Hidden files, what Office and macOS leave behind, and the documents that come with a corpus.
_OTHER_NAMES = re.compile(
    r"\.|~\$|__macosx|(?:readme|licen[cs]e|copying|changelog|makefile|citation)(?:\.|$)",
    re.IGNORECASE,
)


def read_records(paths: Sequence[Path], options: ReadOptions) -> Records:
    """Check at once that the paths exist, and then stream their records in order."""
    for path in paths:
        with _readable(path):
            if not path.exists():
                raise UserError(f"{path} does not exist. Check the path.")
            if not (path.is_file() or path.is_dir()):
                raise UserError(f"{path} is a pipe or a device. Save its content to a file first.")
    pairs_read: set[Path] = set()
    return (record for path in paths for record in _read_path(path, options, pairs_read))


def _read_path(path: Path, options: ReadOptions, pairs_read: set[Path]) -> Records:
    with _readable(path):
        yield from (_read_folder if path.is_dir() else _read_file)(path, options, pairs_read)


def _read_file(path: Path, options: ReadOptions, pairs_read: set[Path]) -> Records:
    if not options.verbatim and (pair := releases.writing_prompts_pair(path)):
        return releases.read_writing_prompts(*pair, pairs_read)
    if binary_tables.is_workbook(path):
        return tables.read_workbook(binary_tables.open_workbook(path), str(path), options)
    if binary_tables.is_parquet(path):
        return tables.read_table(binary_tables.open_parquet(path), options)
    file = TextFile(path)
    if json_files.is_json(file):
        return json_files.read_json(file, options)
    if delimited.is_table(file, options):
        delimiter = delimited.find_delimiter(file, options)
        return tables.read_table(delimited.open_table(file, delimiter), options)
    if options.verbatim:
        return plain.read_every_line(file)
    if releases.is_plan_and_write(file):
        return releases.read_plan_and_write(file)
    return plain.read_passages(file, options)


def _read_folder(folder: Path, options: ReadOptions, pairs_read: set[Path]) -> Records:
    corpora = 0
    for path in _walk(folder):
        try:
            if _OTHER_NAMES.match(path.name) or suffix(path) not in _CORPUS_SUFFIXES:
                raise NotACorpus("Its name is not that of a file of stories.")
            if not path.is_file():
                raise NotACorpus("It is not a regular file.")
            yield from _read_file(path, replace(options, in_folder=True), pairs_read)
            corpora += 1
        except NotACorpus as error:
            yield Skipped(NOT_A_CORPUS, str(error), str(path), 1)
    if not corpora:
        raise UserError(
            f"{folder} holds no stories. Give a folder of text, CSV, xlsx, Parquet or JSON files."
        )


def _walk(folder: Path, parents: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Everything under a folder, with `2.txt` before `10.txt`. A prepared one gives its parts."""
    parts = [part_file(folder, part) for part in PARTS]
    if all(path.is_file() for path in (*parts, folder / REPORT)):
        yield from (part for part in parts if part.stat().st_size)
        return
    parents |= {folder.resolve()}
    for path in sorted(folder.iterdir(), key=_natural_order):
        if path.is_dir() and path.resolve() not in parents and not _OTHER_NAMES.match(path.name):
            yield from _walk(path, parents)
        else:
            yield path


def _natural_order(path: Path) -> tuple[str, str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.name.casefold()), path.name


@contextmanager
def _readable(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(
            f"Cannot read {error.filename or path}: {error.strerror or error}."
            " Check the path and its permissions."
        ) from None
