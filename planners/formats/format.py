"""What every format does. No other package knows how a prompt or a story looks in tokens."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import torch

from planners.constraints import Actions, Span, finished_sentence
from planners.draft import Draft
from planners.models.backbones import TokenInit, positions
from planners.models.manifest import Manifest
from planners.models.types import Network, Tokenizer
from planners.models.vocabulary import Vocabulary
from planners.sequences import Output, longest_fitting, with_given
from stories.prompt import Prompt, Row
from stories.story import Event, Order, Sketch, Story, heading

MAX_SENTENCE = 64
"""The most tokens that the decoder writes for a sentence."""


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


class Format(ABC):
    plans = False
    """Whether a network makes the plan, and the two methods for sketches exist."""
    is_free = False
    """Whether the model chooses the number of sentences, and not the plan."""

    def __init__(self, tokenizer: Tokenizer, manifest: Manifest, network: Network) -> None:
        self.vocabulary = Vocabulary(tokenizer, self.markup(tokenizer))
        self.manifest, self.positions = manifest, positions(network)

    @classmethod
    def new_tokens(cls, tokenizer: Tokenizer) -> dict[str, TokenInit]:
        return {}

    def markup(self, tokenizer: Tokenizer) -> Sequence[str]:
        """The tokens that close a span."""
        return list(self.new_tokens(tokenizer))

    def actions(self, size: int, device: torch.device) -> Actions:
        return Actions.of(self.vocabulary, size, device)

    def read_text(self, draft: Draft, output: Output) -> str:
        """For a free format: the story so far."""
        raise NotImplementedError

    def sketch_layout(self, draft: Draft, sketch: Sketch | None = None) -> Layout:
        """The planner is told the draft's plan, and fills it in, or else writes this sketch."""
        raise NotImplementedError

    def read_events(self, output: Output) -> list[Event]:
        raise NotImplementedError

    def read_outline(self, draft: Draft, output: Output) -> list[str]:
        """For a free format. It gives the output's tokens the numbers of their events."""
        raise NotImplementedError

    @abstractmethod
    def story_layout(self, draft: Draft) -> Layout:
        """The writer is told the plan, and writes a story that keeps the given sentences."""

    def hinted(self, layout: Layout, plan: Sketch) -> Layout:
        """The layout with guesses at its text, which only make decoding faster."""
        return layout

    def read_sentences(self, draft: Draft, output: Output) -> list[str]:
        """The story as far as it is finished."""
        first = draft.prompt.first
        texts = enumerate(self.vocabulary.split(output.scored), start=first)
        written = [finished_sentence(text, at in output.cut) for at, (text, _) in texts]
        return with_given(draft.sentences, [""] * first + written)

    def read_story(self, draft: Draft, sentences: list[str], output: Output) -> Story:
        """The finished story. It may give the output's tokens the numbers of their sentences."""
        prompt, plan = draft.prompt, draft.plan
        return Story(
            prompt=None if prompt.first else prompt.text,
            sentences=sentences,
            events=[event for event in plan.events if event] if self.plans else None,
            order=plan.order,
            finish_reason="length" if output.cut else "stop",
        )

    def fits(self, draft: Draft) -> bool:
        """Whether there is room for what is given, and for the shortest completion of it."""
        return self.story_layout(draft).fits

    def prompt_for(self, row: Row) -> Prompt:
        """A model that takes any input prefers a story's prompt or title to its opening."""
        takes = self.manifest.input
        if isinstance(row, Prompt):
            return row.model_copy(update={"kind": takes}) if takes == "opening" else row
        is_opening = takes == "opening" or (takes == "any" and not heading(row))
        return Prompt.of(row, "opening" if is_opening else "prompt")

    def blank(self, prompt: Prompt) -> Draft:
        """A draft of the real story's length and order, or else of the model's usual length."""
        usual: list[Order] = ["before"] * (self.manifest.length - 1)
        order = prompt.story.sketch.order if prompt.story else usual
        return Draft(prompt, Sketch.blank(order), [prompt.text] * prompt.first)

    def real(self, prompt: Prompt, plan: Sketch | None = None) -> Draft:
        """The real story as a finished draft, with its own sketch unless another is given."""
        assert prompt.story is not None
        return Draft(prompt, plan or prompt.story.sketch, prompt.story.sentences)

    def story_output(self, row: Row, plan: Sketch | None = None) -> Output:
        """The real story's sentences, given a sketch (eq. 3)."""
        return self.story_layout(self.real(self.prompt_for(row), plan)).output()

    def lesson(self, prompt: Prompt, plan: Sketch | None, seed: int, one_pass: float) -> Output:
        """What supervised training learns of a real story.

        A format that can write in passages does so by the seed, but for the share of `one_pass`.
        """
        return self.story_output(prompt, plan)

    def sketch_output(self, draft: Draft) -> Output:
        """The real story's sketch, given what the draft knows of it (eq. 2)."""
        return self.sketch_layout(draft, self.real(draft.prompt).plan).output()

    def holds(self, row: Row) -> bool:
        """Whether a whole row fits. A count of bytes usually saves tokenising it."""
        prompt = self.prompt_for(row)
        draft = self.real(prompt) if prompt.story else self.blank(prompt)
        events = [str(event) for event in draft.plan.events if event] * 2
        texts = [prompt.text, str(prompt.messages or ""), *filter(None, draft.sentences), *events]
        texts += prompt.outline or ()
        size = len(" ".join(texts).encode()) + 50 * (len(draft.plan.events) + 1)
        return size <= self.positions or self.fits(draft)

    def can_learn(self, row: Row) -> bool:
        """Whether a row has an input, and a sentence to write for which there is room."""
        if isinstance(row, Prompt):
            return bool(row.text or self.is_free) and self.holds(row)
        prompt = self.prompt_for(row)
        is_asked = bool(prompt.text or (self.is_free and prompt.outline))
        is_long_enough = len(row.sentences) > prompt.first and is_asked
        return is_long_enough and self.holds(row.beginning(prompt.first + 1))

    def fitting(self, story: Story) -> int:
        """How many of a story's first sentences the networks have room for."""
        return longest_fitting(len(story.sentences), lambda n: self.holds(story.beginning(n)))

    def cut(self, row: Row) -> Row:
        return row.beginning(self.fitting(row)) if isinstance(row, Story) else row

    def sentence_span(self, draft: Draft, index: int, closer: int) -> Span:
        """An opening belongs to no segment, so it is never learned or scored."""
        text = draft.sentences[index] if index < len(draft.sentences) else None
        given = None if text is None else self.vocabulary.encode(text)
        segment = index if index >= draft.prompt.first else -1
        return Span(closer, segment, given, "sentence", MAX_SENTENCE)


def least_tokens(template: Sequence[Span]) -> int:
    return sum(span.least_tokens for span in template)
