"""From a caller's arguments to stories, in two steps so that a server can batch the second."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from basics.errors import UserError
from basics.seeds import derive
from planners import asking
from planners.bpot.guidance import guided_sketches
from planners.bpot.model import Bpot, Brief
from planners.bpot.wishes import Events, wanted_sketch
from planners.decoding import SamplingParams
from planners.limits import MAX_LENGTH
from planners.listening import Listener
from stories.annotation import events_of
from stories.readers.cleaning import clean
from stories.story import Sketch, Story

if TYPE_CHECKING:
    from planners.graphplan.writer import GraphPlan

TEMPERATURE = 0.7


@dataclass(frozen=True)
class Commission:
    """One story, checked: nothing about it can be refused any more."""

    brief: Brief
    """For its sketch."""
    wording: SamplingParams
    text: str
    verbatim: Sequence[str]
    """The input and the story so far, as the caller typed them."""
    guide: "GraphPlan | None" = None

    def heard_by(self, listener: Listener) -> Self:
        return replace(self, brief=replace(self.brief, listener=listener))


def commission(
    model: Bpot,
    text: str | Sequence[str],
    plan: Sketch | Mapping[str, Any] | Sequence[Sketch] | None = None,
    *,
    order: Sequence[str] | str | None = None,
    flashbacks: Sequence[int] | None = None,
    length: int | None = None,
    events: Events | None = None,
    sentences: Sequence[str] | None = None,
    banned_words: Sequence[str] | None = None,
    n: int | None = None,
    temperature: float | None = None,
    story_temperature: float | None = 0.0,
    top_k: int | None = None,
    top_p: float = 1.0,
    beams: int = 1,
    seed: int | None = None,
    graph: "GraphPlan | str | Path | None" = None,
) -> list[Commission]:
    """Takes what `BpotWriter.write` does. No `story_temperature` asks for the sketch alone."""
    texts, banned = asking.read_texts(text), asking.read_banned(banned_words)
    typed = [text] if isinstance(text, str) else list(text)
    asking.read_sentences(sentences)
    if temperature is None:
        temperature = TEMPERATURE if beams == 1 else 0.0
    stages = [temperature] if story_temperature is None else [temperature, story_temperature]
    strategies = asking.strategies(stages, top_k, top_p, beams)
    if story_temperature is None and not model.plans:
        raise UserError("This model was trained with plan=none, so it has no plan to show.")
    if plan is not None and (order, flashbacks, length, events) != (None,) * 4:
        raise UserError("A plan has its own events, order and length; edit them in the plan.")
    plans = [None] * len(texts) if plan is None else asking.read_plans(Sketch, plan, len(texts))
    guide, first = _guide(model, graph, temperature), model.markup.first

    commissions = []
    for as_typed, cleaned, sketch in zip(typed, texts, plans, strict=True):
        verbatim = list(sentences or ())
        if first:  # The story so far may be given with its opening, or without.
            verbatim = [as_typed, *verbatim[bool(verbatim) and clean(verbatim[0]) == cleaned :]]
        so_far = list(map(clean, verbatim))
        usual = asking.length_after(so_far, model.manifest.length)
        sketch = sketch or wanted_sketch(order, flashbacks, length, events, usual)
        sketch = _checked(model, cleaned, sketch, so_far)
        for _, own_seed in asking.seeded([cleaned], n, seed):
            brief = Brief(cleaned, sketch, strategies[0], own_seed, True, so_far[first:], banned)
            commissions.append(Commission(brief, strategies[-1], as_typed, verbatim, guide))
    return commissions


def plan_all(model: Bpot, commissions: Sequence[Commission]) -> list[Sketch]:
    """Each one's sketch, with its open events planned."""
    sketches = [each.brief.sketch for each in commissions]
    unsettled = [place for place, sketch in enumerate(sketches) if None in sketch.events]
    for guide in dict.fromkeys(commissions[place].guide for place in unsettled):
        places = [place for place in unsettled if commissions[place].guide is guide]
        briefs = [commissions[place].brief for place in places]
        planned = (
            guided_sketches(model, briefs, guide) if guide else (s for s, _ in model.plan(briefs))
        )
        for place, sketch in zip(places, planned, strict=True):
            sketches[place] = sketch
    for each, sketch in zip(commissions, sketches, strict=True):
        if each.brief.listener:
            each.brief.listener.planned(sketch)
    return sketches


def write_all(
    model: Bpot, commissions: Sequence[Commission], sketches: Sequence[Sketch]
) -> list[Story]:
    briefs = [
        replace(
            each.brief, sketch=sketch, strategy=each.wording, seed=derive(each.brief.seed, "story")
        )
        for each, sketch in zip(commissions, sketches, strict=True)
    ]
    return [
        Story(
            prompt=None if model.markup.first else each.text,
            sentences=[*each.verbatim, *sentences[len(each.verbatim) :]],
            events=[event for event in sketch.events if event] or None,
            order=sketch.order if model.manifest.plan == "sketch" else None,
        )
        for each, sketch, sentences in zip(commissions, sketches, model.write(briefs), strict=True)
    ]


def _guide(
    model: Bpot, graph: "GraphPlan | str | Path | None", temperature: float
) -> "GraphPlan | None":
    if graph is None:
        return None
    if temperature == 0 or not model.plans:
        problem = "the temperature cannot be 0" if model.plans else "the model needs a plan"
        raise UserError(f"A graph chooses among sampled sketches, so {problem}.", "guided")
    from planners.graphplan.writer import GraphPlan

    return GraphPlan.open(graph)


def _checked(model: Bpot, text: str, sketch: Sketch, so_far: list[str]) -> Sketch:
    """The sketch, with the events of the story so far, if the model can follow it."""
    style, length, first = model.manifest.plan, len(sketch.events), model.markup.first
    asking.check_count("length", length, max(1, len(so_far)), MAX_LENGTH)
    if style != "sketch" and "after" in sketch.order:
        raise UserError(f"A model trained with plan={style} takes no flashbacks.", "order")
    if style == "none" and any(sketch.events):
        raise UserError("A model trained with plan=none takes no events.", "events")
    if model.plans and None in sketch.events[first : len(so_far)]:
        told = [*[None] * first, *events_of(so_far[first:]), *[None] * (length - len(so_far))]
        sketch = sketch.filled_from(Sketch(events=list(told), order=sketch.order))
    if not model.fits(text, sketch, so_far):
        raise UserError(
            f"The text and its plan do not fit the model's {model.markup.positions} positions. "
            "Shorten them, or ask for fewer sentences."
        )
    return sketch
