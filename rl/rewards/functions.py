"""A run's reward functions: finding each by its name, calling it, and checking what it returns."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from basics.errors import UserError, excerpt, suggest
from basics.waiting import Overdue, within
from planners.critic.model import load_critic
from planners.graphplan.pipeline import GraphPlan
from rl.algorithms.advantages import neutral_where_missing
from rl.config import BUNDLED_REWARDS, MAIN_REWARDS, Config, WeightedReward
from rl.rewards import builtin, external
from rl.rewards.batch import RewardBatch
from rl.rewards.classifier import Classifier
from rl.rewards.passed import PASSED
from stories.story import Story, heading

OF_EVENTS = ("graph", "likelihood")
"""These judge the sketch and not the words, so only the planner answers for them."""


class RewardError(UserError):
    """A reward raised an error, or returned something that is no reward."""


class Reward(NamedTuple):
    """One function's result, before its weight. A sample has values in one part or the other."""

    by_position: Tensor
    """[sample, sentence or event]"""
    of_story: Tensor
    """[sample]"""
    scored: Tensor
    """[sample]: false where the function gave `None`, and its group's mean stands in."""


@dataclass(frozen=True)
class RewardFunction:
    name: str
    function: Callable[[RewardBatch], Any]
    weight: float = 1.0
    needs_stories: bool = False
    timeout: float = math.inf

    def __call__(self, batch: RewardBatch) -> Reward:
        try:
            values = within(self.timeout, partial(self._values, batch))
        except Overdue:
            raise RewardError(
                f"The reward {self.name} has not answered in {self.timeout:g} seconds. "
                "If it needs longer, raise reward_timeout."
            ) from None
        grid, whole = torch.zeros(batch.mask.shape), torch.zeros(len(batch))
        has_value = batch.mask.clone()
        try:
            for row, (value, sketch) in enumerate(zip(values, batch.sketches, strict=True)):
                if isinstance(value, list | tuple):
                    has_value[row, : len(value)] &= torch.tensor([v is not None for v in value])
                    value = [0 if each is None else each for each in value]
                has_value[row] &= value is not None
                given = torch.as_tensor(0 if value is None else value, dtype=torch.float).detach()
                if given.shape not in {(), (len(sketch.events),), grid.shape[1:]}:
                    raise ValueError
                (grid[row, : len(given)] if given.ndim else whole[row]).copy_(given)
        except (TypeError, ValueError, RuntimeError) as error:
            raise RewardError(
                f"The reward {self.name} must return, for each of the {len(batch)} samples, a "
                f"number or one for each sentence. It returned {excerpt(values)}."
            ) from error
        grid, scored = grid.where(batch.mask, 0), has_value.any(1)
        if not all(part.isfinite().all() for part in (grid, whole)):
            raise RewardError(f"The reward {self.name} returned a value that is not finite.")
        grid = neutral_where_missing(grid, has_value, batch.group_size).where(batch.mask, 0)
        return Reward(grid, neutral_where_missing(whole, scored, batch.group_size), scored)

    @torch.no_grad()
    def _values(self, batch: RewardBatch) -> Any:
        try:
            values = self.function(batch)
            return list(values) if isinstance(values, Iterator) else values
        except (Exception, SystemExit) as error:  # A user's code can raise anything.
            kind = "" if isinstance(error, UserError) else f"{type(error).__name__}: "
            raise RewardError(f"The reward {self.name} failed. {kind}{error}") from error


def reward_weights(config: Config) -> dict[str, float]:
    return {entry.name: entry.weight for entry in _entries(config)}


def reward_functions(config: Config) -> dict[str, RewardFunction]:
    return {entry.name: _function(entry, config) for entry in _entries(config)}


def try_rewards(functions: Mapping[str, RewardFunction], stories: Sequence[Story]) -> None:
    """Call each reward on real stories, so that a mistake in it shows before any training."""
    told = [story for story in stories for _ in range(2)]
    places = torch.arange(max(len(story.sentences) for story in told))
    mask = places < torch.tensor([[len(story.sentences)] for story in told])
    plans = torch.diag_embed(mask / mask.sum(1, keepdim=True))
    inputs = [heading(story) or story.sentences[0] for story in told]
    sketches = [story.sketch for story in told]
    for function in functions.values():
        written = told if function.needs_stories else None
        function(
            RewardBatch(inputs, sketches, told, 1 - plans, plans, mask.float(), mask, written, 2)
        )


def _entries(config: Config) -> list[WeightedReward]:
    """Under `policy_gradient`, a function that replaces the paper's reward has weight 0."""
    entries = [WeightedReward(name="graph")] if config.graph else []
    if config.reward not in MAIN_REWARDS:
        entries.append(WeightedReward(name=config.reward, weight=float(config.objective == "grpo")))
    return list({entry.name: entry for entry in (*entries, *config.named_rewards)}.values())


def _function(entry: WeightedReward, config: Config) -> RewardFunction:
    name, reads_stories = entry.name, True
    function: Callable[..., Any]
    if name == "graph":
        event_graphs = GraphPlan.open(str(config.graph)).event_graphs
        function = partial(builtin.graph, event_graphs, config.decay)
    elif name == "likelihood":
        function = partial(builtin.likelihood, config.credit)
    elif name == "critic":
        function = partial(builtin.critic, load_critic(config.critic, config.device))
    elif name in BUNDLED_REWARDS:
        function = getattr(builtin, name)
    elif "/" in name:
        function = Classifier(name, entry.label, config.device)
    elif name not in PASSED and name.isidentifier():
        raise UserError(
            f"The reward {name!r} is none of {', '.join(BUNDLED_REWARDS)}, nor an import path like "
            f"my_rewards:brevity, nor a function given in Python.{suggest(name, BUNDLED_REWARDS)}"
        )
    else:
        function = PASSED.get(name) or external.imported(name)
        if external.takes_completions(function):
            function = partial(external.call_as_trl, function)
        else:
            reads_stories = getattr(function, "needs_stories", config.objective == "grpo")
    reads_stories = reads_stories and name not in OF_EVENTS
    return RewardFunction(name, function, entry.weight, reads_stories, config.reward_timeout)
