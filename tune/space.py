"""What a sweep may try: a range or a list of choices for each key."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import ValidationError, model_validator

from basics.errors import UserError, excerpt, explain, suggest
from basics.settings import Section
from rl.config import Config, configure, flatten
from rl.recipes import read_yaml

Choice = bool | int | float | str


class Range(Section):
    low: int | float
    high: int | float
    log: bool = False

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise UserError("low must be below high, and above 0 with log.")
        return self


Space = dict[str, Range | list[Choice]]

DEFAULT: Space = {
    "beta": Range(low=0.2, high=2.0, log=True),
    "eta": Range(low=0.0, high=5.0),
    "lambda": Range(low=0.0, high=1.0),
}


def read_space(file: Path | None, only: str | None, default: Space) -> Space:
    space = (
        {str(key): _entry(file, key, value) for key, value in read_yaml(file).items()}
        if file
        else default
    )
    keys = [key.strip() for key in only.split(",")] if only is not None else list(space)
    for key in keys:
        if key not in space:
            raise UserError(
                f"--only names {excerpt(key)}, and the space has {', '.join(space)}."
                f"{suggest(key, space) or ' Give other keys a range with --space FILE.'}"
            )
    if not keys:
        raise UserError(f"{file} names no key to sweep.")
    return {key: space[key] for key in keys}


def typed(space: Space, settings: Mapping[str, Any]) -> Space:
    """The space with each value as the configuration reads it, which refuses a wrong one."""

    def read(key: str, value: Choice) -> Any:
        found = value_of(configure(settings, {key: value}), key)
        return found if isinstance(found, Choice) else value  # As with a list of rewards.

    return {
        key: Range(low=read(key, entry.low), high=read(key, entry.high), log=entry.log)
        if isinstance(entry, Range)
        else [read(key, choice) for choice in entry]
        for key, entry in space.items()
    }


def first_point(space: Space, config: Config) -> dict[str, Choice]:
    """The settings as they are without a sweep, or the nearest that the space has."""
    point: dict[str, Choice] = {}
    for key, entry in space.items():
        own = value_of(config, key)
        if isinstance(entry, Range):
            point[key] = entry.low if own is None else min(max(own, entry.low), entry.high)
        else:
            point[key] = own if own in entry else entry[0]
    return point


def value_of(config: Config, key: str) -> Any:
    return dict(flatten(config.as_dict()))[key]


def _entry(file: Path, key: str, value: object) -> Range | list[Choice]:
    if isinstance(value, list) and len(value) > 1 and all(isinstance(v, Choice) for v in value):
        return value
    if not isinstance(value, dict):
        raise UserError(f"{file}: {key} takes two or more choices, [a, b], or {{low: 0, high: 1}}.")
    try:
        return Range.model_validate(value)
    except ValidationError as error:
        raise UserError(f"{file}: {key}: {explain(error)}") from error
