"""A group's runs as one curve with a band, thinned to what a small chart can show."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rl.runs.report.records import Series

POINTS = 200


@dataclass(frozen=True)
class Curve:
    steps: np.ndarray
    mean: np.ndarray
    spread: np.ndarray
    """The sample standard deviation, and 0 where there is one run."""
    whole: np.ndarray
    """Where every run has a value. Elsewhere the mean may jump just because a run has ended."""


def combine(runs: Sequence[Series]) -> Curve:
    every = np.unique(np.concatenate([run.steps for run in runs]))
    # Stretches of steps are averaged, since every nth step alone would be as noisy as before.
    stretches = np.array_split(every, min(len(every), POINTS))
    starts = np.array([stretch[0] for stretch in stretches])
    steps = np.array([stretch.mean() for stretch in stretches])

    table = np.ma.masked_invalid([_along(run, starts, steps) for run in runs])
    spread = table.std(axis=0, ddof=1).filled(0)
    return Curve(steps, table.mean(axis=0).filled(np.nan), spread, table.count(axis=0) == len(runs))


def _along(run: Series, starts: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """A run's mean in each stretch: interpolated between its own steps, and NaN beyond them."""
    stretch = np.searchsorted(starts, run.steps, side="right") - 1
    counts = np.bincount(stretch, minlength=len(starts))
    sums = np.bincount(stretch, run.values, minlength=len(starts))
    has = counts > 0
    return np.interp(steps, steps[has], sums[has] / counts[has], left=np.nan, right=np.nan)
