"""BPOT's networks: one plans a sketch, and one writes the story from it. They may be the same."""

import copy
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import torch
from torch import nn

from basics.errors import UserError, excerpt
from planners.bpot.markup import Markup, StoryInput
from planners.bpot.text_markup import TextMarkup
from planners.bpot.token_markup import TokenMarkup, markup_tokens
from planners.constraints import Actions
from planners.decoding import DecoderInput, PrefixCache, decode
from planners.models import backbones
from planners.models.backbones import Network, is_causal, load_backbone
from planners.models.inference import optimise_for_serving
from planners.models.manifest import Manifest
from planners.request import GenerationRequest
from planners.scoring import Scores, score
from planners.sequences import Output, longest_fitting, with_given
from stories.story import Sketch, Story, heading

SKETCH, STORY = "sketch", "story"
"""The sub-folders of a model folder. A network that both plans and writes is stored as `story`."""


class Bpot(nn.Module):
    """With `plan=none`, which is the paper's plain BART baseline, there is no sketch model."""

    def __init__(
        self, sketch_model: Network, story_model: Network, tokenizer: Any, manifest: Manifest
    ) -> None:
        super().__init__()
        self.manifest, self.plans = manifest, manifest.plan != "none"
        self.sketch_model: Network = sketch_model if self.plans else None
        self.story_model = story_model
        room = min(map(backbones.positions, self.children()))
        kind = TextMarkup if is_causal(story_model) else TokenMarkup
        self.markup: Markup = kind(tokenizer, manifest, room)
        self.eval()

    @classmethod
    def from_backbone(cls, name: str, manifest: Manifest, share_network: bool = True) -> Self:
        network, tokenizer = load_backbone(name)
        if not is_causal(network):
            backbones.add_markup(network, tokenizer, markup_tokens(tokenizer))
        is_shared = share_network and is_causal(network)
        return cls(network, network if is_shared else copy.deepcopy(network), tokenizer, manifest)

    @classmethod
    def load(cls, folder: Path, manifest: Manifest) -> Self:
        story_model, tokenizer = load_backbone(str(folder.absolute() / STORY))
        sketch_model = story_model
        if manifest.plan != "none" and ((folder / SKETCH).exists() or not is_causal(story_model)):
            sketch_model, _ = load_backbone(str(folder.absolute() / SKETCH))
        return cls(sketch_model, story_model, tokenizer, manifest)

    def ready(self, device: torch.device, precision: str) -> Self:
        """Move to the device for generating. `auto` uses int8 or bf16 where they are faster."""
        if precision not in ("auto", "fp32"):
            raise UserError(
                f"precision must be auto or fp32, not {excerpt(precision)}.", "precision"
            )
        for network in self.to(device).children():
            optimise_for_serving(network, precision)
        return self

    def save(self, folder: Path) -> None:
        tokenizer = self.markup.vocabulary.tokenizer
        if self.plans and not self.shares_network:
            backbones.save_backbone(self.sketch_model, tokenizer, folder / SKETCH)
        backbones.save_backbone(self.story_model, tokenizer, folder / STORY)
        self.manifest.describing(self.story_model).write(folder)

    @property
    def shares_network(self) -> bool:
        return self.sketch_model is self.story_model

    @property
    def networks(self) -> tuple[str, ...]:
        """The name of each distinct network, with the one that plans first."""
        return tuple(name for name, _ in self.named_children())

    @cached_property
    def actions(self) -> Actions:
        size = self.story_model.config.get_text_config().vocab_size
        return Actions.of(self.markup.vocabulary, size, self.story_model.device)

    def input_of(self, story: Story) -> StoryInput:
        """What this story would be written from. A model that takes any input prefers a prompt."""
        prompt, kind = heading(story), self.manifest.input
        is_opening = kind == "opening" or (kind == "any" and not prompt)
        return StoryInput(story.sentences[0] if is_opening else prompt, is_opening)

    def requested_input(self, request: GenerationRequest) -> StoryInput:
        is_opening = (request.input_kind or self.manifest.input) == "opening"
        return StoryInput(request.text, is_opening, request.goes_on)

    def request_for(self, story: Story, **options: Any) -> GenerationRequest:
        """A request to write from this story's input."""
        text, is_opening, _ = self.input_of(story)
        kind = "opening" if is_opening else "prompt"
        return GenerationRequest(text=text, input_kind=kind, **options)

    def plan(
        self, requests: Sequence[GenerationRequest], cache: PrefixCache | None = None
    ) -> list[tuple[Sketch, Output]]:
        """Fill in the open events of each request's `plan`, sampling at its `temperature`."""
        if not self.plans:
            return [(request.plan, Output(())) for request in requests]
        inputs = list(map(self.sketch_input, requests))
        shared = cache if self.shares_network else None
        outputs = decode(self.sketch_model, self.actions, inputs, shared)
        return [
            (request.plan.filled_from(self.markup.read_events(output)), output)
            for request, output in zip(requests, outputs, strict=True)
        ]

    def write(
        self, requests: Sequence[GenerationRequest], cache: PrefixCache | None = None
    ) -> list[tuple[list[str], Output]]:
        """Write the sentences of each request's `plan`, sampling at its `story_temperature`."""
        inputs = list(map(self.story_input, requests))
        outputs = decode(self.story_model, self.actions, inputs, cache)
        return list(zip(map(self._sentences, requests, outputs), outputs, strict=True))

    def sketch_input(self, request: GenerationRequest) -> DecoderInput:
        input, plan = self.requested_input(request), request.plan
        inputs = DecoderInput(*self.markup.sketch_layout(input, plan, plan, request.vary_verbs))
        return inputs.with_options(request, request.temperature, self.markup.vocabulary)

    def story_input(self, request: GenerationRequest) -> DecoderInput:
        markup, input, given = self.markup, self.requested_input(request), self.given(request)
        source, template, room = markup.story_layout(input, request.plan, given)
        inputs = DecoderInput(source, markup.hinted(template, request.plan), room)
        read = partial(self._sentences, request)
        return inputs.with_options(request, request.story_temperature, markup.vocabulary, read)

    def given(self, request: GenerationRequest) -> list[str | None]:
        """The opening, if the request has one, and the sentences that follow it so far."""
        return [request.text] * self.requested_input(request).first + request.sentences

    def sketch_output(self, story: Story, known: Sketch) -> Output:
        """The story's own sketch, given what is `known` of it (eq. 2)."""
        return self.markup.sketch_layout(self.input_of(story), known, story.sketch).output()

    def story_output(self, story: Story, sketch: Sketch) -> Output:
        """The story's sentences, given a sketch (eq. 3)."""
        return self.markup.story_layout(self.input_of(story), sketch, story.sentences).output()

    def score_stories(self, stories: Sequence[Story], sketches: Sequence[Sketch]) -> Scores:
        return score(self.story_model, list(map(self.story_output, stories, sketches)))

    def score(self, sketches: Sequence[Output], stories: Sequence[Output]) -> tuple[Scores, Scores]:
        """A shared network scores both in one pass, in which a story continues from its sketch."""
        if self.shares_network:
            story, sketch = score(self.story_model, [*stories, *sketches]).split(len(stories))
            return sketch, story
        story = score(self.story_model, stories)
        return score(self.sketch_model, sketches), story

    def holds(self, story: Story) -> bool:
        """Whether a whole annotated story fits. A count of bytes usually saves tokenising it."""
        input, events = self.input_of(story), list(map(str, story.events or ()))
        size = len(" ".join([input.text, *story.sentences, *events, *events]).encode())
        if size + 50 * (len(story.sentences) + 1) <= self.markup.positions:
            return True
        return self.markup.fits(input, story.sketch, story.sentences)

    def can_learn(self, story: Story) -> bool:
        """Whether a story has an input, and a sentence to write for which there is room."""
        input = self.input_of(story)
        is_long_enough = len(story.sentences) > input.first and bool(input.text)
        return is_long_enough and self.holds(story.beginning(input.first + 1))

    def cut(self, story: Story) -> Story:
        """The story up to the last sentence that the networks have room for."""
        length = longest_fitting(len(story.sentences), lambda n: self.holds(story.beginning(n)))
        return story.beginning(length)

    def _sentences(self, request: GenerationRequest, output: Output) -> list[str]:
        opening = [request.text] * self.requested_input(request).first
        given = request.typed_sentences or self.given(request)
        return with_given(given, opening + self.markup.read_sentences(output))
