"""Rewards beyond the paper's: GraphPlan's score, obeying the order, and users' own functions."""

import inspect
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from basics.errors import UserError, excerpt
from planners.graphplan.event_graphs import EventGraphs
from planners.graphplan.pipeline import GraphPlan
from rl.config import MAIN_REWARDS, Config
from stories.annotation import order_of
from stories.story import Sketch, Story, obeys

# What TRL, trlX and verl call a reward's first argument.
_OTHER_TRAINERS = {"prompts", "completions", "samples", "data_source"}


@dataclass(frozen=True)
class RewardBatch:
    """What a reward function gets: one entry, or tensor row, for each sampled sketch.

    Tensors are on the CPU and padded to the longest sketch. An input's samples are neighbours.
    """

    inputs: list[str]
    sketches: list[Sketch]
    gold: list[Story]
    costs: Tensor
    """[sketch, event, sentence]: eq. 7."""
    plans: Tensor
    """[sketch, event, sentence]: the transport plan."""
    sentence_losses: Tensor
    """[sketch, sentence]: the story model's loss on each gold sentence, given the sketch."""
    mask: Tensor
    """[sketch, event]: false for padding and for an opening, whose rewards are ignored."""
    written: list[Story] | None = field(default=None, repr=False)

    @property
    def stories(self) -> list[Story]:
        """What the story model wrote from each sketch."""
        if self.written is None:
            raise UserError("A reward that reads stories must ask: function.needs_stories = True.")
        return self.written

    def __len__(self) -> int:
        return len(self.sketches)


@dataclass(frozen=True)
class RewardFunction:
    name: str
    function: Callable[[RewardBatch], Any]
    weight: float = 1.0
    needs_stories: bool = False

    def __call__(self, batch: RewardBatch) -> Tensor:
        """[sketch, event], before the weight. A value for a whole story goes to all its events."""
        values, grid = self.function(batch), torch.zeros(batch.mask.shape)
        try:
            for row, value, sketch in zip(grid, values, batch.sketches, strict=True):
                given, events = torch.as_tensor(value, dtype=torch.float).detach(), sketch.events
                if given.shape not in {(), (len(events),), row.shape}:
                    raise ValueError
                row[: len(given) if given.ndim else None] = given
        except (TypeError, ValueError, RuntimeError) as error:
            raise UserError(
                f"The reward {self.name} must return, for each of the {len(batch)} sketches, a "
                f"number or one for each event. It returned {excerpt(values)}."
            ) from error
        grid = grid.where(batch.mask, 0)
        if not grid.isfinite().all():
            raise UserError(f"The reward {self.name} returned a value that is not finite.")
        return grid


def reward_functions(config: Config) -> dict[str, RewardFunction]:
    """The run's reward functions by name. One that replaces the paper's reward has weight 0."""
    weights = {"graph": 1.0} if config.graph else {}
    weights |= {entry.name: entry.weight for entry in config.extra_rewards}
    if config.reward not in MAIN_REWARDS:
        weights.setdefault(config.reward, 0.0)
    rewards = {}
    for name, weight in weights.items():
        function: Callable[[RewardBatch], Any]
        if name == "graph":
            function = partial(_graph, GraphPlan.open(str(config.graph)).event_graphs, config.decay)
        else:
            function = _order if name == "order" else _imported(name)
        needs_stories = name == "order" or getattr(function, "needs_stories", False)
        rewards[name] = RewardFunction(name, function, weight, needs_stories)
    return rewards


def _graph(event_graphs: EventGraphs, decay: float, batch: RewardBatch) -> list[list[float]]:
    pairs = zip(batch.inputs, batch.sketches, strict=True)
    return [event_graphs.score_sketch(text, sketch, decay)[0] for text, sketch in pairs]


def _order(batch: RewardBatch) -> list[Sequence[float]]:
    """1 for each event whose sentence stands to the one before it as was asked."""
    found = order_of(story.sentences for story in batch.stories)
    return [[1, *map(obeys, s.order, f)] for s, f in zip(batch.sketches, found, strict=True)]


def _imported(path: str) -> Callable[[RewardBatch], Any]:
    """`package.module:function`, installed or under the working folder."""
    module, _, name = path.rpartition(":" if ":" in path else ".")
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    try:
        function = getattr(import_module(module.removesuffix(".py")), name)
    except Exception as error:  # Importing runs the user's code, which can raise anything.
        raise UserError(
            f"Cannot import the reward {path}: {type(error).__name__}: {error}. "
            "Its module must be installed, or lie under the working folder."
        ) from error
    if not callable(function):
        raise UserError(f"The reward {path} is {excerpt(function)}, not a function.")
    _check_signature(path, function)
    return function


def _check_signature(path: str, function: Callable[..., Any]) -> None:
    """A reward is first called after the warm-up, which is too late to find that it cannot be."""
    try:
        signature = inspect.signature(function)
    except ValueError:  # Some built-in functions have none.
        return
    with suppress(TypeError):
        if _OTHER_TRAINERS.isdisjoint(signature.bind(None).arguments):
            return
    raise UserError(
        f"The reward {path} takes {signature}, and is given one argument, a RewardBatch. "
        "docs/rewards.md shows how to write one."
    )
