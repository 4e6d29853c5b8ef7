"""A user's reward function, in our form or TRL's."""

import copy
import inspect
import sys
from collections.abc import Callable, Mapping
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
        function = getattr(import_module(module.removesuffix(".py").replace("/", ".")), name)
    except (Exception, SystemExit) as error:  # A user's code can raise anything.
        raise UserError(
            f"Cannot import the reward {path}: {type(error).__name__}: {error}. "
            "Its module must be installed, or lie under the working folder."
        ) from error
    if not callable(function):
        raise UserError(f"The reward {path} is {excerpt(function)}, not a function.")
    return function


def call(function: Callable[..., Any], options: Mapping[str, Any], batch: RewardBatch) -> Any:
    """Give a function the batch, or else the arguments that TRL would give it, by name."""
    taken, columns = _parameters(function), batch.columns
    by_position = [name for name, each in taken.items() if each.kind < each.KEYWORD_ONLY]
    is_named = by_position[:1] != ["batch"] and {*by_position[:1]} <= {*columns, "stories"}
    if not (taken and (is_named or taken.keys() & {"prompts", "completions", "completion_ids"})):
        return function(batch, **options)
    told = list(zip(batch.prompts, batch.completions, strict=True))
    offered = columns | {
        "prompts": [copy.deepcopy(prompt.messages) or prompt.text for prompt, _ in told],
        "completions": [
            [{"role": "assistant", "content": c}] if p.messages else c for p, c in told
        ],
        "completion_ids": list(map(list, batch.completion_ids)),
        "stories": batch.stories,
        "sketches": batch.sketches,
    }
    offered |= {"gold": batch.gold} if batch.prompts[0].story else {}
    for name, each in taken.items():
        is_needed = each.default is each.empty and each.kind not in (
            each.VAR_KEYWORD,
            each.VAR_POSITIONAL,
        )
        if is_needed and name not in options and name not in offered:
            raise UserError(f"It needs {name!r}, which is none of {', '.join(offered)}.")
    takes_all = any(each.kind is each.VAR_KEYWORD for each in taken.values())
    return function(**{k: v for k, v in offered.items() if takes_all or k in taken} | {**options})


def _parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function).parameters
    except ValueError:  # Some built-in functions have no signature.
        return {}
