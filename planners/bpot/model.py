"""BPOT's two networks: one plans a sketch, the other writes the story from it."""

import copy
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import torch
from torch import nn

from basics.errors import UserError, excerpt
from planners.bpot.markup import Markup, markup_tokens
from planners.constraints import Actions
from planners.decoding import DecoderInput, decode
from planners.models.backbones import Network, add_markup, load_backbone, positions
from planners.models.int8 import quantise
from planners.models.manifest import Manifest
from planners.request import GenerationRequest
from planners.scoring import Scores, score
from planners.sequences import Output, longest_fitting
from stories.story import Sketch, Story

SKETCH, STORY = "sketch", "story"
"""The sub-folders of a model folder."""


class Bpot(nn.Module):
    """With `plan=none`, which is the paper's plain BART baseline, there is no sketch model."""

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
        """Move to the device for generating. `auto` uses int8 weights where they are faster."""
        if precision not in ("auto", "fp32"):
            raise UserError(
                f"precision must be auto or fp32, not {excerpt(precision)}.", "precision"
            )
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

    def plan(self, requests: Sequence[GenerationRequest]) -> list[tuple[Sketch, Output]]:
        """Fill in the open events of each request's `plan`, sampling at its `temperature`."""
        if not self.plans:
            return [(request.plan, Output(())) for request in requests]
        outputs = decode(self.sketch_model, self.actions, list(map(self.sketch_input, requests)))
        return [
            (request.plan.filled_from(self.markup.read_sketch(output.tokens)), output)
            for request, output in zip(requests, outputs, strict=True)
        ]

    def write(self, requests: Sequence[GenerationRequest]) -> list[list[str]]:
        """Write the sentences of each request's `plan`, sampling at its `story_temperature`."""
        outputs = decode(self.story_model, self.actions, list(map(self.story_input, requests)))
        return list(map(self._sentences, requests, outputs))

    def sketch_input(self, request: GenerationRequest) -> DecoderInput:
        markup, source = self.markup, self._sketch_source(request.text, request.plan)
        # The story model has to read the text and the whole sketch.
        room = markup.positions - len(markup.vocabulary.encode(request.text)) - 2
        template = markup.sketch_template(request.plan, request.vary_verbs)
        inputs = DecoderInput(source, template, room)
        return inputs.with_options(request, request.temperature, markup.vocabulary)

    def story_input(self, request: GenerationRequest) -> DecoderInput:
        markup, source = self.markup, self._story_source(request.text, request.plan)
        template = markup.story_template(self.given_sentences(request), request.plan.order)
        inputs = DecoderInput(source, markup.hinted(template, request.plan), markup.positions)
        read = partial(self._sentences, request)
        return inputs.with_options(request, request.story_temperature, markup.vocabulary, read)

    def given_sentences(self, request: GenerationRequest) -> list[str]:
        """The opening, if the model starts from one, and the sentences that follow it so far."""
        return [request.text] * self.markup.first + request.sentences

    def sketch_output(self, story: Story, known: Sketch) -> Output:
        source = self._sketch_source(self.input_of(story), known)
        return Output.given(source, self.markup.sketch_template(story.sketch))

    def story_output(self, story: Story, sketch: Sketch) -> Output:
        source = self._story_source(self.input_of(story), sketch)
        return Output.given(source, self.markup.story_template(story.sentences, sketch.order))

    def score_sketches(self, stories: Sequence[Story], known: Sequence[Sketch]) -> Scores:
        """Score each story's own sketch, given what is `known` of it (eq. 2)."""
        return score(self.sketch_model, list(map(self.sketch_output, stories, known)))

    def score_stories(self, stories: Sequence[Story], sketches: Sequence[Sketch]) -> Scores:
        """Score each story's sentences after the opening, given a sketch (eq. 3)."""
        outputs = list(map(self.story_output, stories, sketches))
        return score(self.story_model, outputs, self.markup.first)

    def fits(self, text: str, sketch: Sketch, sentences: Sequence[str]) -> bool:
        """Whether the networks have room for what is given, and for the shortest completion."""
        templates = (
            self.markup.sketch_template(sketch),
            self.markup.story_template(sentences, sketch.order),
        )
        for_sketch, for_story = (sum(span.least_tokens for span in t) for t in templates)
        for_text = len(self.markup.vocabulary.encode(text)) + 3
        if not self.plans:
            for_sketch = 2 * len(sketch.events)
        elif (
            self.manifest.mask_unit == "argument"
        ):  # Its blanks are longer than the shortest event.
            for_sketch += len(sketch.events)
        return max(for_text + for_sketch, for_story) <= self.markup.positions

    def holds(self, story: Story) -> bool:
        """Whether a whole annotated story fits. A count of bytes usually saves tokenising it."""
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

    def _sentences(self, request: GenerationRequest, output: Output) -> list[str]:
        given = request.typed_sentences or self.given_sentences(request)
        return given + self.markup.read_sentences(output.tokens)[len(given) :]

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
