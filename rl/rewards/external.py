"""A user's reward function, in our form or TRL's."""

import inspect
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from basics.errors import UserError, excerpt
from rl.rewards.batch import RewardBatch


def imported(path: str) -> Callable[..., Any]:
    """`package.module:function`, installed or under the working folder."""
    module, _, name = path.rpartition(":" if ":" in path else ".")
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    try:
        function = getattr(import_module(module.removesuffix(".py")), name)
    except (
        Exception,
        SystemExit,
    ) as error:  # Importing runs the user's code, which can raise anything.
        raise UserError(
            f"Cannot import the reward {path}: {type(error).__name__}: {error}. "
            "Its module must be installed, or lie under the working folder."
        ) from error
    if not callable(function):
        raise UserError(f"The reward {path} is {excerpt(function)}, not a function.")
    return function


def takes_completions(function: Callable[..., Any]) -> bool:
    """Whether a function is written for TRL, which passes its arguments by name."""
    try:
        return "completions" in inspect.signature(function).parameters
    except ValueError:  # Some built-in functions have no signature.
        return False


def call_as_trl(function: Callable[..., Any], batch: RewardBatch) -> list[Any]:
    """A completion leaves out the opening. As in TRL, a result of `None` means no opinion."""
    firsts = batch.mask.int().argmax(1).tolist()
    told = zip(batch.stories, firsts, strict=True)
    offered = {
        "prompts": batch.inputs,
        "completions": [" ".join(story.sentences[first:]) for story, first in told],
        "stories": batch.stories,
        "sketches": batch.sketches,
        "gold": batch.gold,
    }
    taken = inspect.signature(function).parameters
    takes_all = any(each.kind is each.VAR_KEYWORD for each in taken.values())
    return function(**{name: v for name, v in offered.items() if takes_all or name in taken})
