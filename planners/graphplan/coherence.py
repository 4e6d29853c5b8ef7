"""The event-event and input-event coherence models (the paper's figure 3).

They depart from it in ways that held-out accuracy asked for. Both end in a dot product rather than
in layers over a concatenation, and they share one phrase network, whose verbs and bracketed words
have the same embeddings as a title's words. Event-event coherence is ordered: earlier, then later.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from planners.graphplan.lexicon import Lexicon, Parts

OWN_EMBEDDING_FROM = 10
"""A phrase that occurs less often has no embedding of its own, only those of its parts."""


class Coherence(nn.Module):
    def __init__(self, lexicon: Lexicon, width: int, dropout: float = 0.0) -> None:
        super().__init__()
        parts = [Parts.of(phrase) for phrase in lexicon.phrases]
        stems = dict.fromkeys([*lexicon.terms, *(s for p in parts for s in (p.verb, p.tail) if s)])
        # Row 0 of both tables is for what is absent or unknown.
        self.stem_numbers = {stem: number for number, stem in enumerate(stems, start=1)}
        common = lexicon.phrases[: sum(count >= OWN_EMBEDDING_FROM for count in lexicon.counts)]
        self._wholes = {phrase: number for number, phrase in enumerate(common, start=1)}

        self.stems = nn.Embedding(len(stems) + 1, width, padding_idx=0)
        self.wholes = nn.Embedding(len(common) + 1, width, padding_idx=0)
        self.negation = nn.Parameter(torch.zeros(width))
        self.compose = nn.Sequential(
            nn.Linear(2 * width, width), nn.Tanh(), nn.Linear(width, width)
        )
        self.as_earlier, self.as_later, self.as_wanted, self.as_input = (
            nn.Linear(width, width) for _ in range(4)
        )
        self.dropout = nn.Dropout(dropout)
        with torch.no_grad():
            self.stems.weight.mul_(0.02)
            self.wholes.weight.zero_()
            for view in (self.as_earlier, self.as_later, self.as_wanted, self.as_input):
                nn.init.eye_(view.weight)

    def parts(self, phrases: Sequence[str]) -> Tensor:
        """The [phrase, 4] numbers that `embed` reads. The phrases need not be known ones."""
        rows, stem = [], self.stem_numbers.get
        for phrase in phrases:
            negated, verb, tail = Parts.of(phrase)
            rows.append((negated, stem(verb, 0), stem(tail, 0), self._wholes.get(phrase, 0)))
        return torch.tensor(rows, dtype=torch.long).reshape(-1, 4)

    def embed(self, parts: Tensor) -> Tensor:
        negated, verb, tail, whole = parts.unbind(-1)
        verb, tail = self.stems(verb), self.stems(tail)
        summed = verb + tail + self.wholes(whole) + negated[..., None] * self.negation
        return self.dropout(summed + self.compose(torch.cat([verb, tail], dim=-1)))

    def read(self, terms: Tensor) -> Tensor:
        """Embed inputs, which are given as [..., place] term numbers and padded with -1."""
        count = (terms >= 0).sum(-1, keepdim=True).clamp(min=1)
        return self.as_input(self.dropout(self.stems(terms + 1).sum(-2) / count.sqrt()))

    def event_logits(self, earlier: Tensor, later: Tensor) -> Tensor:
        """f_event before its sigmoid, for every pair of two sets of embedded phrases."""
        return self.as_earlier(earlier) @ self.as_later(later).mT

    def input_logits(self, inputs: Tensor, phrases: Tensor) -> Tensor:
        """f_input before its sigmoid, for every input and embedded phrase."""
        return inputs @ self.as_wanted(phrases).mT
