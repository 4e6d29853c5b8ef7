"""A trained BPOT model, as `analepsis.load` returns it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from planners import asking
from planners.bpot.model import Bpot, Brief
from planners.manifest import Manifest
from stories.errors import UserError
from stories.seeds import derive
from stories.story import Event, Order, Sketch, Story, parse_order

if TYPE_CHECKING:
    from planners.graphplan.writer import GraphPlan

    Graph = GraphPlan | str | Path | None

TEMPERATURE = 0.7


class BpotWriter:
    """Plans a sketch for an opening sentence or a prompt, and writes the story from it.

    Given one text, a method returns one result; given a list, a list. With `n`, each result is a
    list of `n` alternatives. With a `seed`, a result does not depend on the other texts.
    """

    def __init__(self, model: Bpot) -> None:
        self._model = model

    @property
    def manifest(self) -> Manifest:
        return self._model.manifest

    def plan(
        self,
        text: str | Sequence[str],
        *,
        order: Sequence[str] | str | None = None,
        flashbacks: Sequence[int] | None = None,
        length: int | None = None,
        n: int | None = None,
        temperature: float = TEMPERATURE,
        seed: int | None = None,
        graph: "Graph" = None,
    ) -> Any:
        """The `Sketch` that `write` would follow.

        Args:
            text: The opening sentence, or the prompt if the model was trained on prompts.
            order: When each event happens relative to the next; `after` makes that a flashback.
            flashbacks: Or the sentences, counted from 1, that are to be flashbacks.
            length: The number of sentences, an opening included.
            temperature: How freely events are sampled; 0 is greedy.
            graph: A GraphPlan model or its folder, which picks the best of several sketches.
        """
        briefs = self._briefs(text, None, order, flashbacks, length, n, temperature, seed)
        return asking.shaped(self._fill(briefs, graph), text, n)

    def write(
        self,
        text: str | Sequence[str],
        plan: Sketch | Mapping[str, Any] | Sequence[Sketch] | None = None,
        *,
        order: Sequence[str] | str | None = None,
        flashbacks: Sequence[int] | None = None,
        length: int | None = None,
        n: int | None = None,
        temperature: float = TEMPERATURE,
        story_temperature: float = 0.0,
        seed: int | None = None,
        graph: "Graph" = None,
    ) -> Any:
        """A `Story`. An opening comes back verbatim as its first sentence.

        Args:
            plan: A sketch to follow, or one for each text. Events that are `None` are filled in.
            story_temperature: How freely the sentences are worded; 0 is greedy.

        The other arguments are those of `plan`.
        """
        asking.check_temperature(story_temperature)
        briefs = self._briefs(text, plan, order, flashbacks, length, n, temperature, seed)
        briefs = [
            Brief(brief.text, sketch, story_temperature, derive(brief.seed, "story"))
            for brief, sketch in zip(briefs, self._fill(briefs, graph), strict=True)
        ]
        given = [t for t in ([text] if isinstance(text, str) else text) for _ in range(n or 1)]
        first = self._model.markup.first
        stories = [
            Story(
                prompt=None if first else verbatim,
                sentences=[verbatim][:first] + sentences[first:],
                events=[event for event in brief.sketch.events if event],
                order=brief.sketch.order,
            )
            for verbatim, brief, sentences in zip(
                given, briefs, self._model.write(briefs), strict=True
            )
        ]
        return asking.shaped(stories, text, n)

    def _briefs(
        self,
        text: str | Sequence[str],
        plan: Sketch | Mapping[str, Any] | Sequence[Sketch] | None,
        order: Sequence[str] | str | None,
        flashbacks: Sequence[int] | None,
        length: int | None,
        n: int | None,
        temperature: float,
        seed: int | None,
    ) -> list[Brief]:
        texts = asking.read_texts(text)
        asking.check_temperature(temperature)
        if plan is None:
            labels = wanted_order(order, flashbacks, length, self.manifest.length)
            events: list[Event | None] = [None] * (len(labels) + 1)
            sketches = [Sketch(events=events, order=labels)] * len(texts)
        elif (order, flashbacks, length) != (None, None, None):
            raise UserError("A plan has its own order and length; edit them in the plan.")
        else:
            sketches = asking.read_plans(Sketch, plan, len(texts))

        for cleaned, sketch in zip(texts, sketches, strict=True):
            asking.check_count("length", len(sketch.events), 1, asking.MAX_LENGTH)
            if not self._model.fits(cleaned, sketch, [cleaned][: self._model.markup.first]):
                raise UserError(
                    f"The text and its plan do not fit the model's {self._model.markup.positions} "
                    "positions. Shorten them, or ask for fewer sentences."
                )
        each = [sketch for sketch in sketches for _ in range(n or 1)]
        pairs = zip(asking.seeded(texts, n, seed), each, strict=True)
        return [
            Brief(text, sketch, temperature, seed, varied=True) for (text, seed), sketch in pairs
        ]

    def _fill(self, briefs: list[Brief], graph: "Graph") -> list[Sketch]:
        """Each brief's sketch, with its open events planned."""
        open_briefs = [brief for brief in briefs if None in brief.sketch.events]
        if graph is None:
            planned = iter([sketch for sketch, _ in self._model.plan(open_briefs)])
        else:
            from planners.bpot.guidance import guided_sketches

            planned = guided_sketches(self._model, open_briefs, graph)
        return [next(planned) if None in b.sketch.events else b.sketch for b in briefs]


def wanted_order(
    order: Sequence[str] | str | None,
    flashbacks: Sequence[int] | None,
    length: int | None,
    usual_length: int,
) -> list[Order]:
    """The order labels that a caller's arguments come to."""
    if length is not None:
        asking.check_count("length", length, 1, asking.MAX_LENGTH)
    if order is not None:
        if flashbacks:
            raise UserError("Give either the order or the flashbacks, not both.")
        labels = [parse_order(x) for x in (order.split(",") if isinstance(order, str) else order)]
        if length not in (None, len(labels) + 1):
            raise UserError(
                f"{len(labels)} order labels make {len(labels) + 1} sentences, not length {length}."
            )
        return labels
    for number in flashbacks or ():
        # The first sentence has nothing before it to go back from.
        asking.check_count("A flashback's sentence", number, 2, length or asking.MAX_LENGTH)
    length = length or max([usual_length, *(flashbacks or ())])
    return [
        "after" if number in (flashbacks or ()) else "before" for number in range(2, length + 1)
    ]
