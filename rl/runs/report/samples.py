"""A line of `samples.jsonl` or `rollouts.jsonl`, and the rows in which the page shows it."""

import math
from dataclasses import dataclass
from itertools import zip_longest

from pydantic import BaseModel

from stories.story import Event, Order

FLASHBACK: Order = "after"


@dataclass(frozen=True)
class SampleSentence:
    sentence: str | None
    planned: Event | str | None
    flashback: bool
    order: Order | None
    gold_order: Order | None


@dataclass(frozen=True)
class HeatMap:
    """A transport plan. Events and sentences keep the numbers that they have in their stories."""

    events: list[tuple[int, Event | None]]
    sentences: list[tuple[int, str]]
    shares: list[list[float]]
    """Of each event's mass, so that plans of any size are on one scale."""


class Sample(BaseModel):
    """Each kind of run writes some of these fields."""

    step: int
    input: str | None = None
    sentences: list[str] | None = None
    events: list[Event | None] | None = None
    phrases: list[str | None] | None = None
    order: list[Order] | None = None
    gold_order: list[Order] | None = None
    gold: list[str] | None = None
    transport: list[list[float | None]] | None = None

    @property
    def heading(self) -> str | None:
        """A title or prompt. An opening needs none, being the first sentence."""
        return None if self.sentences and self.sentences[0] == self.input else self.input

    @property
    def lines(self) -> list[SampleSentence]:
        # A label belongs to the later of its two sentences, so the first has none.
        orders, gold_orders = [None, *(self.order or ())], [None, *(self.gold_order or ())]
        plan = self.events or self.phrases or ()
        rows = zip_longest(self.sentences or (), plan, orders, gold_orders)
        return [
            SampleSentence(sentence, planned, order == FLASHBACK, order, gold_order)
            for sentence, planned, order, gold_order in rows
            if sentence is not None or planned is not None or order
        ]

    @property
    def heat_map(self) -> HeatMap | None:
        plan, events, gold = self.transport or [], self.events or [], self.gold or []
        size = len(plan)
        if not 0 < size <= min(len(events), len(gold)) or any(len(row) != size for row in plan):
            return None
        rows = [[math.nan if mass is None else mass for mass in row] for row in plan]
        if not all(0 < sum(row) < math.inf for row in rows):
            return None
        return HeatMap(
            events=list(enumerate(events, start=1))[-size:],
            sentences=list(enumerate(gold, start=1))[-size:],
            shares=[[mass / sum(row) for mass in row] for row in rows],
        )


class Rollout(Sample):
    """A line of `rollouts.jsonl`."""

    reward: float
    rewards: dict[str, float]
    advantage: float


@dataclass(frozen=True)
class RolloutGroup:
    step: int
    best: Rollout
    worst: Rollout
