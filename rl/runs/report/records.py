"""What a report needs of a run folder, which may be older than this release or still growing."""

import json
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from basics.errors import UserError
from basics.files import read_versioned
from planners.models import manifest
from rl.config import Config, flatten
from rl.recipes import read_recipe
from rl.runs.folder import Run
from rl.runs.report.samples import Rollout, RolloutGroup, Sample
from rl.trainer.logger import ROLLOUTS

THROUGHPUT = "throughput"
DATA_HASH = "data hash"
GROUPS_SHOWN = 6
LARGEST = 1e100
"""Beyond this a value counts as infinite, since its square would be."""


@dataclass(frozen=True)
class Series:
    steps: np.ndarray
    values: np.ndarray


@dataclass
class Record:
    """One run, or a model folder that has been moved out of its run."""

    name: str
    settings: dict[str, Any]
    """With dotted keys, and with `kind` and the data's hash beside those of `config.yaml`."""
    best: dict[str, float]
    """The best model's metrics."""
    step: int = 0
    series: dict[str, Series] = field(default_factory=dict)
    samples: list[Sample] = field(default_factory=list)
    """Those of the last validation."""
    groups: list[RolloutGroup] = field(default_factory=list)
    """A few groups of rollouts, from the first rewarded step to the last."""
    notes: list[str] = field(default_factory=list)


def read_runs(paths: Sequence[Path]) -> list[Record]:
    folders = list(dict.fromkeys(map(_find, paths)))
    return [
        _read_run(Run(folder), name) if Run(folder).has_begun else _read_model(folder, name)
        for folder, name in zip(folders, _names(folders), strict=True)
    ]


def _find(given: Path) -> Path:
    folder = given.expanduser().resolve()
    if Run(folder).has_begun:
        return folder
    if Run(folder.parent).has_begun and folder == Run(folder.parent).model:
        return folder.parent
    if (folder / manifest.FILE).is_file():
        return folder
    if not folder.exists():
        raise UserError(f"{given} does not exist. Give the folder that training wrote, its --out.")
    if any(Run(child).has_begun for child in folder.glob("*")):
        raise UserError(f"{given} is not a run, but holds some. Name them, as in {given}/*.")
    raise UserError(
        f"{given} is not a run, which is a folder with config.yaml and run.json. "
        "Give the folder that training wrote, its --out."
    )


def _names(folders: Sequence[Path]) -> list[str]:
    """The shortest ends of the paths that tell them apart."""
    depth = 1
    while len({folder.parts[-depth:] for folder in folders}) < len(folders):
        depth += 1
    return [str(Path(*folder.parts[-depth:])) for folder in folders]


def _read_run(run: Run, name: str) -> Record:
    facts = run.facts()
    settings = _settings(read_recipe(run.folder / "config.yaml"), facts["kind"], facts.get("data"))
    record = Record(name, settings, _numbers(_manifest(run.model).get("metrics", {})))
    _read_metrics(run.metrics, record)
    _read_samples(run.samples, record)
    _read_groups(run.folder / ROLLOUTS, record)
    planned = settings["steps"]
    if not record.step and settings["kind"] == "graphplan" and settings["writer.steps"] == 0:
        record.notes.append("It builds a planner and trains no writer, so it has no curves.")
    elif not record.step:
        record.notes.append("It has made no step yet.")
    elif isinstance(planned, int) and record.step < planned:
        record.notes.append(f"It is unfinished, at step {record.step:,} of {planned:,}.")
    return record


def _read_model(folder: Path, name: str) -> Record:
    fields = _manifest(folder)
    settings = _settings(fields.get("config", {}), fields.get("kind"), None)
    note = "It is a model without its run, so it has no curves or samples."
    return Record(name, settings, _numbers(fields.get("metrics", {})), notes=[note])


def _settings(config: dict[str, Any], kind: object, data_hash: object) -> dict[str, Any]:
    """Keys that an older run lacks take their defaults, so that they do not set it apart."""
    defaults = dict(flatten(Config().as_dict()))
    return {"kind": kind} | defaults | dict(flatten(config)) | {DATA_HASH: data_hash}


def _manifest(folder: Path) -> dict[str, Any]:
    """As plain fields, since `Manifest` would refuse the null that stands for a diverged metric."""
    try:
        return read_versioned(folder / manifest.FILE, manifest.FORMAT)
    except FileNotFoundError:  # No validation yet, or a better model is being moved in.
        return {}


def _numbers(fields: dict[str, Any]) -> dict[str, float]:
    """The fields that are numbers, with NaN for all that are not finite."""
    return {
        key: float(value) if value is not None and abs(value) < LARGEST else np.nan
        for key, value in fields.items()
        if value is None or isinstance(value, int | float)
    }


def _read_metrics(path: Path, record: Record) -> None:
    columns: dict[str, array[float]] = defaultdict(lambda: array("d"))
    for line in _lines(path, record.notes):
        step = line.pop("step")
        record.step = max(record.step, step)
        numbers = _numbers(line)
        if numbers.get("time/step", 0) > 0:
            numbers[THROUGHPUT] = record.settings["batch_size"] / numbers["time/step"]
        for key, value in numbers.items():
            columns[key].extend((step, value))

    lost = []
    for key, column in columns.items():
        steps, values = np.array(column).reshape(-1, 2).T
        finite = np.isfinite(values)
        if finite.any():
            record.series[key] = Series(steps[finite], values[finite])
        if not finite.all():
            lost.append(f"{key} ({(~finite).sum():,}, from step {steps[~finite].min():,.0f})")
    if lost:
        record.notes.append(f"Values that are not finite are left out: {', '.join(lost)}.")


def _read_samples(path: Path, record: Record) -> None:
    latest: list[dict[str, Any]] = []
    for line in _lines(path, record.notes):
        if latest and line["step"] != latest[0]["step"]:
            latest = []
        latest.append(line)
    unread: Counter[str] = Counter()
    for line in latest:
        try:
            record.samples.append(Sample.model_validate(line))
        except ValidationError as error:
            unread[str(error.errors()[0]["loc"][0])] += 1
    for key, count in unread.items():
        record.notes.append(f"Samples whose {key} cannot be read are left out: {count:,}.")


def _read_groups(path: Path, record: Record) -> None:
    first = max(1, int(record.settings.get("warmup") or 0) + 1)
    steps = set(np.linspace(first, record.step, GROUPS_SHOWN).round().tolist())
    shown = (line for line in _lines(path, record.notes) if line["step"] in steps)
    for step, lines in groupby(shown, lambda line: line["step"]):
        try:
            rollouts = sorted(map(Rollout.model_validate, lines), key=lambda each: each.reward)
            record.groups.append(RolloutGroup(step, best=rollouts[-1], worst=rollouts[0]))
        except ValidationError:
            record.notes.append(f"The rollouts of step {step} cannot be read, and are left out.")


def _lines(path: Path, notes: list[str]) -> Iterator[dict[str, Any]]:
    """A journal's sound lines, one at a time, since a long run's would not all fit in memory."""
    if not path.is_file():
        return
    damaged = 0
    with path.open("rb") as file:
        for text in file:
            try:
                line = json.loads(text)
            except ValueError:
                line = None
            if isinstance(line, dict) and isinstance(line.get("step"), int):
                yield line
            elif text.endswith(b"\n") and text.strip():  # Without one, it is still being written.
                damaged += 1
    if damaged:
        notes.append(f"Damaged lines of {path.name} are left out: {damaged:,}.")
