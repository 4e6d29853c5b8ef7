"""Story writers that plan first and write second.

The names in `__all__` are public and stay compatible. The other packages are internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from basics.errors import UserError
    from planners.results import Plan
    from rl.api import graphplan, load, pretrain, train
    from rl.rewards.batch import RewardBatch
    from stories.story import Event, Sketch, Story

__all__ = [
    "Event",
    "Plan",
    "RewardBatch",
    "Sketch",
    "Story",
    "UserError",
    "graphplan",
    "load",
    "pretrain",
    "train",
]

# Each name is imported on first use, so that the command line starts quickly.
_MODULES = {
    "Event": "stories.story",
    "Plan": "planners.results",
    "RewardBatch": "rl.rewards.batch",
    "Sketch": "stories.story",
    "Story": "stories.story",
    "UserError": "basics.errors",
    "graphplan": "rl.api",
    "load": "rl.api",
    "pretrain": "rl.api",
    "train": "rl.api",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return __all__
