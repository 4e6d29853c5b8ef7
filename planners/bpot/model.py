"""BPOT's two networks: one plans a sketch, the other writes the story from it."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from torch import nn

from planners.backbones import Network, add_markup, load_backbone, positions
from planners.bpot.markup import Markup, markup_tokens
from planners.constraints import Actions
from planners.decoding import Request, decode
from planners.manifest import Manifest
from planners.scoring import Scores, score
from planners.sequences import Output
from stories.story import Sketch, Story


@dataclass(frozen=True)
class Brief:
    """What a story is to be made from."""

    text: str
    """The opening sentence or the prompt."""
    sketch: Sketch
    """The order wanted, and the events already settled."""
    temperature: float = 0.0
    seed: int = 0
    varied: bool = False
    """Whether to avoid recent verbs. Rollouts do not: the learner could not score that policy."""


class Bpot(nn.Module):
    def __init__(
        self, sketch_model: Network, story_model: Network, tokenizer: Any, manifest: Manifest
    ) -> None:
        super().__init__()
        self.sketch_model, self.story_model = sketch_model, story_model
        self.manifest = manifest
        self.markup = Markup(tokenizer, manifest.input == "opening", positions(sketch_model))
        self.eval()

    @classmethod
    def from_backbone(cls, name: str, manifest: Manifest) -> Self:
        network, tokenizer = load_backbone(name)
        add_markup(network, tokenizer, markup_tokens(tokenizer))
        return cls(network, copy.deepcopy(network), tokenizer, manifest)

    @classmethod
    def load(cls, folder: Path, manifest: Manifest) -> Self:
        sketch_model, tokenizer = load_backbone(str(folder.absolute() / "sketch"))
        story_model, _ = load_backbone(str(folder.absolute() / "story"))
        return cls(sketch_model, story_model, tokenizer, manifest)

    def save(self, folder: Path) -> None:
        for name, network in {"sketch": self.sketch_model, "story": self.story_model}.items():
            network.save_pretrained(folder / name)
            self.markup.vocabulary.tokenizer.save_pretrained(folder / name)
        self.manifest.write(folder)

    @cached_property
    def actions(self) -> Actions:
        size = self.sketch_model.config.vocab_size
        return Actions.of(self.markup.vocabulary, size, self.sketch_model.device)

    def input_of(self, story: Story) -> str:
        """The text that this story would be written from."""
        return story.sentences[0] if self.markup.first else story.prompt or story.title or ""

    def plan(self, briefs: Sequence[Brief]) -> list[tuple[Sketch, Output]]:
        """Fill in each brief's open events."""
        requests = []
        for brief in briefs:
            source = self._sketch_source(brief.text, brief.sketch)
            # The story model has to read the text and the whole sketch.
            room = self.markup.positions - len(self.markup.vocabulary.encode(brief.text)) - 2
            template = self.markup.sketch_template(brief.sketch, brief.varied)
            requests.append(Request(source, template, room, brief.temperature, brief.seed))
        planned = []
        for brief, output in zip(
            briefs, decode(self.sketch_model, self.actions, requests), strict=True
        ):
            read = self.markup.read_sketch(output.tokens)
            events = [old or new for old, new in zip(brief.sketch.events, read.events, strict=True)]
            planned.append((Sketch(events=list(events), order=read.order), output))
        return planned

    def write(self, briefs: Sequence[Brief]) -> list[list[str]]:
        """The sentences for each brief's whole sketch. An opening comes back as it was given."""
        first = self.markup.first
        requests = [
            Request(
                self._story_source(brief.text, brief.sketch),
                self.markup.story_template([brief.text][:first], brief.sketch.order),
                self.markup.positions,
                brief.temperature,
                brief.seed,
            )
            for brief in briefs
        ]
        outputs = decode(self.story_model, self.actions, requests)
        return [
            [brief.text][:first] + self.markup.read_sentences(output.tokens)[first:]
            for brief, output in zip(briefs, outputs, strict=True)
        ]

    def score_sketches(self, stories: Sequence[Story], known: Sequence[Sketch]) -> Scores:
        """Eq. 2: each story's own sketch, given what is `known` of it."""
        outputs = [
            Output.given(
                self._sketch_source(self.input_of(story), sketch),
                self.markup.sketch_template(story.sketch),
            )
            for story, sketch in zip(stories, known, strict=True)
        ]
        return score(self.sketch_model, outputs)

    def score_stories(self, stories: Sequence[Story], sketches: Sequence[Sketch]) -> Scores:
        """Eq. 3: each story's sentences, but for an opening, given a sketch."""
        outputs = [
            Output.given(
                self._story_source(self.input_of(story), sketch),
                self.markup.story_template(story.sentences, sketch.order),
            )
            for story, sketch in zip(stories, sketches, strict=True)
        ]
        return score(self.story_model, outputs, self.markup.first)

    def fits(self, text: str, sketch: Sketch, sentences: Sequence[str]) -> bool:
        """Whether the networks have room for this much, and for the least that is left to write."""
        templates = (
            self.markup.sketch_template(sketch),
            self.markup.story_template(sentences, sketch.order),
        )
        for_sketch, for_story = (sum(slot.least_tokens for slot in t) for t in templates)
        for_text = len(self.markup.vocabulary.encode(text)) + 3
        return max(for_text + for_sketch, for_story) <= self.markup.positions

    def holds(self, story: Story) -> bool:
        """Whether a whole annotated story fits. Most are too short to need tokenising."""
        text = self.input_of(story)
        size = len(" ".join([text, *story.sentences, *map(str, story.events or ())]).encode())
        if size + 5 * len(story.sentences) + 3 <= self.markup.positions:
            return True
        return self.fits(text, story.sketch, story.sentences)

    def _sketch_source(self, text: str, sketch: Sketch) -> list[int]:
        # The opening's event is never shown in training: the opening itself says more.
        first = self.markup.first
        events = [None] * first + sketch.events[first:]
        return self.markup.source(text, Sketch(events=events, order=sketch.order))

    def _story_source(self, text: str, sketch: Sketch) -> list[int]:
        # A generated sketch that used all its room can come back from text a few tokens longer.
        return self.markup.source(text, sketch)[: self.markup.positions]
