"""A small BERT over chains of phrases, and the features that it gives an ending."""

from collections.abc import Sequence
from pathlib import Path

import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional

from experiments.graphplan import LENGTH
from experiments.graphplan_paper.sizes import ChainsSize
from experiments.graphplan_paper.trainer import fit
from planners.graphplan.lexicon import Lexicon, Parts

MASK, UNKNOWN, RESERVED = 0, 1, 2
HIDE, HIDE_ALL = 0.15, 0.1
"""The chances that training masks another phrase too, and all: features read such chains."""
AT_ONCE = 1024

Chains = Sequence[Sequence[str]]


class MaskedLM(nn.Module):
    def __init__(self, lexicon: Lexicon, size: ChainsSize) -> None:
        super().__init__()
        self.size = size
        self._numbers = {p: n for n, p in enumerate(lexicon.phrases[: size.phrases], RESERVED)}
        config = transformers.BertConfig(
            vocab_size=len(self._numbers) + RESERVED,
            hidden_size=size.width,
            intermediate_size=2 * size.width,
            num_hidden_layers=size.layers,
            num_attention_heads=4,
            max_position_embeddings=LENGTH,
            pad_token_id=None,
        )
        self.bert = transformers.BertForMaskedLM(config)

    def learn(self, chains: Chains, valid: Chains, path: Path, seed: int) -> list[float]:
        """One phrase of a chain is predicted at a time. Validation takes each in turn."""
        held_out = self._tokens(valid).repeat_interleave(LENGTH, 0)
        places = torch.arange(len(held_out)) % LENGTH

        def loss(batch: Sequence[Sequence[str]]) -> Tensor:
            count = len(batch)
            hidden = (torch.rand(count, LENGTH) < HIDE) | (torch.rand(count, 1) < HIDE_ALL)
            asked = torch.randint(LENGTH, (count,))
            return -self._log_probs(self._tokens(batch), asked, hidden).mean()

        def validate() -> float:
            parts = map(self._log_probs, held_out.split(AT_ONCE), places.split(AT_ONCE))
            return -torch.cat(list(parts)).mean().item()

        return fit(self, chains, loss, validate, self.size.schedule, path, seed)

    @torch.no_grad()
    def features(self, questions: Sequence[Chains]) -> Tensor:
        """[question, ending, feature], from the phrases of a context and of its two endings.

        An ending's first phrase closes a chain. Its features are its state there, its
        log-probability, and last how much the context adds to that log-probability.
        """
        closed = [
            [*[None] * LENGTH, *context, ending[0] if ending else ""][-LENGTH:]
            for context, *endings in questions
            for ending in endings
        ]
        rows = []
        for tokens in self._tokens(closed).split(AT_ONCE):
            last = torch.full((len(tokens),), LENGTH - 1)
            alone = functional.pad(tokens[:, -1:], (LENGTH - 1, 0), value=MASK)
            given, prior = self._log_probs(tokens, last), self._log_probs(alone, last)
            state = self.bert.bert(tokens).last_hidden_state[:, -1]
            rows.append(torch.column_stack([state, given, given - prior]))
        return torch.cat(rows).unflatten(0, (-1, 2)).cpu()

    def _log_probs(self, tokens: Tensor, places: Tensor, hidden: Tensor | None = None) -> Tensor:
        """Of each row's token at its place, once that and the `hidden` ones are masked."""
        rows, masked = torch.arange(len(tokens)), tokens.clone()
        masked[rows, places] = MASK
        if hidden is not None:
            masked[hidden] = MASK
        logits = self.bert.cls(self.bert.bert(masked).last_hidden_state[rows, places])
        return -functional.cross_entropy(logits, tokens[rows, places], reduction="none")

    def _tokens(self, chains: Sequence[Sequence[str | None]]) -> Tensor:
        numbers = [list(map(self._number, chain)) for chain in chains]
        return torch.tensor(numbers, device=self.bert.device)

    def _number(self, phrase: str | None) -> int:
        """A rare phrase is known by its verb, and `None` is masked."""
        if phrase is None:
            return MASK
        return self._numbers.get(phrase) or self._numbers.get(
            str(Parts.of(phrase)._replace(tail="")), UNKNOWN
        )
