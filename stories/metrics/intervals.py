"""Confidence intervals: how far a metric might move on another sample of as many stories."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike, NDArray

RESAMPLES = 1000
_TAIL = 0.025

Sums = NDArray[np.float64]


@dataclass(frozen=True)
class Figure:
    """A value and its 95% interval over stories."""

    value: float
    low: float
    high: float


UNDEFINED = Figure(math.nan, math.nan, math.nan)
"""There was nothing to measure. `measure` and `report` leave such a figure out."""


def defined(figures: Mapping[str, Figure]) -> dict[str, Figure]:
    return {key: figure for key, figure in figures.items() if math.isfinite(figure.value)}


def bootstrap(rows: ArrayLike, statistic: Callable[[Sums], float]) -> Figure:
    """A statistic of the column sums of `rows` [story, column], with its percentile interval."""
    counts = np.asarray(rows, dtype=np.float64)
    stories = len(counts)
    value = _apply(statistic, counts.sum(axis=0)) if stories else math.nan
    if not math.isfinite(value):
        return UNDEFINED
    random = np.random.default_rng(0)
    draws = (random.integers(stories, size=stories) for _ in range(RESAMPLES))
    values = (_apply(statistic, np.bincount(draw, minlength=stories) @ counts) for draw in draws)
    # A resample may miss every story that counts, such as the few that ask for a flashback.
    low, high = np.quantile(list(filter(math.isfinite, values)), [_TAIL, 1 - _TAIL])
    # At a statistic's peak, as with the entropy of equal shares, resamples all fall to one side.
    return Figure(value, min(float(low), value), max(float(high), value))


def _apply(statistic: Callable[[Sums], float], sums: Sums) -> float:
    try:
        with np.errstate(all="ignore"):
            return float(statistic(sums))
    except ArithmeticError:
        return math.nan


def ngrams(words: Sequence[str], n: int) -> list[tuple[str, ...]]:
    return list(zip(*(words[start:] for start in range(n)), strict=False))


def distinct_figure(sequences: Sequence[Sequence[str]], n: int) -> Figure:
    """Distinct-n in per cent, with the jackknife's interval.

    A bootstrap draws stories twice, and their copies count as repetition. Leaving out one story at
    a time copies none, and errs towards a wide interval (Efron and Stein 1981).
    """
    types = [set(ngrams(sequence, n)) for sequence in sequences]
    holders = Counter(gram for grams in types for gram in grams)
    if not holders:
        return UNDEFINED
    tokens = np.array([max(len(sequence) - n + 1, 0) for sequence in sequences])
    value = float(100 * len(holders) / tokens.sum())
    if np.count_nonzero(tokens) == 1:
        return Figure(value, value, value)
    own = np.array([sum(holders[gram] == 1 for gram in grams) for grams in types])
    without_each = 100 * (len(holders) - own) / (tokens.sum() - tokens)
    margin = NormalDist().inv_cdf(1 - _TAIL) * math.sqrt((len(types) - 1) * without_each.var())
    return Figure(value, max(value - margin, 0.0), min(value + margin, 100.0))
