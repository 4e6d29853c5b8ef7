"""Tell a table's columns apart by what they hold, when their names do not."""

import re
from collections.abc import Callable, Sequence
from statistics import mean
from typing import TypeVar

from stories.readers.columns import Layout, ambiguous
from stories.readers.limits import STORY_CHARACTERS
from stories.readers.records import NotACorpus
from stories.sentences import is_prose, split

T = TypeVar("T")

_STORY_TO_PROMPT = 3
_IDENTIFIER = re.compile(r"\S*\d\S*")


def guess_layout(
    rows: Sequence[Sequence[str]], names: Sequence[str], known: Layout, file: str
) -> Layout:
    """Complete `known` from sample rows, or refuse if two readings are as good as each other."""
    # A column named `section` or `paragraph` may hold the text itself, and not its number.
    numbers = [known.get("section"), known.get("position")]
    taken = {at for positions in known.values() if positions not in numbers for at in positions}
    columns = {
        at: cells
        for at in range(len(names))
        if at not in taken
        if (cells := [row[at][: STORY_CHARACTERS.most] for row in rows if any(row[at : at + 1])])
    }
    prose = [at for at, cells in columns.items() if mostly(cells, is_prose)]
    if not prose:
        raise NotACorpus(
            f"{file} has no column that reads as stories. Name one, as in --columns story=1"
        )
    layout = _text_columns({at: columns[at] for at in prose}, names, file) | known
    if any(names):
        return layout

    others = [at for at in columns if at not in prose]
    ids = [at for at in others if mostly(columns[at], _IDENTIFIER.fullmatch)]
    titles = [at for at in others if at not in ids]
    if len(titles) > 1 and "title" not in known:
        raise ambiguous(file, names, {"title": titles[:1]} | layout)
    # A number after the story is more likely a rating than an id.
    ids = [at for at in ids if at < prose[0]]
    return {name: at[-1:] for name, at in (("id", ids), ("title", titles)) if at} | layout


def _text_columns(prose: dict[int, list[str]], names: Sequence[str], file: str) -> Layout:
    positions = list(prose)
    if len(positions) == 1:
        return {"story": positions}
    adjacent = positions[-1] - positions[0] == len(positions) - 1
    if adjacent and all(mostly(cells, _is_one_sentence) for cells in prose.values()):
        if len(positions) == 2:
            raise ambiguous(file, names, {"sentences": positions})
        return {"sentences": positions}
    length = {at: mean(map(len, cells)) for at, cells in prose.items()}
    story = max(positions, key=length.__getitem__)
    prompt = positions[0]
    # Under a name of its own, the shorter text could as well be a summary or a comment.
    if len(positions) == 2 and not any(names) and length[story] > _STORY_TO_PROMPT * length[prompt]:
        return {"prompt": [prompt], "story": [story]}
    raise ambiguous(file, names, {"story": [story]})


def _is_one_sentence(cell: str) -> bool:
    return len(split(cell)) == 1


def mostly(cells: Sequence[T], holds: Callable[[T], object]) -> bool:
    return 2 * sum(bool(holds(cell)) for cell in cells) > len(cells)
