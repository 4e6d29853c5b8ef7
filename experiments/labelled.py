"""Stories that our own models wrote in one pass, as a model labelled them.

    python -m experiments.labelled STORIES.jsonl > sheet.md
    python -m experiments.labelled STORIES.jsonl ANSWERS.txt > experiments/labels/samples-4.jsonl

STORIES has an `outline` and a `text` on each line. The stories of `samples-*.jsonl` are for
training outlines, and those of `checks-*.jsonl` for validation outlines.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from stories.sentences import split
from stories.story import Story

LABELS = Path(__file__).parent / "labels"
INSTRUCTIONS = """\
# Labelling stories

A small model wrote each story from its outline. Read each closely, as a careful reader would, and
judge it yourself (no scripts or heuristics). For each story write one line:

    17 | told 1 2 4 | bad 3 7 | weak 5 | sense 5

- `told`: the events (E1, E2, ...) that the story tells: the same people do the same thing with the
  same result, in any words. A mention of the event's nouns is not enough, nor is a passage that
  swaps who does what, only plans or wishes it, or says it and then contradicts it. Minor details
  may be missing.
- `bad`: the sentences at which a reader stumbles: nonsense, a contradiction of the story or the
  outline, a confusion of who is who, something impossible or out of nowhere, or a plain repeat.
- `weak`: sentences that are possible but odd, clumsy or pointless filler.
- All other sentences count as sound. Leave a list empty if it has no numbers.
- `sense`: the whole story, from 1 (nonsense) through 5 (followable, with several slips) to 10
  (everything follows).
"""

Row = dict[str, Any]
Labelled = tuple[Story, Row]


def rows_of(path: Path) -> list[Row]:
    return list(map(json.loads, path.read_text("utf-8").splitlines()))


def labelled(part: str) -> dict[str, list[Labelled]]:
    """By file, each story with its labels."""
    return {
        path.stem: [
            (Story(outline=row["outline"], sentences=split(row["text"]), text=row["text"]), row)
            for row in rows_of(path)
        ]
        for path in sorted(LABELS.glob(f"{part}-*.jsonl"))
    }


def sheet(rows: list[Row]) -> Iterator[str]:
    yield INSTRUCTIONS
    for number, row in enumerate(rows):
        events = "\n".join(f"E{n}. {event}" for n, event in enumerate(row["outline"], start=1))
        text = " ".join(f"[{n}] {each}" for n, each in enumerate(split(row["text"]), start=1))
        yield f"## Story {number}\nOutline:\n{events}\nText:\n{text}\n"


def answered(rows: list[Row], answers: Path) -> Iterator[str]:
    for number, *fields in (line.split("|") for line in answers.read_text("utf-8").splitlines()):
        given = {name: list(map(int, values)) for name, *values in map(str.split, fields)}
        row = rows[int(number)] | given | {"sense": given["sense"][0]}
        yield json.dumps(row, ensure_ascii=False)


if __name__ == "__main__":
    stories, *filled = map(Path, sys.argv[1:])
    print(*(answered(rows_of(stories), *filled) if filled else sheet(rows_of(stories))), sep="\n")
