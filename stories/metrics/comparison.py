"""Two systems' metrics on the same inputs, and whether they differ by more than chance."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import BaseModel
from scipy import stats

from basics.files import read_versioned
from basics.settings import validate
from stories.metrics.intervals import TAIL, Metric, jackknife_error
from stories.story import if_set

FORMAT = 1
FEWEST = 5
"""With fewer inputs than this, a metric gets no interval and shows no difference."""
LOWER_IS_BETTER = (
    "ppl",
    "repeat",
    "copied",
    "length_error",
    "labeller_unasked",
    "faithfulness_shuffled",
)
NEITHER_IS_BETTER = ("length", "labeller_order_diversity")
NOT_SHARES = ("critic", "ppl", "judge_score", *NEITHER_IS_BETTER)


class Difference(BaseModel):
    a: float
    b: float
    difference: float
    """B minus A."""
    low: float | None
    high: float | None
    """The 95% interval of the difference."""
    count: int
    a_wins: float | None = None
    b_wins: float | None = None
    """The share of those inputs on which each is better. The rest are ties."""

    @property
    def is_clear(self) -> bool:
        return self.low is not None and self.high is not None and not self.low <= 0 <= self.high


class Told(BaseModel):
    sentences: list[str]
    text: str | None = if_set()
    """If it has paragraphs."""
    critic: float | None = None


class Pair(BaseModel):
    input: str | None
    """The title or the prompt, if the stories were not written from their opening."""
    a: Told
    b: Told


class Comparison(BaseModel):
    format: int = FORMAT
    a: str
    b: str
    count: int
    metrics: dict[str, Difference]
    real_critic: float | None = None
    """The critic's mean score for real stories, as a scale."""
    left_out: int = 0
    unchecked: list[str] = []
    """How many training stories were left out, and the models that do not record theirs."""
    pairs: Sequence[Pair] = ()

    @classmethod
    def read(cls, path: Path) -> Self:
        return validate(cls, read_versioned(path, FORMAT), f"{path} is not a comparison: ")

    def verdict(self, key: str) -> str:
        difference = self.metrics[key]
        if not difference.is_clear:
            return "too few" if difference.low is None else "no difference"
        if key in NEITHER_IS_BETTER:
            return "B is higher" if difference.difference > 0 else "A is higher"
        return "B is better" if difference.difference * _sign(key) > 0 else "A is better"


def differences(a: Mapping[str, Metric], b: Mapping[str, Metric]) -> dict[str, Difference]:
    """Each metric that both systems have. Their stories must be in the same order."""
    found = {key: _difference(key, metric, b[key]) for key, metric in a.items() if key in b}
    return {key: difference for key, difference in found.items() if difference}


def _difference(key: str, a: Metric, b: Metric) -> Difference | None:
    """The jackknife leaves out one input from both sides at once, which pairs them."""
    first, second = a.figure(), b.figure()
    if not math.isfinite(gap := second.value - first.value):
        return None
    count = min(first.count, second.count)
    found = Difference(
        a=first.value, b=second.value, difference=gap, low=None, high=None, count=count
    )
    if count >= FEWEST:
        error = jackknife_error(b.without_each() - a.without_each())
        margin = float(stats.t.ppf(1 - TAIL, count - 1) * error)
        is_share = not key.startswith(NOT_SHARES)
        found.low, found.high = (
            _of_shares(gap, margin, count) if is_share else (gap - margin, gap + margin)
        )
    gains = _sign(key) * (b.of_each() - a.of_each())
    if len(gains := gains[np.isfinite(gains)]) and key not in NEITHER_IS_BETTER:
        found.a_wins, found.b_wins = float(np.mean(gains < -1e-9)), float(np.mean(gains > 1e-9))
    return found


def _of_shares(gap: float, margin: float, count: int) -> tuple[float, float]:
    """An interval within ±100 points. It is taken on a scale that has no ends, as Fisher's z is."""
    if margin < 1e-9 or abs(gap) >= 100:
        # All inputs agree, and this many in a row would with this share of others unseen.
        unseen = 1 - TAIL ** (1 / count)
        return gap - unseen * (100 + gap), gap + unseen * (100 - gap)
    centre, width = math.atanh(gap / 100), margin / 100 / (1 - (gap / 100) ** 2)
    return 100 * math.tanh(centre - width), 100 * math.tanh(centre + width)


def _sign(key: str) -> int:
    return -1 if key.startswith(LOWER_IS_BETTER) else 1
