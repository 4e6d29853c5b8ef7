"""A run's reward functions: finding each by its name, calling them, and checking what they give."""

import inspect
import math
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from basics.errors import UserError, excerpt, suggest
from basics.waiting import Overdue, awaited, in_background, result_of, within
from rl.config import BUNDLED_REWARDS, Config, RewardEntry
from rl.rewards import builtin, external
from rl.rewards.batch import RewardBatch
from rl.rewards.classifier import Classifier
from rl.rewards.passed import PASSED
from rl.transport import Coupling
from stories.alignment import Alignment, load_aligner
from stories.prompt import Prompt
from stories.story import Event, Story

STAND_IN = Story(
    sentences=["Mia knocked on the door.", "Nobody answered."],
    events=[Event(arg0="Mia", verb="knocked"), Event(arg0="Nobody", verb="answered")],
    order=["before"],
)


class RewardError(UserError):
    """A reward raised an error, or returned something that is no reward."""


class Reward(NamedTuple):
    """One function's values, before its weight. A sample has them in one part, and 0 in the other.

    NaN stands for `None`, for padding and for an opening.
    """

    by_position: Tensor
    """[sample, sentence or event]"""
    of_story: Tensor
    """[sample]"""

    def means(self) -> Tensor:
        return self.by_position.nanmean(1) + self.of_story

    def part(self, rows: slice, positions: int) -> Self:
        return type(self)(self.by_position[rows, :positions].clone(), self.of_story[rows].clone())


@dataclass(frozen=True)
class RewardFunction:
    name: str
    function: builtin.Function
    timeout: float = math.inf
    is_async: bool = False
    is_by_event: bool = False
    turn: threading.Lock = field(default_factory=threading.Lock)
    """A plain function need not be safe to run twice at once."""

    def __call__(self, batch: RewardBatch) -> Reward:
        try:
            with nullcontext() if self.is_async else self.turn:
                values = within(self.timeout, partial(self._values, batch))
        except Overdue:
            raise RewardError(
                f"The reward {self.name} has not answered in {self.timeout:g} seconds. "
                "If it needs longer, raise reward_timeout."
            ) from None
        mask = _events(batch) if self.is_by_event else batch.mask
        grid, whole, has_value = torch.zeros(mask.shape), torch.zeros(len(batch)), mask.clone()
        try:
            for row, (value, places) in enumerate(zip(values, mask, strict=True)):
                if isinstance(value, list | tuple):
                    has_value[row, : len(value)] &= torch.tensor([v is not None for v in value])
                    value = [0 if each is None else each for each in value]
                has_value[row] &= value is not None
                given = torch.as_tensor(0 if value is None else value, dtype=torch.float).detach()
                if given.shape not in {(), (int(places.nonzero()[-1]) + 1,), places.shape}:
                    raise ValueError
                (grid[row, : len(given)] if given.ndim else whole[row]).copy_(given)
        except (TypeError, ValueError, RuntimeError) as error:
            raise RewardError(
                f"The reward {self.name} must return, for each of the {len(batch)} samples, a "
                f"number or one for each sentence. It returned {excerpt(values)}."
            ) from error
        if not (grid[has_value].isfinite().all() and whole.isfinite().all()):
            raise RewardError(f"The reward {self.name} returned a value that is not finite.")
        return Reward(grid.where(has_value, torch.nan), whole.where(has_value.any(1), torch.nan))

    @torch.no_grad()
    def _values(self, batch: RewardBatch) -> Any:
        deadline = time.monotonic() + self.timeout
        try:
            values = self.function(batch)
            values = awaited(values, deadline) if inspect.isawaitable(values) else values
            return list(values) if isinstance(values, Iterator) else values
        except (Exception, SystemExit) as error:  # A user's code can raise anything.
            kind = "" if isinstance(error, UserError) else f"{type(error).__name__}: "
            raise RewardError(f"The reward {self.name} failed. {kind}{error}") from error


def reward_functions(config: Config) -> list[RewardFunction]:
    turns = {entry.name: threading.Lock() for entry in config.reward_entries}
    return [replace(_function(e, config), turn=turns[e.name]) for e in config.reward_entries]


def call_rewards(functions: Sequence[RewardFunction], batch: RewardBatch) -> dict[str, Reward]:
    """All run at once. A user's plain function gets this thread, where a signal can end it."""
    here = min(functions, key=lambda each: (each.is_async, each.name in BUNDLED_REWARDS))
    others = {f.name: in_background(partial(f, batch)) for f in functions if f is not here}
    own = here(batch)
    return {f.name: own if f is here else result_of(others[f.name]) for f in functions}


def try_rewards(config: Config, prompts: Sequence[Prompt]) -> None:
    """Call each reward on real stories or a stand-in, so that a mistake shows before training."""
    if not (functions := reward_functions(config)):
        return
    prompts = [prompt for prompt in prompts for _ in range(2)]
    told = [prompt.story or STAND_IN for prompt in prompts]
    if config.format == "chat" and (config.follows_outlines or prompts[0].outline):
        told = [story.model_copy(update={"words": len(story.text.split())}) for story in told]
    places = torch.arange(max(len(story.sentences) for story in told))
    mask = places < torch.tensor([[len(story.sentences)] for story in told])
    plans = torch.diag_embed(mask / mask.sum(1, keepdim=True))
    costs = 1 - plans
    if config.follows_outlines:
        told = [s.model_copy(update={"outline": s.outline or s.sentences[:1]}) for s in told]
        alignments = load_aligner().align(told)
        coupling = Coupling.of_prose(alignments, config.beta)
        told, costs, plans = list(map(Alignment.of, alignments, told)), coupling.cost, coupling.plan
    if config.format != "chat":
        prompts = [prompt.model_copy(update={"messages": None}) for prompt in prompts]
    asked = [prompt.text for prompt in prompts], [story.sketch for story in told]
    tensors = costs, plans, mask.float(), mask
    ids = [list(story.text.encode()) for story in told]
    gold = partial(real_stories, prompts)
    call_rewards(functions, RewardBatch(*asked, gold, *tensors, told, 2, prompts, ids))


def real_stories(prompts: Sequence[Prompt]) -> list[Story]:
    if len(stories := [prompt.story for prompt in prompts if prompt.story]) < len(prompts):
        raise UserError("It reads the real stories, and the data has only prompts.")
    return stories


def _events(batch: RewardBatch) -> Tensor:
    counts = torch.tensor([[len(story.outline or ())] for story in batch.stories])
    return torch.arange(int(counts.max())) < counts


def _function(entry: RewardEntry, config: Config) -> RewardFunction:
    name, options = entry.name, entry.options
    if name in builtin.MADE:
        function = own = builtin.MADE[name](config, **options)
    elif name in builtin.PLAIN:
        function = own = builtin.PLAIN[name]
    elif "/" in name and ":" not in name:
        function = own = Classifier(name, options.get("label"), config.device)
    elif name not in PASSED and name.isidentifier():
        raise UserError(
            f"The reward {name!r} is none of {', '.join(BUNDLED_REWARDS)}, nor an import path like "
            f"my_rewards:brevity, nor a function given in Python.{suggest(name, BUNDLED_REWARDS)}"
        )
    else:
        own = PASSED.get(name) or external.imported(name)
        function = partial(external.call, own, options)
    is_async = any(map(inspect.iscoroutinefunction, (own, type(own).__call__)))
    return RewardFunction(
        entry.key, function, config.reward_timeout, is_async, config.is_by_event(entry)
    )
