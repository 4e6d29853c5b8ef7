"""Choose the reader for each file, and find the files in a folder."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from basics.errors import UserError
from stories.corpus import PARTS, REPORT, part_file
from stories.readers import (
    binary_tables,
    books,
    delimited,
    json_files,
    markdown,
    plain,
    releases,
    tables,
)
from stories.readers.chats import read_chats
from stories.readers.columns import ReadOptions
from stories.readers.records import NOT_A_CORPUS, NotACorpus, Records, Skipped
from stories.readers.rows import join_rows
from stories.readers.text_files import TextFile, suffix

_CORPUS_SUFFIXES = frozenset(
    {".csv", ".tsv", ".xlsx", ".parquet", ".json", ".jsonl", ".ndjson", ".txt", ".text", ".md"}
    | {".wp_source", ".wp_target", ".train", ".dev", ".valid", ".test", ""}
    | {".arrow", ".feather", ".markdown"}
)
# Hidden files, what Office and macOS leave behind, and the documents that come with a corpus.
_OTHER_NAMES = re.compile(
    r"\.|~\$|__macosx|(?:readme|licen[cs]e|copying|changelog|makefile|citation)(?:\.|$)",
    re.IGNORECASE,
)
_BOOKKEEPING = re.compile(r"dataset_(?:infos?|dict)\.json|state\.json|cache-\w+\.arrow")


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


def is_corpus_name(path: Path) -> bool:
    return not _OTHER_NAMES.match(path.name) and suffix(path) in _CORPUS_SUFFIXES


def is_bookkeeping(path: Path) -> bool:
    """Whether it is one of the files that `datasets` keeps beside a dataset's own."""
    return bool(_BOOKKEEPING.fullmatch(path.name)) and (
        path.name.startswith("dataset_") or path.with_name("dataset_info.json").exists()
    )


def _read_path(path: Path, options: ReadOptions, pairs_read: set[Path]) -> Records:
    with _readable(path):
        yield from (_read_folder if path.is_dir() else _read_file)(path, options, pairs_read)


def _read_file(path: Path, options: ReadOptions, pairs_read: set[Path]) -> Records:
    if not options.verbatim and (pair := releases.writing_prompts_pair(path)):
        return releases.read_writing_prompts(*pair, pairs_read)
    if binary_tables.is_workbook(path):
        rows = tables.read_workbook(binary_tables.open_workbook(path), str(path), options)
    elif binary_tables.is_arrow(path):
        rows = tables.read_table(binary_tables.open_arrow(path), options)
    elif json_files.is_json(file := TextFile(path)):
        rows = json_files.read_json(file, options)
    elif delimited.is_table(file, options):
        delimiter = delimited.find_delimiter(file, options)
        rows = tables.read_table(delimited.open_table(file, delimiter), options)
    else:
        return _read_text(file, options)
    return read_chats(join_rows(rows, options), options)


def _read_text(file: TextFile, options: ReadOptions) -> Records:
    if options.verbatim:
        return plain.read_every_line(file)
    if releases.is_plan_and_write(file):
        return releases.read_plan_and_write(file)
    if markdown.is_markdown(file):
        return markdown.read_markdown(file, options)
    if books.is_book(file, options):
        return books.read_book(file, options)
    return plain.read_lines(file.lines(), file.head, file.name, options)


def _read_folder(folder: Path, options: ReadOptions, pairs_read: set[Path]) -> Records:
    corpora = 0
    for path in _walk(folder):
        try:
            if not is_corpus_name(path):
                raise NotACorpus("Its name is not that of a file of stories.")
            if not path.is_file():
                raise NotACorpus("It is not a regular file.")
            yield from _read_file(path, replace(options, in_folder=True), pairs_read)
            corpora += 1
        except NotACorpus as error:
            yield Skipped(NOT_A_CORPUS, str(error), str(path), 1)
    if not corpora:
        raise UserError(
            f"{folder} holds no stories. Give a folder of text, Markdown, table or JSON files."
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
        elif not is_bookkeeping(path):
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
