"""What an experiment hands back, and the intervals around its figures."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from stories.metrics.intervals import Figure, mean


class Table(NamedTuple):
    counts: Mapping[str, int]
    rows: Mapping[str, object]
    notes: Mapping[str, object]


def mean_figure(values: Sequence[float] | np.ndarray) -> Figure:
    return mean(values).figure()


def paired(
    by_row: Mapping[str, Mapping[str, np.ndarray]], first: str
) -> dict[str, dict[str, Figure]]:
    """One row's lead over each of the others, from each metric's values on the same items."""
    return {
        f"{first} minus {row}": {
            metric: mean_figure(by_row[first][metric] - values) for metric, values in own.items()
        }
        for row, own in by_row.items()
        if row != first
    }
