"""How sketches and stories are laid out in tokens. Markup exists in this module alone.

    sketch model reads    Mia knocked. <plan> <blank> <after> <blank> <eoe>
    and writes            Mia <verb> knocked <arg1> <after> She <verb> had lost <arg1> her key <eoe>
    story model reads     Mia knocked. <plan> and the sketch
    and writes            Mia knocked. <after> She had lost her key. <eoe>

A story's sentences end in their order tokens too, so its decoder always knows what comes next.
A model that is told no order has `<eoe>` in their place, and one with no plan reads only blanks.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from planners.constraints import Span, finished_sentence
from planners.models.backbones import TokenInit
from planners.models.manifest import Manifest
from planners.models.vocabulary import Vocabulary
from planners.sequences import Output
from stories.story import ORDERS, Event, Order, Sketch, parse_order, squeeze

MAX_ARG0, MAX_VERB, MAX_ARG1, MAX_SENTENCE = 16, 6, 24, 64
"""The most tokens that the decoder writes for each part of an event, and for a sentence."""


def markup_tokens(tokenizer: Any) -> dict[str, TokenInit]:
    return {
        "<plan>": TokenInit(":", "plan"),
        "<blank>": TokenInit(tokenizer.mask_token or "_", "event"),
        "<verb>": TokenInit(";", "verb"),
        "<arg1>": TokenInit(";", "object"),
        "<eoe>": TokenInit(".", "end"),
        # These start as what a writer would say next, and far apart. "before" and "after" have
        # nearly the same embedding, and a network is slow to notice which it was given.
        "<before>": TokenInit(".", "Then"),
        "<after>": TokenInit(".", "Earlier", share=1.0),
        "<vague>": TokenInit(".", "Meanwhile"),
    }


class Markup:
    def __init__(self, tokenizer: Any, manifest: Manifest, positions: int) -> None:
        self.vocabulary = Vocabulary(tokenizer, markup_tokens(tokenizer))
        self.positions = positions
        self.first = int(manifest.input == "opening")
        """The index of the first sentence to be written: 1 after a given opening, or else 0."""
        self._token = token = self.vocabulary.markup
        self.order_tokens = [token[f"<{label}>"] for label in ORDERS]
        self._ordered = manifest.plan == "sketch"
        self._blank = [token["<blank>"]]
        if manifest.mask_unit == "argument":
            self._blank += [token["<verb>"], token["<blank>"], token["<arg1>"], token["<blank>"]]
        bos = self.vocabulary.bos
        self._start = [] if bos is None else [Span(bos, segment=-1, given=())]

    def source(self, text: str, sketch: Sketch, hide_order: bool = False) -> list[int]:
        """What either model reads: the text, and the sketch as far as it is known.

        With `hide_order`, only an open event shows the token that follows it.
        """
        tokens = [span.closer for span in self._start]
        tokens += [*self.vocabulary.encode(text), self._token["<plan>"]]
        for event, closer in zip(sketch.events, self._closers(sketch.order), strict=True):
            if event is None:
                tokens += [*self._blank, closer]
            else:
                closer = self._token["<blank>"] if hide_order else closer
                tokens += Output.given((), self._event_spans(event, 0, closer)).tokens
        return [*tokens, self.vocabulary.eos]

    def sketch_template(self, sketch: Sketch, vary_verbs: bool = False) -> list[Span]:
        events = enumerate(zip(sketch.events, self._closers(sketch.order), strict=True))
        spans = list(self._start)
        for index, (event, closer) in events:
            spans += self._event_spans(event, index, closer, vary_verbs)
        return spans

    def order_template(self, sketch: Sketch) -> list[Span]:
        """The sketch's template, with the order left to the network."""
        spans, labels = self.sketch_template(sketch), self.order_tokens
        return [replace(s, closers=labels) if s.closer in labels else s for s in spans]

    def story_template(self, sentences: Sequence[str], order: Sequence[Order]) -> list[Span]:
        """A span for each sentence; those in `sentences` are given."""
        given = dict(enumerate(map(self.vocabulary.encode, sentences)))
        return self._start + [
            Span(closer, index, given.get(index), "sentence", MAX_SENTENCE)
            for index, closer in enumerate(self._closers(order))
        ]

    def hinted(self, template: Sequence[Span], sketch: Sketch) -> list[Span]:
        """A story's template with each event as its sentence's hint: sentences mostly copy them."""
        words = [squeeze(f"{e.arg0} {e.verb} {e.arg1}") + "." if e else "" for e in sketch.events]
        hints = dict(enumerate(map(self.vocabulary.encode, words)))
        return [replace(span, hint=hints.get(span.segment, ())) for span in template]

    def read_sketch(self, tokens: Sequence[int]) -> Sketch:
        stretches = self.vocabulary.split(tokens)
        fields = [text for text, _ in stretches]
        events = zip(fields[::3], fields[1::3], fields[2::3], strict=True)
        return Sketch(
            events=[Event(arg0=arg0, verb=verb, arg1=arg1) for arg0, verb, arg1 in events],
            order=[parse_order(c) if self._ordered else "vague" for _, c in stretches[2:-1:3]],
        )

    def read_sentences(self, tokens: Sequence[int]) -> list[str]:
        return [finished_sentence(text) for text, _ in self.vocabulary.split(tokens)]

    def _closers(self, order: Sequence[Order]) -> list[int]:
        names = [f"<{label}>" if self._ordered else "<eoe>" for label in order]
        return [self._token[name] for name in (*names, "<eoe>")]

    def _event_spans(
        self, event: Event | None, index: int, closer: int, vary_verbs: bool = False
    ) -> list[Span]:
        arg0 = verb = arg1 = None
        if event is not None:
            arg0, verb, arg1 = map(self.vocabulary.encode, (event.arg0, event.verb, event.arg1))
        greedy = index < self.first
        return [
            Span(self._token["<verb>"], index, arg0, "optional", MAX_ARG0, greedy),
            Span(self._token["<arg1>"], index, verb, "words", MAX_VERB, greedy, fresh=vary_verbs),
            Span(closer, index, arg1, "optional", MAX_ARG1, greedy),
        ]
