"""The format of an encoder-decoder, whose markup is made of new tokens.

    sketch model reads    Mia knocked. <plan> <blank> <after> <blank> <eoe>
    and writes            Mia <verb> knocked <arg1> <after> She <verb> had lost <arg1> her key <eoe>
    story model reads     Mia knocked. <plan> and the sketch
    and writes            Mia knocked. <after> She had lost her key. <eoe>

A story's sentences end in their order tokens too, so its decoder always knows what comes next.
A model that is told no order has `<eoe>` in their place, and one with no plan reads only blanks.
"""

from collections.abc import Sequence
from dataclasses import replace

from planners.constraints import Span
from planners.draft import Draft
from planners.formats.format import Layout, least_tokens
from planners.formats.sketches import SketchFormat, pinned
from planners.models.backbones import TokenInit
from planners.models.manifest import Manifest
from planners.models.types import Network, Tokenizer
from planners.sequences import Output
from stories.prompt import Prompt
from stories.story import ORDERS, Order, Sketch, parse_order


class TokenFormat(SketchFormat):
    stops_rollouts = False  # A stored run must go on with the policy that it began with.

    def __init__(self, tokenizer: Tokenizer, manifest: Manifest, network: Network) -> None:
        super().__init__(tokenizer, manifest, network)
        self._token = token = self.vocabulary.markup
        self.order_tokens = [token[f"<{label}>"] for label in ORDERS]
        self._blank = [token["<blank>"]]
        if manifest.mask_unit == "argument":
            self._blank += [token["<verb>"], token["<blank>"], token["<arg1>"], token["<blank>"]]
        bos = self.vocabulary.bos
        self._start = [] if bos is None else [Span(bos, segment=-1, given=())]

    @classmethod
    def new_tokens(cls, tokenizer: Tokenizer) -> dict[str, TokenInit]:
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

    def sketch_layout(self, draft: Draft, sketch: Sketch | None = None) -> Layout:
        text = self._text(draft.prompt)
        source = self.source(text, Sketch(events=pinned(draft), order=draft.plan.order))
        template = self.sketch_template(sketch or draft.plan, draft.prompt.first, draft.vary_verbs)
        # The story model has to read the text and the whole sketch.
        return Layout(source, template, self.positions - len(self.vocabulary.encode(text)) - 2)

    def story_layout(self, draft: Draft) -> Layout:
        shown = draft.plan if self.plans else Sketch.blank(draft.plan.order)
        # A generated sketch that used all its room can come back from text a few tokens longer.
        source = self.source(self._text(draft.prompt), shown)[: self.positions]
        closers = enumerate(self._closers(shown.order))
        spans = [self.sentence_span(draft, *closer) for closer in closers]
        return Layout(source, self._start + spans, self.positions)

    def fits(self, draft: Draft) -> bool:
        _, template, room = self.sketch_layout(draft)
        least, events = least_tokens(template), len(draft.plan.events)
        if not self.plans:
            least = 2 * events
        elif self.manifest.mask_unit == "argument":
            least += events  # Its blanks are longer than the shortest event.
        return least < room and self.story_layout(draft).fits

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

    def _text(self, prompt: Prompt) -> str:
        is_marked = self.manifest.input == "any" and not prompt.first
        return f"Title: {prompt.text}" if is_marked else prompt.text

    def _closers(self, order: Sequence[Order]) -> list[int]:
        names = [f"<{label}>" if self.manifest.plan == "sketch" else "<eoe>" for label in order]
        return [self._token[name] for name in (*names, "<eoe>")]

    def _event_closers(self, last: int) -> tuple[int, int, int]:
        return self._token["<verb>"], self._token["<arg1>"], last
