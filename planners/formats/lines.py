"""The format of `starter`: a causal model plans and then writes in one sequence of plain text.

    Opening: Mia knocked.
    Order: then earlier
    Plan:
    First: Mia | knocked |
    Then: She | waited | on the step
    Earlier last: She | had lost | her key
    Story:
     Mia knocked.
    Then waited: She waited on the step.
    Earlier last had lost: She had lost her key that morning.

The decoder forces each line's cue, which is the text before the colon. A small model then needs to
count nothing and to look nothing up in order to keep to the order and to the planned verbs. No
token is new, so the embeddings can stay frozen.
"""

from collections.abc import Sequence
from dataclasses import replace

from basics.errors import UserError
from planners.constraints import Span
from planners.draft import Draft
from planners.formats.format import Layout, least_tokens
from planners.formats.sketches import MAX_VERB, SketchFormat, pinned
from planners.models.manifest import Manifest
from planners.models.types import Network, Tokenizer
from stories.story import Order, Sketch

NEW_LINE, BAR = "\n", " |"
WORDS: dict[Order, str] = {"before": "then", "after": "earlier", "vague": "also"}


class LineFormat(SketchFormat):
    def __init__(self, tokenizer: Tokenizer, manifest: Manifest, network: Network) -> None:
        super().__init__(tokenizer, manifest, network)
        self._line, self._bar = self.vocabulary.markup.values()
        self._colon = self.vocabulary.literal("a:")[-1]
        if self._line == self._bar or {self._line, self._bar} & self.vocabulary.reserved:
            raise UserError("This model's tokenizer has no token for a line break, or for `|`.")

    def markup(self, tokenizer: Tokenizer) -> Sequence[str]:
        return NEW_LINE, BAR

    def sketch_layout(self, draft: Draft, sketch: Sketch | None = None) -> Layout:
        source, closers = self._header(draft), (self._bar, self._bar, self._line)
        for number, event in enumerate(pinned(draft), start=1):
            if event is not None:
                spans = [self._cue(f"Event {number}"), *self.event_spans(event, 0, closers)]
                source += Layout([], spans, 0).output().tokens
        source += self._heading("Plan")
        template = []
        for index, label in enumerate(self._labels(draft)):
            event, greedy = (sketch or draft.plan).events[index], index < draft.prompt.first
            spans = self.event_spans(event, index, closers, greedy, draft.vary_verbs)
            template += [self._cue(label), *spans]
        # The story shares the positions, and its sentences are longer than their events.
        least = least_tokens(template)
        return Layout(source, template, least + max(0, self.positions - len(source) - least) // 4)

    def story_layout(self, draft: Draft) -> Layout:
        template, source, sketch = [], self._header(draft), draft.plan
        for index, label in enumerate(self._labels(draft)):
            verb = event.verb if (event := sketch.events[index]) else ""
            template += [self._cue(label, verb)] if index >= draft.prompt.first else []
            template.append(self.sentence_span(draft, index, self._line))
        if self.plans:
            # It reads no pins, so a story depends on its sketch and not on how that was made.
            unpinned = replace(draft, plan=Sketch.blank(sketch.order))
            before, plan, _ = self.sketch_layout(unpinned, sketch)
            source = before + [
                token for span in plan for token in (*(span.given or ()), span.closer)
            ]
        source += self._heading("Story")
        # A generated sketch can come back from text a few tokens longer.
        source = source[-max(1, self.positions - least_tokens(template)) :]
        return Layout(source, template, self.positions - len(source))

    def fits(self, draft: Draft) -> bool:
        source, plan, _ = self.sketch_layout(draft)
        story = self.story_layout(draft).template
        cues = MAX_VERB * draft.plan.events.count(None) + len(self._heading("Story"))
        return len(source) + least_tokens([*plan, *story]) + cues <= self.positions

    def _header(self, draft: Draft) -> list[int]:
        vocabulary, name = self.vocabulary, "Opening:" if draft.prompt.first else "Title:"
        words = " ".join(map(self._word, draft.plan.order))
        return [
            *vocabulary.start,
            *vocabulary.literal(name),
            *vocabulary.encode(draft.prompt.text),
            self._line,
            *vocabulary.literal(f"Order: {words}".strip()),
            self._line,
        ]

    def _heading(self, name: str) -> list[int]:
        return [*self.vocabulary.literal(name), self._colon, self._line]

    def _labels(self, draft: Draft) -> list[str]:
        labels = ["First", *(self._word(label).capitalize() for label in draft.plan.order)]
        return labels if draft.goes_on else [*labels[:-1], f"{labels[-1]} last"]

    def _word(self, label: Order) -> str:
        return WORDS[label if self.manifest.plan == "sketch" else "before"]

    def _cue(self, label: str, verb: str = "") -> Span:
        verb = verb if self.plans else ""
        tokens = self.vocabulary.literal(label) + self.vocabulary.encode(verb)
        return Span(self._colon, segment=-1, given=tokens, is_cue=True)
