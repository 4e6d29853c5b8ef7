"""GraphPlan's writer: a causal language model that turns a title and a plan into a story.

    it reads     Lost keys <EOT> not opened <SEP> left <|endofinput|>
    and writes   not opened <cue> Mia could not open her door. <stop> left <cue> She had left ...

The input is the paper's. Each phrase is also forced again before its sentence, which is what lets
a short training run follow the plan.
"""

from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

from torch import nn

from planners.constraints import Actions, Span, finished_sentence
from planners.decoding import DecoderInput, decode
from planners.graphplan.lexicon import Lexicon, title_of
from planners.models.backbones import (
    Network,
    TokenInit,
    add_markup,
    load_backbone,
    positions,
    save_backbone,
)
from planners.models.vocabulary import Vocabulary
from planners.request import GenerationRequest
from planners.scoring import Scores, score
from planners.sequences import Output, longest_fitting, with_given
from stories.story import Story

MAX_SENTENCE, MAX_TITLE = 64, 256
"""The most tokens that are written for a sentence, and that are read of a title."""

MARKUP = {
    "<EOT>": TokenInit(":", "plan"),
    "<SEP>": TokenInit(",", "then"),
    "[MASK]": TokenInit("...", "something"),
    "<|endofinput|>": TokenInit("\n", "story"),
    "<cue>": TokenInit(":", "sentence"),
    "<stop>": TokenInit("\n", "next"),
}


class PlanWriter(nn.Module):
    def __init__(self, network: Network, tokenizer: Any) -> None:
        super().__init__()
        self.network = network
        self.vocabulary = Vocabulary(tokenizer, MARKUP)
        self.eval()

    @classmethod
    def load(cls, name: str) -> Self:
        """Load a saved writer's folder, or start from any causal language model."""
        network, tokenizer = load_backbone(name, causal=True)
        add_markup(network, tokenizer, MARKUP)
        return cls(network, tokenizer)

    def save(self, folder: Path) -> None:
        save_backbone(self.network, self.vocabulary.tokenizer, folder)

    @cached_property
    def actions(self) -> Actions:
        return Actions.of(self.vocabulary, self.network.config.vocab_size, self.network.device)

    def write(self, requests: Sequence[GenerationRequest]) -> list[tuple[list[str], Output]]:
        """Write a sentence for each cue. Sentences that are given come back unchanged."""
        outputs = decode(self.network, self.actions, list(map(self._decoder_input, requests)))
        return list(zip(map(self._sentences, requests, outputs), outputs, strict=True))

    def score(self, requests: Sequence[GenerationRequest]) -> Scores:
        """Score the requests' sentences, given their titles and cues."""
        return score(self.network, list(map(self.output, requests)))

    def output(self, request: GenerationRequest) -> Output:
        return Output.given(*self._layout(request))

    def request_for(
        self, story: Story, lexicon: Lexicon, plan: Sequence[str | None] = ()
    ) -> GenerationRequest:
        """As much of a real story as fits, as a request with this plan or else with its own."""
        cues = [phrase and lexicon.spell(phrase) for phrase in plan or lexicon.phrases_of(story)]
        whole = GenerationRequest(text=title_of(story))

        def beginning(length: int) -> GenerationRequest:
            return whole.replace(cues=cues[:length], sentences=story.sentences[:length])

        if length := longest_fitting(len(cues), lambda length: self.fits(beginning(length))):
            return beginning(length)
        # Even the first sentence is too long for the network, so only its start is used.
        return whole.replace(cues=cues[:1], sentences=[story.sentences[0][:100]])

    def fits(self, request: GenerationRequest) -> bool:
        source, template = self._layout(request)
        return len(source) + sum(span.least_tokens for span in template) <= positions(self.network)

    def _decoder_input(self, request: GenerationRequest) -> DecoderInput:
        source, template = self._layout(request)
        inputs = DecoderInput(source, template, positions(self.network) - len(source))
        read = partial(self._sentences, request)
        return inputs.with_options(request, request.story_temperature, self.vocabulary, read)

    def _sentences(self, request: GenerationRequest, output: Output) -> list[str]:
        stretches = self.vocabulary.split(output.tokens)
        texts = (text for text, closer in stretches if closer == "<stop>")
        written = [finished_sentence(text, at in output.cut) for at, text in enumerate(texts)]
        return with_given(request.typed_sentences or request.sentences, written)

    def _layout(self, request: GenerationRequest) -> tuple[list[int], list[Span]]:
        token, encode = self.vocabulary.markup, self.vocabulary.encode
        cues = [[token["[MASK]"]] if cue is None else encode(cue) for cue in request.cues]
        plan = [number for cue in cues for number in (*cue, token["<SEP>"])][:-1]
        title = encode(request.text)[:MAX_TITLE]
        source = [*title, token["<EOT>"], *plan, token["<|endofinput|>"]]
        given = {at: encode(text) for at, text in enumerate(request.sentences) if text is not None}
        template = []
        for index, cue in enumerate(cues):
            template += [
                Span(token["<cue>"], segment=-1, given=cue),
                Span(token["<stop>"], index, given.get(index), "sentence", MAX_SENTENCE),
            ]
        return source, template
