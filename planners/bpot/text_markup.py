"""The markup of a causal model, which plans and then writes in one sequence of plain text.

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
from typing import Any

from basics.errors import UserError
from planners.bpot.markup import MAX_VERB, Layout, Markup, StoryInput, least_tokens, pinned
from planners.constraints import Span
from planners.models.manifest import Manifest
from planners.models.vocabulary import Vocabulary
from planners.sequences import Given
from stories.story import Order, Sketch

NEW_LINE, BAR = "\n", " |"
WORDS: dict[Order, str] = {"before": "then", "after": "earlier", "vague": "also"}


class TextMarkup(Markup):
    def __init__(self, tokenizer: Any, manifest: Manifest, positions: int) -> None:
        super().__init__(Vocabulary(tokenizer, (NEW_LINE, BAR)), manifest, positions)
        self._line, self._bar = self.vocabulary.markup.values()
        self._colon = self.vocabulary.literal("a:")[-1]
        if self._line == self._bar or {self._line, self._bar} & self.vocabulary.reserved:
            raise UserError("This model's tokenizer has no token for a line break, or for `|`.")

    def sketch_layout(
        self, input: StoryInput, known: Sketch, sketch: Sketch, vary_verbs: bool = False
    ) -> Layout:
        source, closers = self._header(input, known.order), (self._bar, self._bar, self._line)
        for number, event in enumerate(pinned(input, known), start=1):
            if event is not None:
                spans = [self._cue(f"Event {number}"), *self.event_spans(event, 0, closers)]
                source += Layout([], spans, 0).output().tokens
        source += self._heading("Plan")
        template = []
        for index, label in enumerate(self._labels(input, sketch.order)):
            event, greedy = sketch.events[index], index < input.first
            spans = self.event_spans(event, index, closers, greedy, vary_verbs)
            template += [self._cue(label), *spans]
        # The story shares the positions, and its sentences are longer than their events.
        least = least_tokens(template)
        return Layout(source, template, least + max(0, self.positions - len(source) - least) // 4)

    def story_layout(self, input: StoryInput, sketch: Sketch, sentences: Given) -> Layout:
        template, source = [], self._header(input, sketch.order)
        for index, label in enumerate(self._labels(input, sketch.order)):
            verb = event.verb if (event := sketch.events[index]) else ""
            template += [self._cue(label, verb)] if index >= input.first else []
            template.append(self.sentence_span(input, sentences, index, self._line))
        if self.manifest.plan != "none":
            # It reads no pins, so a story depends on its sketch and not on how that was made.
            before, plan, _ = self.sketch_layout(input, Sketch.blank(sketch.order), sketch)
            source = before + [
                token for span in plan for token in (*(span.given or ()), span.closer)
            ]
        source += self._heading("Story")
        # A generated sketch can come back from text a few tokens longer.
        source = source[-max(1, self.positions - least_tokens(template)) :]
        return Layout(source, template, self.positions - len(source))

    def fits(self, input: StoryInput, sketch: Sketch, sentences: Given) -> bool:
        source, plan, _ = self.sketch_layout(input, sketch, sketch)
        story = self.story_layout(input, sketch, sentences).template
        cues = MAX_VERB * sketch.events.count(None) + len(self._heading("Story"))
        return len(source) + least_tokens([*plan, *story]) + cues <= self.positions

    def _header(self, input: StoryInput, order: Sequence[Order]) -> list[int]:
        vocabulary, name = self.vocabulary, "Opening:" if input.is_opening else "Title:"
        words = " ".join(map(self._word, order))
        return [
            *vocabulary.start,
            *vocabulary.literal(name),
            *vocabulary.encode(input.text),
            self._line,
            *vocabulary.literal(f"Order: {words}".strip()),
            self._line,
        ]

    def _heading(self, name: str) -> list[int]:
        return [*self.vocabulary.literal(name), self._colon, self._line]

    def _labels(self, input: StoryInput, order: Sequence[Order]) -> list[str]:
        labels = ["First", *(self._word(label).capitalize() for label in order)]
        return labels if input.goes_on else [*labels[:-1], f"{labels[-1]} last"]

    def _word(self, label: Order) -> str:
        return WORDS[label if self.manifest.plan == "sketch" else "before"]

    def _cue(self, label: str, verb: str = "") -> Span:
        verb = "" if self.manifest.plan == "none" else verb
        tokens = self.vocabulary.literal(label) + self.vocabulary.encode(verb)
        return Span(self._colon, segment=-1, given=tokens, is_cue=True)
