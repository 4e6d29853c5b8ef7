"""A line of `samples.jsonl` or `rollouts.jsonl`, and the rows in which the page shows it."""

import math
from collections.abc import Sequence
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
    advantage: float | None


@dataclass(frozen=True)
class HeatMap:
    """A transport plan. Events and sentences keep the numbers that they have in their stories."""

    events: Sequence[tuple[int, Event | str | None]]
    sentences: list[tuple[int, str]]
    shares: list[list[float]]
    """Of each event's mass, or for prose of each sentence's, so that all are on one scale."""
    delivered: Sequence[float] = ()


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
    outline: list[str] | None = None
    delivered: list[float] | None = None
    advantages: list[float] | None = None

    @property
    def heading(self) -> str | None:
        """A title or prompt. An opening needs none, being the first sentence."""
        return None if self.sentences and self.sentences[0] == self.input else self.input

    @property
    def lines(self) -> list[SampleSentence]:
        # A label belongs to the later of its two sentences, so the first has none.
        orders, gold_orders = [None, *(self.order or ())], [None, *(self.gold_order or ())]
        plan = self.events or self.phrases or ()
        rows = zip_longest(self.sentences or (), plan, orders, gold_orders, self.advantages or ())
        return [
            SampleSentence(sentence, planned, order == FLASHBACK, order, gold_order, advantage)
            for sentence, planned, order, gold_order, advantage in rows
            if sentence is not None or planned is not None or order
        ]

    @property
    def heat_map(self) -> HeatMap | None:
        plan, events = self.transport or [[]], self.outline or self.events or []
        sentences, (height, width) = self.gold or self.sentences or [], (len(plan), len(plan[0]))
        is_whole = 0 < width <= len(sentences) and all(len(row) == width for row in plan)
        rows = [[math.nan if mass is None else mass for mass in row] for row in plan]
        totals = [1.0 if self.outline else sum(row) for row in rows]
        if not (is_whole and height <= len(events) and all(0 < own < math.inf for own in totals)):
            return None
        return HeatMap(
            events=list(enumerate(events, start=1))[-height:],
            sentences=list(enumerate(sentences, start=1))[-width:],
            shares=[[mass / own for mass in row] for row, own in zip(rows, totals, strict=True)],
            delivered=self.delivered or (),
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
