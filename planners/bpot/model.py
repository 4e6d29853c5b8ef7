"""BPOT's two networks: one plans a sketch, the other writes the story from it."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import torch
from torch import nn

from basics.errors import UserError, excerpt
from planners.bpot.markup import Markup, markup_tokens
from planners.constraints import Actions, Span
from planners.decoding import GREEDY, DecoderInput, SamplingParams, decode
from planners.listening import Listener
from planners.models.backbones import Network, add_markup, load_backbone, positions
from planners.models.int8 import quantise
from planners.models.manifest import Manifest
from planners.scoring import Scores, score
from planners.sequences import Output, longest_fitting
from stories.story import Sketch, Story

SKETCH, STORY = "sketch", "story"
"""The model folder's parts."""


@dataclass(frozen=True)
class Brief:
    """What a sketch or a story is to be made from."""

    text: str
    """The opening sentence or the prompt."""
    sketch: Sketch
    """The order wanted, and the events already settled."""
    strategy: SamplingParams = GREEDY
    seed: int = 0
    varied: bool = False
    """Whether to avoid recent verbs. Rollouts do not: the learner could not score that policy."""
    sentences: Sequence[str] = ()
    """Those that are written already, but for an opening."""
    banned: Sequence[str] = ()
    listener: Listener | None = None


