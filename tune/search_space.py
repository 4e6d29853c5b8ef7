"""The search space, which gives a range or a list of choices for each key that is swept."""

from collections.abc import Mapping
from itertools import product
from pathlib import Path
from typing import Any, Self

from pydantic import model_validator

from basics.errors import UserError, excerpt, suggest
from basics.settings import Section, validate
from rl.config import Config, configure, flatten
from rl.effects import why_idle
from rl.recipes import read_yaml
from rl.runs.resume import EXECUTION


class Range(Section):
    low: int | float
    high: int | float
    log: bool = False

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise UserError("low must be below high, and it must be above 0 on a log scale.")
        return self


Value = bool | int | float | str
Point = dict[str, Value]
SearchSpace = dict[str, Range | list[Value]]

DEFAULT: SearchSpace = {
    "beta": Range(low=0.2, high=2.0, log=True),
    "eta": Range(low=0.0, high=5.0),
    "lambda": Range(low=0.0, high=1.0),
}
FOR_GRPO: SearchSpace = DEFAULT | {
    "eta": Range(low=0.0, high=0.5),  # At the paper's 2.5, the OT loss drowns out the rewards.
    "kl": Range(low=0.002, high=0.2, log=True),
}
FOR_PROSE: SearchSpace = DEFAULT | {"eta": Range(low=0.0, high=2.0)}

SHARED = (
    "critic",
    "data",
    "columns",
    "max_words",
    "model",
    "format",
    "init",
    "input",
    "plan",
    "mask_unit",
    "graph",
)
COMPARISON = ("steps", "epochs", "warmup", "validate_every", "valid_size", "best_by")
SWITCHES = ("objective", "reward", "solver", "eta", "generated_share")
"""The keys whose values decide whether other keys are used."""


def read_space(file: Path | None, only: str | None, default: SearchSpace) -> SearchSpace:
    space = default
    if file:
        space = {str(key): _entry(file, key, value) for key, value in read_yaml(file).items()}
    keys = [key.strip() for key in only.split(",")] if only is not None else list(space)
    for key in keys:
        if key not in space:
            raise UserError(
                f"--only names {excerpt(key)}, but the search space has only {', '.join(space)}."
                f"{suggest(key, space) or ' Give other keys a range with --space FILE.'}"
            )
    if not keys:
        raise UserError(f"{file} names no key to sweep.")
    return {key: space[key] for key in keys}


def _entry(file: Path, key: str, value: object) -> Range | list[Value]:
    if isinstance(value, list) and len(value) > 1 and all(isinstance(v, Value) for v in value):
        return value
    if not isinstance(value, dict):
        raise UserError(
            f"{file}: {key} takes two or more choices, as in [a, b], or a range, as in "
            "{low: 0, high: 1}."
        )
    return validate(Range, value, f"{file}: {key}: ")


def typed(space: SearchSpace, settings: Mapping[str, Any]) -> SearchSpace:
    """Convert each value to the type of its key, and refuse those that the key does not allow."""

    def read(key: str, value: Value) -> Any:
        found = dict(flatten(configure(settings, {key: value}).as_dict()))[key]
        return found if isinstance(found, Value) else value  # A list of rewards stays as text.

    return {
        key: Range(low=read(key, entry.low), high=read(key, entry.high), log=entry.log)
        if isinstance(entry, Range)
        else [read(key, choice) for choice in entry]
        for key, entry in space.items()
    }


def first_point(space: SearchSpace, config: Config) -> Point:
    """The values that a run without a sweep would use, or the nearest ones in the space."""
    point, settings = {}, dict(flatten(config.as_dict()))
    for key, entry in space.items():
        own = settings[key]
        if isinstance(entry, Range):
            point[key] = entry.low if own is None else min(max(own, entry.low), entry.high)
        else:
            point[key] = own if own in entry else entry[0]
    return point


def refuse_useless_keys(space: SearchSpace, settings: Mapping[str, Any]) -> None:
    """Refuse a key that cannot change a result, whichever values the other swept keys take."""
    objectives = space.get("objective", ())
    if isinstance(objectives, list) and "grpo" in objectives:
        raise UserError(
            "grpo's trials are ranked by the critic, and others by perplexity. Sweep them apart."
        )
    switches = {
        key: [entry.high] if isinstance(entry, Range) else entry
        for key, entry in space.items()
        if key in SWITCHES
    }
    cases = [dict(zip(switches, values, strict=True)) for values in product(*switches.values())]
    for key in space:
        if all(reasons := [_why_useless(key, configure(settings, case)) for case in cases]):
            raise UserError(
                f"Sweeping {key} can have no effect here: {reasons[0]}. "
                "Leave it out with --only or --space."
            )


def _why_useless(key: str, config: Config) -> str | None:
    if key in SHARED or key.startswith(("pretraining.", "planner.", "writer.")):
        return "trials share one corpus, one warm start and one graph"
    if key in COMPARISON:
        return "trials are compared at equal length and by one measure"
    if key in EXECUTION or key == "report_to":
        return "it changes how a run is carried out, and not what it learns"
    return why_idle(key, config)
