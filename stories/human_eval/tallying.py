"""From judges' answers to figures. Shares are in per cent.

Judges of one item read the same stories, so their answers are not independent. Wins and ranks are
therefore settled within an item first, and every item then counts once.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations
from statistics import fmean
from typing import Any

from stories.human_eval.answers import Judge
from stories.human_eval.criteria import Criterion
from stories.human_eval.key import Key, Slot
from stories.human_eval.statistics import cohens_kappa, entropy, midranks, sign_test
from stories.story import obeys

Figures = dict[str, Any]
Verdicts = dict[tuple[int, str, str], int]
"""By item and two systems: 1 if the first is better, 0 for a tie, and -1 if it is worse."""


def count(key: Key, judges: Sequence[Judge]) -> Figures:
    criteria: Figures = {}
    agreement: list[Figures] = []
    for criterion in key.criteria:
        verdicts = [_verdicts(key, judge, criterion) for judge in judges]
        criteria[criterion.name] = {
            "scale": "rating" if criterion.rated else "rank",
            "systems": {name: _standing(key, judges, criterion, name) for name in key.systems},
            "pairs": [_contest(key, verdicts, *pair) for pair in combinations(key.systems, 2)],
        }
        agreement += _agreement(criterion.name, judges, verdicts)
    labelled = any(judge.labels for judge in judges)
    return {
        "items": len(key.items),
        "judges": [judge.name for judge in judges],
        "criteria": criteria,
        "order": {name: _order(key, judges, name) for name in key.systems} if labelled else {},
        "agreement": [*agreement, *_agreement("order", judges, [j.labels for j in judges])],
    }


def _marks(item: Mapping[str, Slot], judge: Judge, criterion: Criterion) -> dict[str, float]:
    cells = {system: (slot.code, criterion.name) for system, slot in item.items()}
    return {system: judge.marks[cell] for system, cell in cells.items() if cell in judge.marks}


def _verdicts(key: Key, judge: Judge, criterion: Criterion) -> Verdicts:
    verdicts = {}
    for number, item in enumerate(key.items):
        marks = _marks(item, judge, criterion)
        for first, second in combinations(key.systems, 2):
            if first in marks and second in marks:
                higher = (marks[first] > marks[second]) - (marks[first] < marks[second])
                verdicts[number, first, second] = higher if criterion.rated else -higher
    return verdicts


def _contest(key: Key, verdicts: Sequence[Verdicts], first: str, second: str) -> Figures:
    places = [(number, first, second) for number in range(len(key.items))]
    items = [found for at in places if (found := [own[at] for own in verdicts if at in own])]
    won, lost = sum(sum(item) > 0 for item in items), sum(sum(item) < 0 for item in items)
    shares = {
        name: _mean(100 * item.count(verdict) / len(item) for item in items)
        for name, verdict in (("win", 1), ("tie", 0), ("loss", -1))
    }
    return {
        "system": first,
        "against": second,
        **shares,
        "items_won": won,
        "items_tied": len(items) - won - lost,
        "items_lost": lost,
        "p": sign_test(won, lost) if items else None,
    }


def _standing(key: Key, judges: Sequence[Judge], criterion: Criterion, system: str) -> Figures:
    """The mean rank or rating, over the items in which a judge marked every story."""
    means, written = [], []
    for item in key.items:
        whole = [m for judge in judges if len(m := _marks(item, judge, criterion)) == len(item)]
        if whole:
            at = list(item).index(system)
            written.append(fmean(marks[system] for marks in whole))
            means.append(fmean(midranks(list(marks.values()))[at] for marks in whole))
    mean = _mean(written if criterion.rated else means)
    return {"mean": mean, "mean_as_written": _mean(written), "items": len(written)}


def _order(key: Key, judges: Sequence[Judge], system: str) -> Figures:
    slots = [item[system] for item in key.items]
    found = [
        (slot.asked[pair] if slot.asked else None, judge.labels[slot.code, pair])
        for judge in judges
        for slot in slots
        for pair in range(slot.pairs)
        if (slot.code, pair) in judge.labels
    ]
    return {
        "accuracy": _mean(100 * obeys(asked, label) for asked, label in found if asked),
        "after_accuracy": _mean(
            100 * (label == asked) for asked, label in found if asked == "after"
        ),
        "diversity": round(entropy(label for _, label in found), 3) if found else None,
        "labels": len(found),
    }


def _agreement(
    question: str, judges: Sequence[Judge], answers: Sequence[Mapping[Any, Any]]
) -> Iterator[Figures]:
    for (first, one), (second, other) in combinations(zip(judges, answers, strict=True), 2):
        if shared := [(one[at], other[at]) for at in one if at in other]:
            kappa = cohens_kappa(shared)
            yield {
                "on": question,
                "judges": [first.name, second.name],
                "kappa": None if kappa is None else round(kappa, 3),
                "answers": len(shared),
            }


def _mean(values: Iterable[float]) -> float | None:
    numbers = list(values)
    return round(fmean(numbers), 3) if numbers else None