class Bpot(nn.Module):
    """Under `plan=none`, the paper's plain BART, there is no sketch model."""

    def __init__(
        self, sketch_model: Network, story_model: Network, tokenizer: Any, manifest: Manifest
    ) -> None:
        super().__init__()
        self.manifest, self.plans = manifest, manifest.plan != "none"
        self.sketch_model: Network = sketch_model if self.plans else None
        self.story_model = story_model
        room = min(map(positions, self.children()))
        self.markup = Markup(tokenizer, manifest, room)
        self.eval()

    @classmethod
    def from_backbone(cls, name: str, manifest: Manifest) -> Self:
        network, tokenizer = load_backbone(name)
        add_markup(network, tokenizer, markup_tokens(tokenizer))
        return cls(network, copy.deepcopy(network), tokenizer, manifest)

    @classmethod
    def load(cls, folder: Path, manifest: Manifest) -> Self:
        plans = manifest.plan != "none"
        sketch_model = load_backbone(str(folder.absolute() / SKETCH))[0] if plans else None
        story_model, tokenizer = load_backbone(str(folder.absolute() / STORY))
        return cls(sketch_model, story_model, tokenizer, manifest)

    def ready(self, device: torch.device, precision: str) -> Self:
        """For generating only: on its device, and under `auto` with int8 weights if they pay."""
        if precision not in ("auto", "fp32"):
            raise UserError(f"precision is auto or fp32, not {excerpt(precision)}.", "precision")
        self.to(device)
        for network in self.children() if precision == "auto" else ():
            quantise(network)
        return self

    def save(self, folder: Path) -> None:
        for name, network in {SKETCH: self.sketch_model, STORY: self.story_model}.items():
            if network is not None:
                network.save_pretrained(folder / name)
                self.markup.vocabulary.tokenizer.save_pretrained(folder / name)
        self.manifest.write(folder)

    @cached_property
    def actions(self) -> Actions:
        size = self.story_model.config.vocab_size
        return Actions.of(self.markup.vocabulary, size, self.story_model.device)

    def input_of(self, story: Story) -> str:
        """The text that this story would be written from."""
        return story.sentences[0] if self.markup.first else story.prompt or story.title or ""

    def plan(self, briefs: Sequence[Brief]) -> list[tuple[Sketch, Output]]:
        """Fill in each brief's open events."""
        if not self.plans:
            return [(brief.sketch, Output(())) for brief in briefs]
        requests = [
            self._request(
                brief,
                self._sketch_source(brief.text, brief.sketch),
                self.markup.sketch_template(brief.sketch, brief.varied),
                # The story model has to read the text and the whole sketch.
                self.markup.positions - len(self.markup.vocabulary.encode(brief.text)) - 2,
            )
            for brief in briefs
        ]
        outputs = decode(self.sketch_model, self.actions, requests)
        return [
            (brief.sketch.filled_from(self.markup.read_sketch(output.tokens)), output)
            for brief, output in zip(briefs, outputs, strict=True)
        ]

    def write(self, briefs: Sequence[Brief]) -> list[list[str]]:
        """The sentences for each brief's whole sketch. Given ones come back as they were."""
        outputs = decode(self.story_model, self.actions, list(map(self.story_request, briefs)))
        return list(map(self._sentences, briefs, outputs))

    def story_request(self, brief: Brief) -> DecoderInput:
        markup, source = self.markup, self._story_source(brief.text, brief.sketch)
        template = markup.hinted(
            markup.story_template(self._given(brief), brief.sketch.order), brief.sketch
        )
        return self._request(brief, source, template, markup.positions, self._teller(brief))

    def sketch_output(self, story: Story, known: Sketch) -> Output:
        source = self._sketch_source(self.input_of(story), known)
        return Output.given(source, self.markup.sketch_template(story.sketch))

    def story_output(self, story: Story, sketch: Sketch) -> Output:
        source = self._story_source(self.input_of(story), sketch)
        return Output.given(source, self.markup.story_template(story.sentences, sketch.order))

    def score_sketches(self, stories: Sequence[Story], known: Sequence[Sketch]) -> Scores:
        """Eq. 2: each story's own sketch, given what is `known` of it."""
        return score(self.sketch_model, list(map(self.sketch_output, stories, known)))

    def score_stories(self, stories: Sequence[Story], sketches: Sequence[Sketch]) -> Scores:
        """Eq. 3: each story's sentences, but for an opening, given a sketch."""
        outputs = list(map(self.story_output, stories, sketches))
        return score(self.story_model, outputs, self.markup.first)

    def fits(self, text: str, sketch: Sketch, sentences: Sequence[str]) -> bool:
        """Whether the networks have room for this much, and for the least that is left to write."""
        templates = (
            self.markup.sketch_template(sketch),
            self.markup.story_template(sentences, sketch.order),
        )
        for_sketch, for_story = (sum(span.least_tokens for span in t) for t in templates)
        for_text = len(self.markup.vocabulary.encode(text)) + 3
        if not self.plans:
            for_sketch = 2 * len(sketch.events)
        elif self.manifest.mask_unit == "argument":  # Its blanks are longer than a least event.
            for_sketch += len(sketch.events)
        return max(for_text + for_sketch, for_story) <= self.markup.positions

    def holds(self, story: Story) -> bool:
        """Whether a whole annotated story fits. Most are too short to need tokenising."""
        text = self.input_of(story)
        size = len(" ".join([text, *story.sentences, *map(str, story.events or ())]).encode())
        if size + 6 * len(story.sentences) + 3 <= self.markup.positions:
            return True
        return self.fits(text, story.sketch, story.sentences)

    def can_learn(self, story: Story) -> bool:
        """Whether a story has an input, and a sentence to write for which there is room."""
        least = self.markup.first + 1
        is_long_enough = len(story.sentences) >= least and bool(self.input_of(story))
        return is_long_enough and self.holds(story.beginning(least))

    def cut(self, story: Story) -> Story:
        """The story up to the last sentence that the networks have room for."""
        length = longest_fitting(len(story.sentences), lambda n: self.holds(story.beginning(n)))
        return story.beginning(length)

    def _request(
        self,
        brief: Brief,
        source: list[int],
        template: list[Span],
        room: int,
        on_span: Callable[[Output], None] | None = None,
    ) -> DecoderInput:
        bans = self.markup.vocabulary.bans(brief.banned)
        abandoned = brief.listener.has_left if brief.listener else None
        return DecoderInput(
            source, template, room, brief.strategy, brief.seed, bans, on_span, abandoned
        )

    def _given(self, brief: Brief) -> list[str]:
        return [*[brief.text][: self.markup.first], *brief.sentences]

    def _sentences(self, brief: Brief, output: Output) -> list[str]:
        given = self._given(brief)
        return given + self.markup.read_sentences(output.tokens)[len(given) :]

    def _teller(self, brief: Brief) -> Callable[[Output], None] | None:
        if (listener := brief.listener) is None:
            return None
        return lambda output: listener.wrote(self._sentences(brief, output))

    def _sketch_source(self, text: str, sketch: Sketch) -> list[int]:
        # The opening's event is never shown in training: the opening itself says more.
        first = self.markup.first
        events = [None] * first + sketch.events[first:]
        return self.markup.source(text, Sketch(events=events, order=sketch.order))

    def _story_source(self, text: str, sketch: Sketch) -> list[int]:
        if not self.plans:
            sketch = Sketch.blank(sketch.order)
        # A generated sketch that used all its room can come back from text a few tokens longer.
        return self.markup.source(text, sketch)[: self.markup.positions]
