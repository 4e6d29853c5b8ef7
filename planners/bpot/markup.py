"""How inputs, sketches and stories are laid out in tokens: what both kinds of markup share.

An encoder-decoder gets new tokens (`token_markup`), and a causal model gets plain text
(`text_markup`). No other module knows what either looks like.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from planners.constraints import Span, finished_sentence
from planners.models.manifest import Manifest
from planners.models.vocabulary import Vocabulary
from planners.sequences import Given, Output
from stories.sentences import ends_sentence
from stories.story import Event, Sketch, squeeze

MAX_ARG0, MAX_VERB, MAX_ARG1, MAX_SENTENCE = 16, 6, 24, 64
"""The most tokens that the decoder writes for each part of an event, and for a sentence."""


class StoryInput(NamedTuple):
    """What a story is written from: its opening sentence, or else a title or a prompt."""

    text: str
    is_opening: bool
    goes_on: bool = False
    """Whether more sentences follow those that are asked for now."""

    @property
    def first(self) -> int:
        """The index of the first sentence that the model writes."""
        return int(self.is_opening)


class Layout(NamedTuple):
    """What a network reads, the template that it fills in, and the most tokens that may take."""

    source: list[int]
    template: list[Span]
    room: int

    @property
    def fits(self) -> bool:
        return least_tokens(self.template) <= self.room

    def output(self) -> Output:
        return Output.given(self.source, self.template)


class Markup(ABC):
    stops_rollouts = True
    """Whether the events of rollouts end where a sentence ends, as those of `generate` do."""

    def __init__(self, vocabulary: Vocabulary, manifest: Manifest, positions: int) -> None:
        self.vocabulary, self.manifest, self.positions = vocabulary, manifest, positions

    @abstractmethod
    def sketch_layout(
        self, input: StoryInput, known: Sketch, sketch: Sketch, vary_verbs: bool = False
    ) -> Layout:
        """The planner is told what is `known`, and writes `sketch`, whose events may be open."""

    @abstractmethod
    def story_layout(self, input: StoryInput, sketch: Sketch, sentences: Given) -> Layout:
        """The writer is told the sketch, and writes a story that keeps the given `sentences`."""

    @abstractmethod
    def fits(self, input: StoryInput, sketch: Sketch, sentences: Given) -> bool:
        """Whether there is room for what is given, and for the shortest completion of it."""

    def read_events(self, output: Output) -> list[Event]:
        fields = [text for text, _ in self.vocabulary.split(output.scored)]
        if self.stops_rollouts:
            fields = [text.removesuffix(".") if ends_sentence(text) else text for text in fields]
        triples = zip(fields[::3], fields[1::3], fields[2::3], strict=True)
        return [Event(arg0=arg0, verb=verb, arg1=arg1) for arg0, verb, arg1 in triples]

    def read_sentences(self, output: Output) -> list[str]:
        """The finished sentences, without an opening."""
        first = next((segment for segment in output.segments if segment >= 0), 0)
        texts = enumerate(self.vocabulary.split(output.scored), start=first)
        return [finished_sentence(text, at in output.cut) for at, (text, _) in texts]

    def hinted(self, template: Sequence[Span], sketch: Sketch) -> list[Span]:
        """A story's template with each event as its sentence's hint: sentences mostly copy them."""
        words = [squeeze(f"{e.arg0} {e.verb} {e.arg1}") + "." if e else "" for e in sketch.events]
        hints = dict(enumerate(map(self.vocabulary.encode, words)))
        return [replace(span, hint=hints.get(span.segment, ())) for span in template]

    def event_spans(
        self,
        event: Event | None,
        index: int,
        closers: Sequence[int],
        greedy: bool = False,
        vary_verbs: bool = False,
    ) -> list[Span]:
        arg0 = verb = arg1 = None
        if event is not None:
            arg0, verb, arg1 = map(self.vocabulary.encode, (event.arg0, event.verb, event.arg1))
        span = partial(Span, greedy=greedy, stops=vary_verbs or self.stops_rollouts)
        return [
            span(closers[0], index, arg0, "optional", MAX_ARG0),
            span(closers[1], index, verb, "words", MAX_VERB, fresh=vary_verbs),
            span(closers[2], index, arg1, "optional", MAX_ARG1),
        ]

    def sentence_span(self, input: StoryInput, sentences: Given, index: int, closer: int) -> Span:
        """An opening belongs to no segment, so it is never learned or scored."""
        text = sentences[index] if index < len(sentences) else None
        given = None if text is None else self.vocabulary.encode(text)
        return Span(closer, index if index >= input.first else -1, given, "sentence", MAX_SENTENCE)


def least_tokens(template: Sequence[Span]) -> int:
    return sum(span.least_tokens for span in template)


def pinned(input: StoryInput, known: Sketch) -> list[Event | None]:
    """The events that the planner is shown. The opening says more than its own event would."""
    return [None] * input.first + known.events[input.first :]
