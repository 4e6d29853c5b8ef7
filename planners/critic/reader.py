"""The critic's reader: a frozen causal model that reads each sentence in its story, and alone."""

import threading
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain
from typing import NamedTuple

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from basics.errors import UserError
from planners.action_log_probs import Policy, action_log_probs, log_probs_of_states
from planners.models.backbones import load_backbone, positions
from planners.models.inference import for_reading
from planners.models.lora import without_adapter
from planners.models.output_layer import frozen_head
from planners.models.packing import ARCHITECTURES, is_packable, tree_states
from planners.models.vocabulary import Vocabulary
from stories.story import Story, heading, squeeze

WINDOW = 512
"""The most tokens in one row. A longer story is read in windows that overlap."""
TOKENS_AT_ONCE = {"cpu": 768, "cuda": 8192}
DEPTH = 2 / 3
"""Where the states are taken. They say most about meaning well before the last layer."""


class Passage(NamedTuple):
    """What one reading of one sentence gave. The first three have a value for each token."""

    tokens: Tensor
    log_probs: Tensor
    entropy: Tensor
    ending: Tensor
    """The log-probability that the text ends here, with a line break."""
    state: Tensor
    """The mean hidden state."""


class Reading(NamedTuple):
    in_story: Passage
    alone: Passage


class _Row(NamedTuple):
    context: list[int]
    sentences: list[list[int]]

    @property
    def tokens(self) -> list[int]:
        return [*self.context, *chain(*self.sentences)]


class Reader:
    def __init__(self, name: str, device: torch.device, quantise: bool = True) -> None:
        network, tokenizer = load_backbone(name, causal=True)
        if not is_packable(network):
            raise UserError(
                f"A critic's reader is one of {', '.join(ARCHITECTURES)}; {name} is not."
            )
        network = without_adapter(network, merge=True).to(device).eval().requires_grad_(False)
        self.network = for_reading(network) if quantise else network
        self._head = frozen_head(self.network)
        self.vocabulary = Vocabulary(tokenizer, ())
        self._lock = threading.Lock()  # A server's threads would all trip each other's hooks.
        self.window = min(WINDOW, positions(network))
        layers = next(m for m in self.network.modules() if isinstance(m, nn.ModuleList))
        self._layer = layers[round(DEPTH * len(layers)) - 1]

    @torch.no_grad()
    def read(self, stories: Sequence[Story]) -> list[list[Reading]]:
        """A reading of each sentence. Neighbouring stories share the work on a common start."""
        told = [[self._encode(sentence) for sentence in story.sentences] for story in stories]
        in_story = self._passages(list(chain(*map(self._windows, stories, told))))
        distinct = sorted({tuple(sentence) for sentence in chain(*told)})
        lead = [*self.vocabulary.start, *self.vocabulary.literal("...")]
        read_alone = self._passages([_Row(lead, [list(sentence)]) for sentence in distinct])
        alone = dict(zip(distinct, read_alone, strict=True))
        return [[Reading(next(in_story), alone[tuple(each)]) for each in own] for own in told]

    def _encode(self, text: str) -> list[int]:
        return self.vocabulary.encode(squeeze(text)[: 4 * self.window] or ".")[: self.window // 4]

    def _windows(self, story: Story, sentences: list[list[int]]) -> Iterator[_Row]:
        literal = self.vocabulary.literal
        lead = [*self.vocabulary.start, *literal("A short story")]
        if about := heading(story):
            lead += [*literal(" about"), *self._encode(about)]
        lead += literal(":")
        row = _Row(lead, [])
        for sentence in sentences:
            if len(row.tokens) + len(sentence) > self.window:
                yield row
                row = _Row(lead + row.tokens[-self.window // 4 :], [])
            row.sentences.append(sentence)
        yield row

    def _passages(self, rows: Sequence[_Row]) -> Iterator[Passage]:
        most = TOKENS_AT_ONCE.get(self.network.device.type, TOKENS_AT_ONCE["cpu"])
        batch, size = [], 0
        for number, row in enumerate(rows, start=1):
            batch.append(row)
            size += len(row.tokens)
            if size >= most or number == len(rows):
                yield from self._forward(batch)
                batch, size = [], 0

    def _forward(self, rows: Sequence[_Row]) -> Iterator[Passage]:
        inner: list[ArrayLike] = []
        with self._lock, self._layer.register_forward_hook(lambda *io: inner.append(io[-1])):
            last, paths = tree_states(self.network, [row.tokens for row in rows])
        spans = [
            path[end - len(sentence) - 1 : end]
            for row, path in zip(rows, paths, strict=True)
            for sentence, end in zip(row.sentences, _ends(row), strict=True)
        ]
        sentences = [sentence for row in rows for sentence in row.sentences]
        tokens = torch.tensor([*chain(*sentences)])
        predicting = [node for span in spans for node in span[:-1]]
        breaks = torch.full((len(spans),), self.vocabulary.literal("\n")[-1])
        endings, _ = self._log_probs(last[[span[-1] for span in spans]], breaks)
        per_token = tokens, *self._log_probs(last[predicting], tokens)
        sizes, states = list(map(len, sentences)), torch.as_tensor(inner[0]).flatten(0, -2)
        states = nn.functional.normalize(states.float()).cpu()
        for span, ending, *own in zip(
            spans, endings, *(each.split(sizes) for each in per_token), strict=True
        ):
            yield Passage(own[0], own[1], own[2], ending, states[span[1:]].mean(0))

    def _log_probs(self, states: Tensor, tokens: Tensor) -> list[Tensor]:
        """And the entropies."""
        tokens = tokens.to(states.device)
        if self._head is None:
            logits = self.network.get_output_embeddings()(states)
            found = action_log_probs(Policy(), logits, tokens, tokens)
        else:
            found = log_probs_of_states(Policy(), states, self._head, tokens, tokens)
        return [each.cpu() for each in found]


def _ends(row: _Row) -> list[int]:
    return list(accumulate(map(len, row.sentences), initial=len(row.context)))[1:]
