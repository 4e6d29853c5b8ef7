"""GraphPlan's writer: a causal language model that turns a title and a plan into a story.

    it reads     Lost keys <EOT> not opened <SEP> left <|endofinput|>
    and writes   not opened <cue> Mia could not open her door. <stop> left <cue> She had left ...

The input is the paper's. Each phrase is also forced again before its sentence, which is what lets
a short training run follow the plan.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from torch import nn

from planners.backbones import Likeness, Network, add_markup, load_backbone, positions
from planners.constraints import Actions, Slot, finished_sentence
from planners.decoding import Request, decode
from planners.scoring import Scores, score
from planners.sequences import Output
from planners.vocabulary import Vocabulary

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

    def write(self, outlines: Sequence[Outline], temperature: float) -> list[list[str]]:
        requests = []
        for outline in outlines:
            source, template = self._layout(outline)
            room = positions(self.network) - len(source)
            requests.append(Request(source, template, room, temperature, outline.seed))
        stories = map(
            self.vocabulary.split, (o.tokens for o in decode(self.network, self.actions, requests))
        )
        return [
            [finished_sentence(t) for t, closer in story if closer == "<stop>"] for story in stories
        ]

    def score(self, outlines: Sequence[Outline]) -> Scores:
        """The outlines' sentences, given their titles and cues."""
        return score(self.network, [Output.given(*self._layout(outline)) for outline in outlines])

    def fits(self, outline: Outline) -> bool:
        source, template = self._layout(outline)
        return len(source) + sum(slot.least_tokens for slot in template) <= positions(self.network)

    def _layout(self, outline: Outline) -> tuple[list[int], list[Slot]]:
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
                Slot(token["<cue>"], segment=-1, given=cue),
                Slot(token["<stop>"], index, given.get(index), "sentence", MAX_SENTENCE),
            ]
        return source, template
