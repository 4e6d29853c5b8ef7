"""Groups of runs that repeat one experiment, how the groups differ, and their best metrics."""

import json
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from os.path import commonprefix
from statistics import fmean, stdev

from rl.runs.report.records import DATA_HASH, Record
from rl.runs.resume import EXECUTION

# The seed, where a run ran and how often it saved: none of them makes another experiment.
INCIDENTAL = EXECUTION | {"seed", "validate_every"}
COLOURS = "#2f7ed0", "#d9622b", "#1d9a78", "#a765c9", "#b8900f", "#d6558c", "#3aa6bd", "#858585"
"""Each stands out on both the light page and the dark one."""


@dataclass(frozen=True)
class Experiment:
    number: int
    runs: list[Record]
    differences: dict[str, str]
    """Its values of the settings in which the groups differ."""

    @property
    def name(self) -> str:
        names = [run.name for run in self.runs]
        if len(names) == 1:
            return names[0]
        stem = commonprefix(names)  # noqa: RUF071  Letters are meant, not folders.
        return f"{stem}*" if len(stem) > 1 else f"{names[0]}, …"

    @property
    def colour(self) -> str:
        return COLOURS[(self.number - 1) % len(COLOURS)]

    def best(self, key: str) -> str:
        """A metric of the best models, as mean ± sample standard deviation."""
        found = [run.best[key] for run in self.runs if key in run.best]
        values = list(filter(math.isfinite, found))
        if not values:
            return "not finite" if found else ""
        mean = fmean(values)
        figures = [mean, stdev(values)] if len(values) > 1 else [mean]
        text = " ± ".join(f"{x:,.0f}" if key == "step" else _figure(x, like=mean) for x in figures)
        missing = len(values) < len(self.runs)
        return f"{text} ({len(values)} of {len(self.runs)} runs)" if missing else text


def group_runs(records: Sequence[Record]) -> list[Experiment]:
    alike: dict[frozenset[tuple[str, str]], list[Record]] = defaultdict(list)
    for record in records:
        alike[frozenset(_settings(record).items())].append(record)
    experiments = [_settings(runs[0]) for runs in alike.values()]
    return [
        Experiment(index + 1, runs, _differences(experiments[index], experiments))
        for index, runs in enumerate(alike.values())
    ]


def best_keys(groups: Sequence[Experiment]) -> list[str]:
    """The table's columns: validation first, the best model's step last."""
    keys = dict.fromkeys(key for group in groups for run in group.runs for key in run.best)
    return sorted(keys, key=lambda key: (key == "step", not key.startswith("valid/")))


def show_setting(value: object) -> str:
    """As it would be given on the command line."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)  # 2 and 2.0 are one setting.
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def _settings(record: Record) -> dict[str, str]:
    return {k: show_setting(value) for k, value in record.settings.items() if k not in INCIDENTAL}


def _differences(own: dict[str, str], experiments: Sequence[dict[str, str]]) -> dict[str, str]:
    """Settings are compared within a kind, since most of them mean nothing to another."""
    peers = [other for other in experiments if other["kind"] == own["kind"]]
    keys = ["kind"] if len(peers) < len(experiments) else []
    keys += [key for key in own if any(peer.get(key) != own[key] for peer in peers)]
    if all(peer[DATA_HASH] == own[DATA_HASH] for peer in peers if peer["data"] == own["data"]):
        keys = [key for key in keys if key != DATA_HASH]  # The paths say it better.
    return {key: own[key] for key in keys}


def _figure(value: float, like: float) -> str:
    """With the decimals that suit `like`, so that a mean and its spread line up."""
    size = abs(like)
    if size >= 1e7 or 0 < size < 1e-3:
        return f"{value:.2e}"
    return f"{value:,.{1 if size >= 100 else 2 if size >= 10 else 3}f}"
