"""Blind readings of plans for titles, from `generate --input TITLES --json`.

    python -m experiments.titles fit TITLES PLANS.jsonl > sheet.md
    python -m experiments.titles plots A.jsonl B.jsonl > sheet.md

With a reader's answers as a further argument, each command counts those. `fit` hides every plan
among as many that were made for another title. `plots` takes several stories for each title.
"""

import json
import random
import sys
from pathlib import Path
from statistics import fmean
from typing import Any

FIT = """\
# Plans and titles

Each item has a title and the plan of a story. Is the plan on its title: would someone who asked for
a story of that title find that it is mainly about that? Ignore its grammar and its order. For each
item, write one line of JSON, such as {"item": 1, "answer": true}.
"""
PLOTS = """\
# Distinct plots

Each item has a title and several stories. Two stories have the same plot if the same things happen
with the same result, whatever their names and words. For each item, write one line of JSON with the
number of distinct plots, such as {"item": 1, "answer": 6}.
"""
Item = tuple[str, str]
"""What an item counts towards, and its text."""


def lines(path: str) -> list[Any]:
    return list(map(json.loads, Path(path).read_text("utf-8").splitlines()))


def fit(titles: str, path: str) -> list[Item]:
    asked = Path(titles).read_text("utf-8").splitlines()
    plans = [" ".join(answer["plans"][0]["outline"]) for answer in lines(path)]
    pairs = {"own title": plans, "another title": plans[1:] + plans[:1]}
    return [
        (name, f"{title}\n\n{plan}")
        for name, own in pairs.items()
        for title, plan in zip(asked, own, strict=True)
    ]


def plots(*paths: str) -> list[Item]:
    def shown(stories: list[dict[str, str]]) -> str:
        told = (f"### Story {n}\n\n{story['text']}" for n, story in enumerate(stories, start=1))
        return "\n\n".join([stories[0].get("title") or stories[0]["prompt"], *told])

    return [(path, shown(answer["stories"])) for path in paths for answer in lines(path)]


if __name__ == "__main__":
    reading, first, second, *filled = sys.argv[1:]
    instructions, make = {"fit": (FIT, fit), "plots": (PLOTS, plots)}[reading]
    random.Random(0).shuffle(items := make(first, second))
    if not filled:
        print(instructions, *(f"## Item {n}: {i[1]}\n" for n, i in enumerate(items, 1)), sep="\n")
    for given in map(lines, filled):
        for name in sorted({name for name, _ in items}):
            print(name, fmean(a["answer"] for a in given if items[a["item"] - 1][0] == name))
