"""Notice that a corpus comes split, from the names of its files and folders."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from basics.terminal import say
from stories.corpus import PARTS, REPORT, Part, part_named
from stories.readers.formats import is_bookkeeping, is_corpus_name

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_DEEPEST, _NAMES_SHOWN = 4, 8


def given_parts(paths: Sequence[Path]) -> dict[Part, list[Path]]:
    """The files and folders of each part, as with `dev.csv`, `roc_val.txt` or `test/`."""
    is_folder = len(paths) == 1 and paths[0].is_dir()
    found = list(_named(sorted(paths[0].iterdir()) if is_folder else paths, is_folder * _DEEPEST))
    # Among a story a file, `night_train.txt` and `the_test.txt` are only titles.
    suffixes = [path.suffix for part, path in found if part]
    unnamed = [p for part, p in found if not part and is_corpus_name(p) and p.suffix in suffixes]
    if len(unnamed) >= len(suffixes):
        found = [(part if _is_exact(path) else None, path) for part, path in found]
    named = {part for part, _ in found if part}
    # Other files of the same kind hold training stories too. In a folder, the rest are its notes.
    kinds = {path.suffix for part, path in found if part and path.is_file()}
    others = [path for part, path in found if not part]
    added = [p for p in others if not is_folder or (p.suffix in kinds and is_corpus_name(p))]
    is_exact = any(part and _is_exact(path) for part, path in found)
    if len(named) < 2 and not (is_exact and len(added) == 1 and "train" not in named):
        return {}
    if "train" not in named and not added:
        say("No file is named as train, so the stories of these files are split anew.")
        return {}
    unread = sorted(set(others) - set(added))
    say(
        f"{paths[0] if is_folder else 'The corpus'} is already split, and that split is kept "
        f"(`prepare --split` makes another).{_listed('Added to train', added)}"
        f"{_listed('Not read', unread)}"
    )
    parts: dict[Part, list[Path]] = {part: [] for part in PARTS}
    for part, path in found:
        # `prepare` writes an empty file for a part that it has nothing for.
        if path not in unread and not (path.is_file() and not path.stat().st_size):
            parts[part or "train"].append(path)
    return {part: files for part, files in parts.items() if files}


def _listed(heading: str, paths: Sequence[Path]) -> str:
    names = [path.name for path in paths[:_NAMES_SHOWN]] + ["..."] * (len(paths) > _NAMES_SHOWN)
    return f" {heading}: {', '.join(names)}." if paths else ""


def _named(paths: Sequence[Path], depth: int) -> Iterator[tuple[Part | None, Path]]:
    for path in paths:
        if path.name == REPORT or path.name.startswith(".") or is_bookkeeping(path):
            continue
        part = _part_of(path)
        if depth and path.is_dir() and not _is_exact(path):
            inner = list(_named(sorted(path.iterdir()), depth - 1))
            if not part or len({own for own, _ in inner if own}) > 1:
                yield from inner
                continue
        yield part, path


def _part_of(path: Path) -> Part | None:
    """The last such word counts: `cloze_test_val.csv` is the Story Cloze Test's validation set."""
    if _is_exact(path):
        return part_named(_stem(path))
    part = next(filter(None, map(part_named, reversed(_WORD.findall(path.name)))), None)
    return part if path.is_dir() or is_corpus_name(path) else None


def _is_exact(path: Path) -> bool:
    return bool(part_named(_stem(path))) and path.suffix not in (".py", ".sh", ".log", ".ipynb")


def _stem(path: Path) -> str:
    return path.name.lower().split(".")[0]
