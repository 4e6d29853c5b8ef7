"""The sign test, Cohen's kappa, ranks with ties, and entropy."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence


def sign_test(wins: int, losses: int) -> float:
    """The exact two-sided p-value, were wins and losses equally likely."""
    total = wins + losses
    tail = sum(math.comb(total, count) for count in range(min(wins, losses) + 1))
    return min(1.0, 2 * tail / 2**total)


def cohens_kappa(answers: Sequence[tuple[Hashable, Hashable]]) -> float | None:
    """Agreement beyond chance; `None` if two judges only ever gave one and the same answer."""
    total = len(answers)
    first, second = Counter(one for one, _ in answers), Counter(other for _, other in answers)
    agreed = sum(one == other for one, other in answers)
    by_chance = sum(first[answer] * second[answer] for answer in first)
    return (total * agreed - by_chance) / (total**2 - by_chance) if by_chance < total**2 else None


def midranks(ranks: Sequence[float]) -> list[float]:
    """Equals share the mean of their places, so 1, 1, 2 and 1, 1, 3 say the same."""
    return [sum(other < rank for other in ranks) + (ranks.count(rank) + 1) / 2 for rank in ranks]


def entropy(labels: Iterable[Hashable]) -> float:
    """In bits."""
    counts = Counter(labels)
    total = counts.total()
    return sum(count / total * math.log2(total / count) for count in counts.values())
