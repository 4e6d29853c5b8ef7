"""From a caller's arguments to stories, in two steps so that a server can batch the second."""

import inspect
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import TYPE_CHECKING, Any, Self

from basics.errors import UserError, excerpt
from basics.seeds import derive, fresh_seed
from planners import asking
from planners.graphplan.model import Outline
from planners.graphplan.planner import Plan
from planners.limits import MAX_LENGTH
from planners.listening import Listener
from stories.annotation import events_of
from stories.story import Story

if TYPE_CHECKING:
    from planners.graphplan.writer import GraphPlan

Pins = list[str | None]


@dataclass(frozen=True)
class Commission:
    """One story, planned and checked: nothing about it can be refused any more."""

    plan: Plan
    outline: Outline
    verbatim: Sequence[str]
    """The story so far, as the caller typed it."""

    def heard_by(self, listener: Listener) -> Self:
        return replace(self, outline=replace(self.outline, listener=listener))


def commission(
    model: "GraphPlan",
    text: str | Sequence[str],
    plan: Plan | Mapping[str, Any] | Sequence[Plan] | None = None,
    *,
    n: int | None = None,
    seed: int | None = None,
    sentences: Sequence[str] | None = None,
    banned_words: Sequence[str] | None = None,
    story_temperature: float = 0.0,
    top_k: int | None = None,
    top_p: float = 1.0,
    beams: int = 1,
    **planning: Any,
) -> list[Commission]:
    """Takes what `GraphPlan.write` does."""
    inspect.signature(model.plan).bind(text, **planning)  # Also where no planning is left to do.
    [strategy] = asking.strategies([story_temperature], top_k, top_p, beams)
    writer, lexicon = model.writer, model.event_graphs.lexicon
    titles, count = asking.read_texts(text), n or 1
    so_far, banned = asking.read_sentences(sentences), asking.read_banned(banned_words)
    seed = fresh_seed() if seed is None else seed
    queries = asking.seeded(titles, n, seed)
    planning |= {"n": count, "seed": seed}
    if plan is None:
        usual = asking.length_after(so_far, model.manifest.length)
        pins = read_pins(planning.pop("phrases", None), planning.pop("length", None), usual)
        plans = _plans(model, titles, pins, so_far, planning)
    elif {"phrases", "length"} & planning.keys():
        raise UserError("A plan has its own phrases and length; edit them in the plan.")
    else:
        plans = []
        for title, given in zip(titles, asking.read_plans(Plan, plan, len(titles)), strict=True):
            pins = read_pins(given.phrases, len(given.phrases), 0)
            plans += (
                _plans(model, [title], pins, so_far, planning) if None in pins else [given] * count
            )

    commissions = []
    for (title, own_seed), given in zip(queries, plans, strict=True):
        chain = [lexicon.find(str(phrase)) for phrase in given.phrases]
        asking.check_count("length", len(chain), len(so_far), MAX_LENGTH)
        cues = list(map(lexicon.spell, chain))
        outline = Outline(title, cues, so_far, derive(own_seed, "story"), strategy, banned)
        if not writer.fits(outline):
            raise UserError("The plan does not fit the writer's positions. Ask for a shorter one.")
        named = {"phrases": chain, "words": list(map(lexicon.show, chain))}
        commissions.append(Commission(given.model_copy(update=named), outline, sentences or ()))
    return commissions


def write_all(model: "GraphPlan", commissions: Sequence[Commission]) -> list[Story]:
    for each in commissions:
        if each.outline.listener:
            each.outline.listener.planned(each.plan)
    written = model.writer.write([each.outline for each in commissions])
    return [
        Story(
            title=each.outline.title,
            sentences=[*each.verbatim, *sentences[len(each.verbatim) :]],
            phrases=list(map(str, each.plan.phrases)),
        )
        for each, sentences in zip(commissions, written, strict=True)
    ]


def read_pins(phrases: Sequence[str | None] | None, length: int | None, usual: int) -> Pins:
    """A phrase or `None` for each position."""
    pins = read_phrases(phrases or ())
    length = len(pins) or usual if length is None else length
    asking.check_count("length", length, max(1, len(pins)), MAX_LENGTH)
    return pins + [None] * (length - len(pins))


def read_phrases(phrases: Sequence[str | None]) -> Pins:
    if isinstance(phrases, str) or not all(isinstance(phrase, str | None) for phrase in phrases):
        raise UserError(f"The phrases must be a list of strings, not {excerpt(phrases)}.")
    if len(phrases) > MAX_LENGTH:
        raise UserError(f"There are {len(phrases):,} phrases; the limit is {MAX_LENGTH}.")
    return list(phrases)


def _plans(
    model: "GraphPlan", titles: list[str], pins: Pins, so_far: list[str], planning: dict[str, Any]
) -> list[Plan]:
    """Plans with the pins and, where a graph has them, the story's phrases so far or its last."""

    def planned(told: Pins) -> list[Plan]:
        phrases = [own if pin is None else pin for pin, own in zip_longest(pins, told)]
        return [plan for plans in model.plan(titles, phrases=phrases, **planning) for plan in plans]

    if None in pins[: len(so_far)]:
        told = list(map(model.event_graphs.lexicon.phrase_of, events_of(so_far[: len(pins)])))
        for attempt in (told, [*[None] * (len(told) - 1), told[-1]]):
            with suppress(UserError):
                return planned(attempt)
    return planned([])
