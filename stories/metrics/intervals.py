"""Metrics with confidence intervals: how far each might move on another sample of stories."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

RESAMPLES = 1000
TAIL = 0.025

Values = NDArray[np.float64]


@dataclass(frozen=True)
class Figure:
    """A value and its 95% interval over stories."""

    value: float
    low: float
    high: float
    count: int = 0
    """How many stories had something to measure."""


UNDEFINED = Figure(math.nan, math.nan, math.nan)
"""There was nothing to measure. `measure` and `report` leave such a figure out."""


def defined(figures: Mapping[str, Figure]) -> dict[str, Figure]:
    return {key: figure for key, figure in figures.items() if math.isfinite(figure.value)}


class Metric(Protocol):
    """A metric of some stories, in a form that can be paired with that of others."""

    def figure(self) -> Figure: ...

    def without_each(self) -> Values:
        """The value with each story left out in turn."""

    def of_each(self) -> Values:
        """The value of each story alone, or NaN where that means nothing."""


class Summed:
    """A statistic of the column sums of `rows` [story, column]. A row of zeros does not count."""

    def __init__(self, rows: ArrayLike, statistic: Callable[[Values], float]) -> None:
        self.rows, self.statistic = np.asarray(rows, dtype=np.float64), statistic

    def figure(self) -> Figure:
        """With the bootstrap's percentile interval."""
        rows, stories = self.rows, len(self.rows)
        if not stories or not math.isfinite(value := self._apply(rows.sum(axis=0))):
            return UNDEFINED
        random = np.random.default_rng(0)
        draws = (random.integers(stories, size=stories) for _ in range(RESAMPLES))
        values = (self._apply(np.bincount(draw, minlength=stories) @ rows) for draw in draws)
        # A resample may miss every story that counts, such as the few that ask for a flashback.
        low, high = np.quantile(list(filter(math.isfinite, values)), [TAIL, 1 - TAIL])
        # At a statistic's peak, as with the entropy of equal shares, resamples all fall below it.
        count = int(rows.any(axis=1).sum())
        return Figure(value, min(float(low), value), max(float(high), value), count)

    def without_each(self) -> Values:
        return np.array(list(map(self._apply, self.rows.sum(axis=0) - self.rows)))

    def of_each(self) -> Values:
        return np.array([self._apply(row) if row.any() else math.nan for row in self.rows])

    def _apply(self, sums: Values) -> float:
        try:
            with np.errstate(all="ignore"):
                return float(self.statistic(sums))
        except ArithmeticError:
            return math.nan


def mean(values: Iterable[float | None]) -> Summed:
    rows = [(0, 0) if value is None else (value, 1) for value in values]
    return Summed(rows, lambda sums: sums[0] / sums[1])


def share(outcomes: Iterable[Sequence[bool]]) -> Summed:
    """The percentage of all outcomes that are true. Those of one story are resampled together."""
    rows = [(sum(story), len(story)) for story in outcomes]
    return Summed(rows, lambda sums: 100 * sums[0] / sums[1])


def ngrams(words: Sequence[str], n: int) -> list[tuple[str, ...]]:
    return list(zip(*(words[start:] for start in range(n)), strict=False))


class Distinct:
    """Distinct-n in per cent: the n-grams' types over their tokens, across all the sequences."""

    def __init__(self, sequences: Sequence[Sequence[str]], n: int) -> None:
        types = [set(ngrams(sequence, n)) for sequence in sequences]
        holders = Counter(gram for grams in types for gram in grams)
        self.types = len(holders)
        self.tokens = np.array([max(len(sequence) - n + 1, 0) for sequence in sequences])
        self.own = np.array([sum(holders[gram] == 1 for gram in grams) for grams in types])

    def figure(self) -> Figure:
        """With the jackknife's interval.

        A bootstrap draws stories twice, and their copies count as repetition. Leaving out one story
        at a time copies none, and errs towards a wide interval (Efron and Stein 1981).
        """
        if not self.types:
            return UNDEFINED
        value, count = float(100 * self.types / self.tokens.sum()), np.count_nonzero(self.tokens)
        error = jackknife_error(self.without_each()) if count > 1 else 0.0
        margin = NormalDist().inv_cdf(1 - TAIL) * error
        return Figure(value, max(value - margin, 0.0), min(value + margin, 100.0), int(count))

    def without_each(self) -> Values:
        with np.errstate(all="ignore"):
            return 100 * (self.types - self.own) / (self.tokens.sum() - self.tokens)

    def of_each(self) -> Values:
        return np.full(len(self.tokens), math.nan)


def jackknife_error(without_each: Values) -> float:
    return math.sqrt((len(without_each) - 1) * without_each.var())
