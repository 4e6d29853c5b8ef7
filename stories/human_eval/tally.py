"""Turn judges' answers into win rates, ranks and agreement. Shares are in per cent.

Judges of one item read the same stories, so their answers are not independent. Wins and ranks are
therefore settled within an item first, and every item then counts once.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import combinations
from statistics import fmean
from typing import Any

from scipy.stats import binomtest, entropy, rankdata

from stories.human_eval.answers import JudgeAnswers
from stories.human_eval.criteria import Criterion
from stories.human_eval.key import KeyEntry, SheetKey
from stories.story import obeys

Results = dict[str, Any]
Verdicts = dict[tuple[int, str, str], int]
"""By item and two systems: 1 if the first is better, 0 for a tie, and -1 if it is worse."""


def tally_answers(key: SheetKey, judges: Sequence[JudgeAnswers]) -> Results:
    criteria: Results = {}
    agreement: list[Results] = []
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


def sign_test(wins: int, losses: int) -> float:
    """The exact two-sided p-value, if wins and losses were equally likely."""
    return float(binomtest(wins, wins + losses).pvalue) if wins or losses else 1.0


def cohens_kappa(answers: Sequence[tuple[Hashable, Hashable]]) -> float | None:
    """Agreement beyond chance. It is `None` if both judges always gave the same one answer."""
    total = len(answers)
    first, second = map(Counter, zip(*answers, strict=True))
    agreed = sum(one == other for one, other in answers)
    by_chance = sum(first[answer] * second[answer] for answer in first)
    return (total * agreed - by_chance) / (total**2 - by_chance) if by_chance < total**2 else None


def _marks(
    item: Mapping[str, KeyEntry], judge: JudgeAnswers, criterion: Criterion
) -> dict[str, float]:
    cells = {system: (entry.code, criterion.name) for system, entry in item.items()}
    return {system: judge.marks[cell] for system, cell in cells.items() if cell in judge.marks}


def _verdicts(key: SheetKey, judge: JudgeAnswers, criterion: Criterion) -> Verdicts:
    verdicts = {}
    for number, item in enumerate(key.items):
        marks = _marks(item, judge, criterion)
        for first, second in combinations(key.systems, 2):
            if first in marks and second in marks:
                higher = (marks[first] > marks[second]) - (marks[first] < marks[second])
                verdicts[number, first, second] = higher if criterion.rated else -higher
    return verdicts


def _contest(key: SheetKey, verdicts: Sequence[Verdicts], first: str, second: str) -> Results:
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


def _standing(
    key: SheetKey, judges: Sequence[JudgeAnswers], criterion: Criterion, system: str
) -> Results:
    """The mean rank or rating, over the items in which a judge marked every story."""
    means, written = [], []
    for item in key.items:
        whole = [m for judge in judges if len(m := _marks(item, judge, criterion)) == len(item)]
        if whole:
            at = list(item).index(system)
            written.append(fmean(marks[system] for marks in whole))
            # Equals share the mean of their places, so 1, 1, 2 and 1, 1, 3 say the same.
            means.append(fmean(rankdata([list(m.values()) for m in whole], axis=1)[:, at]))
    mean = _mean(written if criterion.rated else means)
    return {"mean": mean, "mean_as_written": _mean(written), "items": len(written)}


def _order(key: SheetKey, judges: Sequence[JudgeAnswers], system: str) -> Results:
    entries = [item[system] for item in key.items]
    found = [
        (entry.asked[pair] if entry.asked else None, judge.labels[entry.code, pair])
        for judge in judges
        for entry in entries
        for pair in range(entry.pairs)
        if (entry.code, pair) in judge.labels
    ]
    counts = list(Counter(label for _, label in found).values())
    flashbacks = [label for asked, label in found if asked == "after"]
    return {
        "accuracy": _mean(100 * obeys(asked, label) for asked, label in found if asked),
        "after_accuracy": _mean(100 * (label == "after") for label in flashbacks),
        "diversity": round(float(entropy(counts, base=2)), 3) if found else None,
        "labels": len(found),
    }


def _agreement(
    question: str, judges: Sequence[JudgeAnswers], answers: Sequence[Mapping[Any, Any]]
) -> Iterator[Results]:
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
