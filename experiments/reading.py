"""A blind reading of two writers' stories for the same outlines, from `generate --json`.

    python -m experiments.reading A.jsonl B.jsonl > sheet.md
    python -m experiments.reading A.jsonl B.jsonl ANSWERS.jsonl

The first command prints the sheet for a reader, and the second counts that reader's answers.
"""

import json
import random
import sys
from pathlib import Path
from statistics import fmean
from typing import Any

from stories.outline import flashbacks_of
from stories.readers import read_texts

INSTRUCTIONS = """\
# Reading stories

Each item has an outline, and two stories that were asked to follow it in about 200 words. Read both
closely. For each item, write one line of JSON:

    {"item": 1, "X": {"told": [1, 2, 4], "past": [], "sense": 3}, "Y": {...}, "better": "X"}

- `told` lists the events that the story tells: the same people do the same thing with the same
  result, in any words. A mention of the event's nouns is not enough.
- `past` lists the outline's flashbacks that the story tells as having happened at an earlier time.
- `sense` goes from 1 (nonsense) to 5 (everything follows).
- `better` is the story that the outline's author would rather have been given. There are no ties.
"""


def sides(item: int) -> str:
    """The letters under which the first and the second writer stand."""
    return random.Random(item).choice(["XY", "YX"])


def sheet(pairs: list[tuple[Any, Any]]) -> str:
    parts = [INSTRUCTIONS]
    for item, pair in enumerate(pairs, start=1):
        events = "\n".join(f"{n}. {event}" for n, event in enumerate(pair[0].outline, start=1))
        parts.append(f"## Item {item}: {pair[0].title}\n\n{events}")
        for letter, story in sorted(zip(sides(item), pair, strict=True), key=lambda own: own[0]):
            parts.append(f"### Story {letter}\n\n{story.as_story().text}")
    return "\n\n".join(parts)


def tally(pairs: list[tuple[Any, Any]], answers: list[dict[str, Any]], side: int) -> dict[str, Any]:
    told, past, sense, wins = [], [], [], []
    for answer in answers:
        letter, outline = sides(answer["item"])[side], pairs[answer["item"] - 1][0].outline
        told += [number + 1 in answer[letter]["told"] for number in range(len(outline))]
        past += [number in answer[letter]["past"] for number in flashbacks_of(outline)]
        sense.append(answer[letter]["sense"])
        wins.append(answer["better"] == letter)
    counts = {"told": told, "past": past, "preferred": wins}
    return {k: f"{sum(v)}/{len(v)}" for k, v in counts.items()} | {"sense": round(fmean(sense), 2)}


if __name__ == "__main__":
    first, second, *filled = map(Path, sys.argv[1:])
    both = list(zip(read_texts(first), read_texts(second), strict=True))
    if not filled:
        print(sheet(both))
    for path in filled:
        given = list(map(json.loads, path.read_text("utf-8").splitlines()))
        print(first, tally(both, given, 0), second, tally(both, given, 1), sep="\n")
