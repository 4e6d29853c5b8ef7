"""GraphPlan's writer: a causal language model that turns a title and a plan into a story.

    it reads     Lost keys <EOT> not opened <SEP> left <|endofinput|>
    and writes   not opened <cue> Mia could not open her door. <stop> left <cue> She had left ...

The input is the paper's. Each phrase is also forced again before its sentence, which is what lets
a short training run follow the plan.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from torch import nn

from planners.constraints import Actions, Span, finished_sentence
from planners.decoding import GREEDY, DecoderInput, SamplingParams, decode
from planners.graphplan.lexicon import Lexicon, title_of
from planners.listening import Listener
from planners.models.backbones import Likeness, Network, add_markup, load_backbone, positions
from planners.models.vocabulary import Vocabulary
from planners.scoring import Scores, score
from planners.sequences import Output, longest_fitting
from stories.story import Story

MAX_SENTENCE, MAX_TITLE = 64, 256
"""Tokens."""

MARKUP = {
    "<EOT>": Likeness(":", "plan"),
    "<SEP>": Likeness(",", "then"),
    "[MASK]": Likeness("...", "something"),
    "<|endofinput|>": Likeness("\n", "story"),
    "<cue>": Likeness(":", "sentence"),
    "<stop>": Likeness("\n", "next"),
}


@dataclass(frozen=True)
class Outline:
    title: str
    cues: Sequence[str | None]
    """For each sentence, its phrase in words, or `None` if that is masked."""
    sentences: Sequence[str] = ()
    """Those that are written already."""
    seed: int = 0
    strategy: SamplingParams = GREEDY
    banned: Sequence[str] = ()
    listener: Listener | None = None


class PlanWriter(nn.Module):
    def __init__(self, network: Network, tokenizer: Any) -> None:
        super().__init__()
        self.network = network
        self.vocabulary = Vocabulary(tokenizer, MARKUP)
        self.eval()

    @classmethod
    def load(cls, name: str) -> Self:
        """From a saved writer's folder, or from any backbone."""
        network, tokenizer = load_backbone(name, causal=True)
        add_markup(network, tokenizer, MARKUP)
        return cls(network, tokenizer)

    def save(self, folder: Path) -> None:
        self.network.save_pretrained(folder)
        self.vocabulary.tokenizer.save_pretrained(folder)

    @cached_property
    def actions(self) -> Actions:
        return Actions.of(self.vocabulary, self.network.config.vocab_size, self.network.device)

    def write(self, outlines: Sequence[Outline]) -> list[list[str]]:
        """A sentence for each cue. Given ones come back as they were."""
        outputs = decode(self.network, self.actions, list(map(self._request, outlines)))
        return list(map(self._sentences, outlines, outputs))

    def score(self, outlines: Sequence[Outline]) -> Scores:
        """The outlines' sentences, given their titles and cues."""
        return score(self.network, list(map(self.output, outlines)))

    def output(self, outline: Outline) -> Output:
        return Output.given(*self._layout(outline))

    def outline_of(
        self, story: Story, lexicon: Lexicon, plan: Sequence[str | None] = ()
    ) -> Outline:
        """A real story under a plan, by default its own, as far as there is room."""
        cues = [phrase and lexicon.spell(phrase) for phrase in plan or lexicon.phrases_of(story)]

        def beginning(length: int) -> Outline:
            return Outline(title_of(story), cues[:length], story.sentences[:length])

        if length := longest_fitting(len(cues), lambda length: self.fits(beginning(length))):
            return beginning(length)
        # A first sentence longer than the network's positions teaches what its start can.
        return Outline(title_of(story), cues[:1], [story.sentences[0][:100]])

    def fits(self, outline: Outline) -> bool:
        source, template = self._layout(outline)
        return len(source) + sum(span.least_tokens for span in template) <= positions(self.network)

    def _request(self, outline: Outline) -> DecoderInput:
        source, template = self._layout(outline)
        room, bans = positions(self.network) - len(source), self.vocabulary.bans(outline.banned)
        request = DecoderInput(source, template, room, outline.strategy, outline.seed, bans)
        if (listener := outline.listener) is None:
            return request
        return replace(
            request,
            on_span=lambda output: listener.wrote(self._sentences(outline, output)),
            is_cancelled=listener.has_left,
        )

    def _sentences(self, outline: Outline, output: Output) -> list[str]:
        stretches = self.vocabulary.split(output.tokens)
        written = [finished_sentence(text) for text, closer in stretches if closer == "<stop>"]
        return [*outline.sentences, *written[len(outline.sentences) :]]

    def _layout(self, outline: Outline) -> tuple[list[int], list[Span]]:
        token, encode = self.vocabulary.markup, self.vocabulary.encode
        cues = [[token["[MASK]"]] if cue is None else encode(cue) for cue in outline.cues]
        plan = [number for cue in cues for number in (*cue, token["<SEP>"])][:-1]
        source = [
            *encode(outline.title)[:MAX_TITLE],
            token["<EOT>"],
            *plan,
            token["<|endofinput|>"],
        ]
        given = dict(enumerate(map(encode, outline.sentences)))
        template = []
        for index, cue in enumerate(cues):
            template += [
                Span(token["<cue>"], segment=-1, given=cue),
                Span(token["<stop>"], index, given.get(index), "sentence", MAX_SENTENCE),
            ]
        return source, template
