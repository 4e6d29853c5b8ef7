"""The recurrent network of both the S2S planner and the RNN writer.

A bidirectional LSTM reads, and an LSTM with attention writes. The paper cites Bahdanau's attention,
which feeds each step's context to the next. Ours is a dot product after the recurrence, so that a
whole target is one LSTM call.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from basics.batches import batches
from experiments.graphplan_paper.sizes import Recurrent
from planners.sequences import padded, present

START = 0
"""The target token that precedes the first."""

State = tuple[Tensor, Tensor]


class Example(NamedTuple):
    source: Sequence[int]
    target: Sequence[int]
    weights: Sequence[float]
    """What each target token's loss is multiplied by. At 0 the token is only read."""


class Seq2Seq(nn.Module):
    def __init__(self, sources: int | None, targets: int, size: Recurrent) -> None:
        """`sources` and `targets` are the vocabularies' sizes; with `None` they are one."""
        super().__init__()
        self.targets = nn.Embedding(targets, size.embedding)
        self.sources = nn.Embedding(sources, size.embedding) if sources else self.targets
        self.encoder = nn.LSTM(
            size.embedding, size.width // 2, batch_first=True, bidirectional=True
        )
        self.decoder = nn.LSTM(size.embedding, size.width, batch_first=True)
        self.query = nn.Linear(size.width, size.width, bias=False)
        self.mix = nn.Linear(2 * size.width, size.embedding)
        self.bias = nn.Parameter(torch.zeros(targets))
        self.dropout = nn.Dropout(size.dropout)
        for table in (self.targets, self.sources):
            nn.init.normal_(table.weight, std=0.1)

    def loss(self, examples: Sequence[Example]) -> Tensor:
        """The weighted mean over tokens."""
        total, weight = self._sums(examples)
        return total / weight.clamp(min=1e-9)

    def mean_loss(self, examples: Sequence[Example]) -> float:
        sums = torch.tensor([self._sums(batch) for batch in batches(examples, 128)]).sum(0)
        return (sums[0] / sums[1]).item()

    @torch.no_grad()
    def decode(
        self, sources: Sequence[Sequence[int]], choose: Callable[[Tensor], Tensor | None]
    ) -> None:
        """Hand `choose` the logits [row, token] of each next token, until it returns none."""
        memory, mask, state = self._read(sources)
        tokens: Tensor | None = torch.full((len(sources),), START, device=memory.device)
        while tokens is not None:
            outputs, state = self._advance(tokens[:, None], state, memory, mask)
            tokens = choose(self._logits(outputs[:, 0]))

    def _sums(self, examples: Sequence[Example]) -> tuple[Tensor, Tensor]:
        sources, targets, weights = zip(*examples, strict=True)
        memory, mask, state = self._read(sources)
        tokens = padded([[START, *target] for target in targets], memory.device)
        outputs, _ = self._advance(tokens[:, :-1], state, memory, mask)
        grid = padded(weights, memory.device).float()
        scored = grid > 0
        logits = self._logits(outputs[scored])
        losses = functional.cross_entropy(logits, tokens[:, 1:][scored], reduction="none")
        return losses @ grid[scored], grid.sum()

    def _read(self, sources: Sequence[Sequence[int]]) -> tuple[Tensor, Tensor, State]:
        device = self.bias.device
        embedded = self.dropout(self.sources(padded(sources, device)))
        lengths = list(map(len, sources))
        packed = pack_padded_sequence(embedded, lengths, batch_first=True, enforce_sorted=False)
        memory, last = self.encoder(packed)
        hidden, cell = (torch.cat(list(directions), -1)[None] for directions in last)
        memory, _ = pad_packed_sequence(memory, batch_first=True)
        return memory, present(sources, device).bool(), (hidden, cell)

    def _advance(
        self, tokens: Tensor, state: State, memory: Tensor, mask: Tensor
    ) -> tuple[Tensor, State]:
        hidden, state = self.decoder(self.dropout(self.targets(tokens)), state)
        attention = (self.query(hidden) @ memory.mT).masked_fill(~mask[:, None], -torch.inf)
        both = torch.cat([hidden, attention.softmax(-1) @ memory], -1)
        return self.mix(self.dropout(both)), state

    def _logits(self, outputs: Tensor) -> Tensor:
        return functional.linear(outputs, self.targets.weight, self.bias)
