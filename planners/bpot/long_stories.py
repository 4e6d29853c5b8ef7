"""Planning and writing a story that has more sentences than those that the model learned from.

Beyond that length a model copies its earlier lines, and loses its place in the sketch. So it works
in windows of a length that it knows. Each has the first sentence, which names who the story is
about, and the last one so far.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from pydantic import BaseModel

from basics.seeds import derive
from planners.bpot.model import Bpot
from planners.decoding import PrefixCache
from planners.models.manifest import MAX_USUAL_LENGTH
from planners.request import MAX_LENGTH, GenerationRequest, StreamListener
from planners.sequences import with_given
from stories.readers.normalisation import clean
from stories.story import Sketch

T = TypeVar("T")
ROOM_FOR_FIRST = 4
"""A smaller window has no room for the story's first sentence."""


class Written(NamedTuple):
    sentences: list[str]
    is_cut: bool
    """Whether a sentence reached its limit of tokens."""


def plan_in_windows(
    model: Bpot, requests: Sequence[GenerationRequest], cache: PrefixCache
) -> list[Sketch]:
    """Each request's plan, with its open events filled in."""
    plans = [list(request.plan.events) for request in requests]

    def window(number: int, places: list[int]) -> GenerationRequest:
        request, events = requests[number], plans[number]
        plan = Sketch(events=events, order=request.plan.order)
        verbs = [event.verb for event in events if event] if len(places) < len(events) else []
        return _window(request.replace(plan=plan, used_verbs=verbs), places)

    _fill(model, plans, window, lambda windows: [s.events for s, _ in model.plan(windows, cache)])
    pairs = zip(requests, plans, strict=True)
    return [request.plan.filled_from(events) for request, events in pairs]


def write_in_windows(
    model: Bpot, requests: Sequence[GenerationRequest], cache: PrefixCache
) -> list[Written]:
    """The sentences of each request's plan."""
    stories: list[list[str | None]] = []
    for request in requests:
        given = request.typed_sentences or model.given(request)
        stories.append([*given, *[None] * (len(request.plan.events) - len(given))])
        if request.listener and None not in stories[-1]:
            request.listener.on_sentences(with_given(given, []))
    asked: list[int] = []
    cut: set[int] = set()

    def window(number: int, places: list[int]) -> GenerationRequest:
        request, story = requests[number], stories[number]
        asked.append(number)
        typed, first = [story[at] for at in places], model.requested_input(request).first
        given = [sentence and clean(sentence) for sentence in typed]
        return _window(request, places).replace(
            text=given[0] if first else request.text,
            sentences=given[first:],
            typed_sentences=typed,
            said=[sentence for sentence in story if sentence],
            listener=request.listener and _Continued(request.listener, story, places),
        )

    def write(windows: list[GenerationRequest]) -> list[list[str]]:
        written = list(model.write(windows, cache))
        numbers = asked[-len(windows) :]
        cut.update(n for n, (_, output) in zip(numbers, written, strict=True) if output.cut)
        return [sentences for sentences, _ in written]

    _fill(model, stories, window, write)
    return [Written(with_given(story, []), number in cut) for number, story in enumerate(stories)]


def _fill(
    model: Bpot,
    rows: Sequence[list[T | None]],
    window: Callable[[int, list[int]], GenerationRequest],
    decode: Callable[[list[GenerationRequest]], Sequence[Sequence[T | None]]],
) -> None:
    """Fill in each row's open places, a window of each at a time."""
    size = _window_size(model)
    while pending := {n: _next_places(row, size) for n, row in enumerate(rows) if None in row}:
        results = decode([window(number, places) for number, places in pending.items()])
        for (number, places), values in zip(pending.items(), results, strict=True):
            for at, value in zip(places, values, strict=True):
                rows[number][at] = value


def _window_size(model: Bpot) -> int:
    manifest = model.manifest
    if not model.plans:
        return MAX_LENGTH
    # An older model knows only its median length, and not even that if it reached the cap.
    median = manifest.length if manifest.length < MAX_USUAL_LENGTH else MAX_LENGTH
    return max(2, manifest.longest or median)


def _next_places(row: Sequence[object], size: int) -> list[int]:
    first_open = row.index(None)
    if len(row) <= size or first_open < min(size - 1, 2):
        return list(range(min(size, len(row))))
    kept = [0] if size >= ROOM_FOR_FIRST else []
    start = min(first_open - 1, len(row) - size + len(kept))
    return [*kept, *range(start, start + size - len(kept))]


def _window(request: GenerationRequest, places: list[int]) -> GenerationRequest:
    plan = request.plan
    if len(places) == len(plan.events):
        return request
    order = [plan.order[at - 1] for at in places[1:]]
    return request.replace(
        plan=Sketch(events=[plan.events[at] for at in places], order=order),
        goes_on=places[-1] < len(plan.events) - 1,
        seed=derive(request.seed, "window", places[-1]),
    )


@dataclass
class _Continued:
    """Tells a listener of a window's sentences as those of the whole story."""

    listener: StreamListener
    story: list[str | None]
    places: list[int]

    def on_plan(self, plan: BaseModel) -> None: ...

    def on_sentences(self, so_far: list[str]) -> None:
        new = dict(zip(self.places, so_far, strict=False))
        self.listener.on_sentences(with_given([new.get(*own) for own in enumerate(self.story)], []))

    def is_cancelled(self) -> bool:
        return self.listener.is_cancelled()
