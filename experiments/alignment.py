"""Measure `align` on real stories, or fit the weights of its cost.

    python -m experiments.alignment WRITINGPROMPTS [test|valid|fit]

`labels/writingprompts.jsonl` has model-written outlines of 110 stories of WritingPrompts (Fan et
al. 2018), which were labelled without sight of `align`'s answers. It names each story by a hash,
and the start of each passage by the count of letters before it.
"""

import json
import random
import sys
from bisect import bisect
from itertools import accumulate, islice
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

from stories.alignment import load_aligner
from stories.alignment.plan import BETA, Weights, log_weights, passage_gains
from stories.readers import Found, read
from stories.story import Story, identity, letters

LABELS = Path(__file__).parent / "labels" / "writingprompts.jsonl"


def labelled(corpus: Path, split: str) -> list[tuple[Story, dict[str, Any]]]:
    stories = {identity(f.story.text): f.story for f in read([corpus]) if isinstance(f, Found)}
    found = []
    for row in map(json.loads, LABELS.read_text("utf-8").splitlines()):
        if row["split"] == split:
            story = stories[row["story"]]
            before = accumulate((len(letters(each)) for each in story.sentences[:-1]), initial=0)
            tells = [max(1, bisect(row["starts"], count)) for count in before]
            found.append(
                (story.model_copy(update={"outline": row["outline"], "tells": tells}), row)
            )
    return found


def with_event(story: Story, place: int, event: str) -> Story:
    outline = [*story.outline[:place], event, *story.outline[place + 1 :]]
    return story.model_copy(update={"outline": outline})


def with_one_moved(story: Story, chance: random.Random) -> Story:
    outline = list(story.outline)
    old, new = chance.sample(range(len(outline)), 2)
    outline.insert(new, outline.pop(old))
    tells = [outline.index(story.outline[number - 1]) + 1 for number in story.tells]
    return story.model_copy(update={"outline": outline, "tells": tells})


def measure(rows: list[tuple[Story, dict[str, Any]]]) -> None:
    """A twin takes its event's place in the outline, and an absent event a place at random."""
    align, chance, stories = load_aligner().align, random.Random(0), [story for story, _ in rows]
    for name, asked in {
        "as told": stories,
        "without paragraphs": [story.model_copy(update={"verbatim": None}) for story in stories],
        "with one event moved": [with_one_moved(story, chance) for story in stories],
    }.items():
        pairs = zip(asked, align(asked), strict=True)
        right = [
            a == b for story, own in pairs for a, b in zip(story.tells, own.tells, strict=True)
        ]
        print(f"Sentences given their event, {name}: {fmean(right):.1%} of {len(right)}")
    told, twins, absent = [], [], []
    for (story, row), own in zip(rows, align(stories), strict=True):
        count = len(own.delivered)
        false = [*enumerate(row["twins"]), *((chance.randrange(count), e) for e in row["absent"])]
        found = align([with_event(story, *each) for each in false])
        scores = (each.delivered[place] for each, (place, _) in zip(found, false, strict=True))
        told += own.delivered
        twins += zip(own.delivered, islice(scores, count), strict=True)
        absent += [(real, score) for score in scores for real in own.delivered]
    print(f"Told events that count as told: {fmean(each >= 0.5 for each in told):.1%}")
    for name, both in {"an absent one": absent, "its twin": twins}.items():
        wins, passes = fmean(a > b for a, b in both), fmean(b >= 0.5 for _, b in both)
        print(
            f"A told event outscores {name}: {wins:.1%} of {len(both)}; {passes:.1%} count as told"
        )


def fit(stories: list[Story]) -> Weights:
    """Make the labelled passages likely. No event is left out or moved, so those weights stay."""
    problems, free = load_aligner().problems(stories), torch.zeros(9, requires_grad=True)
    optimiser = torch.optim.LBFGS([free], max_iter=40, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimiser.zero_grad()
        total = 0.002 * free.square().sum()
        for story, problem in zip(stories, problems, strict=True):
            gains = passage_gains(problem, BETA, Weights(*free), 0 * problem.shared_words)
            order = tuple(range(len(gains)))
            real = sum(gains[n, bisect(story.tells, n), bisect(story.tells, n + 1)] for n in order)
            total = total + (log_weights(gains, [order], 0.0)[0] - real) / len(stories)
        total.backward()
        return total

    optimiser.step(loss)
    return Weights(*(round(weight, 2) for weight in free.tolist()))


if __name__ == "__main__":
    corpus, [task] = Path(sys.argv[1]), sys.argv[2:] or ["test"]
    if task == "fit":
        print(fit([story for story, _ in labelled(corpus, "valid")]))
    else:
        measure(labelled(corpus, task))
