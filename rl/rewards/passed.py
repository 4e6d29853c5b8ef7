"""Reward functions that a Python program passes directly. The configuration holds only names."""

import re
from collections.abc import Callable, Mapping
from itertools import count
from typing import Any

from rl.config import BUNDLED_REWARDS

PASSED: dict[str, Callable[..., Any]] = {}
"""This process's functions by name. A run's spec takes them to its workers."""


def by_name(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """The overrides with each function, alone or as an entry's `name`, replaced by its name."""
    PASSED.clear()

    def named(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return list(map(named, value))
        if isinstance(value, Mapping) and "name" in value:
            return {**value, "name": named(value["name"])}
        if not callable(value):
            return value
        own = re.sub(r"\W", "", getattr(value, "__name__", type(value).__name__))
        names = (own if number == 1 else f"{own}_{number}" for number in count(1))
        name = next(n for n in names if n not in (*PASSED, *BUNDLED_REWARDS, "mean"))
        PASSED[name] = value
        return name

    keys = overrides.keys() & {"rewards", "extra_rewards"}
    return {**overrides, **{key: named(overrides[key]) for key in sorted(keys)}}
