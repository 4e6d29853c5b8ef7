"""Writing a story that has more sentences than those that the model learned from.

An encoder-decoder has to find each sentence's event in the sketch. It learns to do so only as far
as its training stories go: further on it skips or repeats events, and a flashback lands at another
sentence. So it writes a long story in windows of a length that it knows, each of which starts from
the last sentence so far. A causal model needs none of this, since each sentence's cue is forced.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import BaseModel

from basics.seeds import derive
from planners.bpot.model import Bpot
from planners.decoding import PrefixCache
from planners.models.backbones import is_causal
from planners.models.manifest import MAX_USUAL_LENGTH
from planners.request import MAX_LENGTH, GenerationRequest, StreamListener
from planners.sequences import with_given
from stories.readers.normalisation import clean
from stories.story import Sketch


def write_in_windows(
    model: Bpot, requests: Sequence[GenerationRequest], cache: PrefixCache
) -> list[list[str]]:
    """The sentences of each request's plan. A story of a usual length is one window."""
    stories = [list(request.typed_sentences or model.given(request)) for request in requests]
    lengths = [len(request.plan.events) for request in requests]
    pending = list(range(len(requests)))
    while pending:
        windows = [_next_window(model, requests[at], stories[at]) for at in pending]
        written = model.write([request for _, request in windows], cache)
        for at, (start, _), (sentences, _) in zip(pending, windows, written, strict=True):
            stories[at][start : start + len(sentences)] = sentences
        pending = [at for at in pending if len(_so_far(stories[at])) < lengths[at]]
    return list(map(_so_far, stories))


def _window_size(model: Bpot) -> int:
    manifest = model.manifest
    if is_causal(model.story_model) or not model.plans:
        return MAX_LENGTH
    # An older model knows only its median length, and not even that if it reached the cap.
    median = manifest.length if manifest.length < MAX_USUAL_LENGTH else MAX_LENGTH
    return max(2, manifest.longest or median)


def _next_window(
    model: Bpot, request: GenerationRequest, story: list[str | None]
) -> tuple[int, GenerationRequest]:
    """The index of the window's first sentence, and the request that writes it."""
    size, plan = _window_size(model), request.plan
    if len(plan.events) <= size:
        return 0, request
    start = max(0, min(len(_so_far(story)) - 1, len(plan.events) - size))
    end, first = start + size, model.requested_input(request).first
    given = [sentence and clean(sentence) for sentence in story[start:end]]
    return start, request.replace(
        text=given[0] if first else request.text,
        sentences=given[first:],
        typed_sentences=story[start:end],
        plan=Sketch(events=plan.events[start:end], order=plan.order[start : end - 1]),
        seed=derive(request.seed, "window", start),
        listener=request.listener and _Continued(request.listener, _so_far(story[:start])),
    )


def _so_far(story: list[str | None]) -> list[str]:
    return with_given(story, [])


@dataclass
class _Continued:
    """Tells a listener of a window's sentences as those of the whole story."""

    listener: StreamListener
    before: list[str]

    def on_plan(self, plan: BaseModel) -> None: ...

    def on_sentences(self, so_far: list[str]) -> None:
        self.listener.on_sentences(self.before + so_far)

    def is_cancelled(self) -> bool:
        return self.listener.is_cancelled()
