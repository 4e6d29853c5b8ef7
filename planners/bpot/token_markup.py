"""The markup of an encoder-decoder, which is made of new tokens.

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

from planners.bpot.markup import Layout, Markup, StoryInput, least_tokens, pinned
from planners.constraints import Span
from planners.models.backbones import TokenInit
from planners.models.manifest import Manifest
from planners.models.vocabulary import Vocabulary
from planners.sequences import Given, Output
from stories.story import ORDERS, Order, Sketch, parse_order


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


class TokenMarkup(Markup):
    stops_rollouts = False  # A stored run must go on with the policy that it began with.

    def __init__(self, tokenizer: Any, manifest: Manifest, positions: int) -> None:
        super().__init__(Vocabulary(tokenizer, markup_tokens(tokenizer)), manifest, positions)
        self._token = token = self.vocabulary.markup
        self.order_tokens = [token[f"<{label}>"] for label in ORDERS]
        self._blank = [token["<blank>"]]
        if manifest.mask_unit == "argument":
            self._blank += [token["<verb>"], token["<blank>"], token["<arg1>"], token["<blank>"]]
        bos = self.vocabulary.bos
        self._start = [] if bos is None else [Span(bos, segment=-1, given=())]

    def sketch_layout(
        self, input: StoryInput, known: Sketch, sketch: Sketch, vary_verbs: bool = False
    ) -> Layout:
        text = self._text(input)
        source = self.source(text, Sketch(events=pinned(input, known), order=known.order))
        # The story model has to read the text and the whole sketch.
        room = self.positions - len(self.vocabulary.encode(text)) - 2
        return Layout(source, self.sketch_template(sketch, input.first, vary_verbs), room)

    def story_layout(self, input: StoryInput, sketch: Sketch, sentences: Given) -> Layout:
        shown = Sketch.blank(sketch.order) if self.manifest.plan == "none" else sketch
        # A generated sketch that used all its room can come back from text a few tokens longer.
        source = self.source(self._text(input), shown)[: self.positions]
        closers = enumerate(self._closers(sketch.order))
        spans = [self.sentence_span(input, sentences, *closer) for closer in closers]
        return Layout(source, self._start + spans, self.positions)

    def fits(self, input: StoryInput, sketch: Sketch, sentences: Given) -> bool:
        _, template, room = self.sketch_layout(input, sketch, sketch)
        least = least_tokens(template)
        if self.manifest.plan == "none":
            least = 2 * len(sketch.events)
        elif self.manifest.mask_unit == "argument":
            least += len(sketch.events)  # Its blanks are longer than the shortest event.
        return least < room and self.story_layout(input, sketch, sentences).fits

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
                closers = self._event_closers(self._token["<blank>"] if hide_order else closer)
                tokens += Output.given((), self.event_spans(event, 0, closers)).tokens
        return [*tokens, self.vocabulary.eos]

    def sketch_template(
        self, sketch: Sketch, first: int = 0, vary_verbs: bool = False
    ) -> list[Span]:
        """The events before `first` are decoded greedily."""
        spans = list(self._start)
        for index, closer in enumerate(self._closers(sketch.order)):
            event, closers = sketch.events[index], self._event_closers(closer)
            spans += self.event_spans(event, index, closers, index < first, vary_verbs)
        return spans

    def order_template(self, sketch: Sketch) -> list[Span]:
        """The sketch's template, with the order left to the network."""
        spans, labels = self.sketch_template(sketch), self.order_tokens
        return [replace(s, closers=labels) if s.closer in labels else s for s in spans]

    def read_sketch(self, output: Output) -> Sketch:
        closers = [closer for _, closer in self.vocabulary.split(output.scored)[2:-1:3]]
        order = [parse_order(c) if self.manifest.plan == "sketch" else "vague" for c in closers]
        return Sketch(events=[*self.read_events(output)], order=order)

    def _text(self, input: StoryInput) -> str:
        is_marked = self.manifest.input == "any" and not input.is_opening
        return f"Title: {input.text}" if is_marked else input.text

    def _closers(self, order: Sequence[Order]) -> list[int]:
        names = [f"<{label}>" if self.manifest.plan == "sketch" else "<eoe>" for label in order]
        return [self._token[name] for name in (*names, "<eoe>")]

    def _event_closers(self, last: int) -> tuple[int, int, int]:
        return self._token["<verb>"], self._token["<arg1>"], last
