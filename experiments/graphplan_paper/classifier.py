"""A classifier of Story Cloze endings in the style of DiffNet (Cui et al. 2020).

Like DiffNet it sees an ending at three levels: in itself, aligned with the story, and set against
the other ending. It is not a reproduction, and its accuracy cannot be compared with the paper's:

- Words are the frozen states of a sentence encoder under one layer, where DiffNet trains a
  recurrent encoder over word vectors.
- The only features of a word are whether the story and the other ending hold it exactly.
- Alignment is plain dot-product attention, not attention over attention.
- A small network scores each ending, under cross-entropy, where DiffNet compares an ending with
  the story by cosine, under a hinge loss.
- Event features join the pooled levels. GraphPlan's paper does not say where it puts them.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from basics.batches import batches
from experiments.graphplan_paper.sizes import ClassifierSize
from experiments.graphplan_paper.trainer import fit
from planners.sequences import present

DROPOUT = 0.3


class Item(NamedTuple):
    texts: Sequence[Tensor]
    """The story and its two endings, each as [token, feature]."""
    events: Tensor
    """[ending, feature]; there may be no features."""
    answer: int


class Classifier(nn.Module):
    def __init__(self, like: Item, size: ClassifierSize) -> None:
        super().__init__()
        self.size, width = size, size.width
        self.word = nn.Linear(like.texts[0].shape[-1], width)
        self.with_story, self.with_rival = nn.Linear(3 * width, width), nn.Linear(3 * width, width)
        self.hidden, self.out = nn.Linear(4 * width, width), nn.Linear(width, 1)
        self.dropout = nn.Dropout(DROPOUT)
        # Zeros, so that with one seed every row of the table starts as the same classifier.
        self.events = nn.Parameter(torch.zeros(like.events.shape[-1], width))

    def forward(self, items: Sequence[Item]) -> Tensor:
        """[item, ending] logits."""
        story, *endings = (self._read([item.texts[part] for item in items]) for part in range(3))
        events = torch.stack([item.events for item in items]).to(self.events.device) @ self.events
        logits = []
        for place, (own, mask) in enumerate(endings):
            aligned = self.with_story(_compared(own, *story)).relu()
            contrasted = self.with_rival(_compared(own, *endings[1 - place])).relu()
            levels = [_pooled(level, mask) for level in (own, aligned, contrasted)]
            joined = self.dropout(torch.cat([*levels, levels[0] * _pooled(*story)], -1))
            logits.append(self.out((self.hidden(joined) + events[:, place]).relu()))
        return torch.cat(logits, -1)

    def learn(
        self, train: Sequence[Item], held_out: Sequence[Item], path: Path, seed: int
    ) -> list[float]:
        """The curve is of the share of held-out questions that are answered wrongly."""

        def loss(items: Sequence[Item]) -> Tensor:
            answers = torch.tensor([item.answer for item in items], device=self.events.device)
            return functional.cross_entropy(self(items), answers)

        def errors() -> float:
            return 1 - sum(self.is_right(held_out)) / len(held_out)

        return fit(self, train, loss, errors, self.size.schedule, path, seed)

    @torch.no_grad()
    def is_right(self, items: Sequence[Item]) -> list[bool]:
        choices = torch.cat([self(batch).argmax(-1) for batch in batches(items, 128)]).tolist()
        return [choice == item.answer for choice, item in zip(choices, items, strict=True)]

    def _read(self, texts: list[Tensor]) -> tuple[Tensor, Tensor]:
        device = self.events.device
        words = self.dropout(self.word(torch.cat(texts).to(device).float()).tanh())
        lengths = list(map(len, texts))
        mask = present([range(length) for length in lengths], device).bool()
        return pad_sequence(words.split(lengths), batch_first=True), mask


def _compared(own: Tensor, other: Tensor, mask: Tensor) -> Tensor:
    """Each word beside what it attends to in another text."""
    found = functional.scaled_dot_product_attention(own, other, other, mask[:, None])
    return torch.cat([own, own - found, own * found], -1)


def _pooled(words: Tensor, mask: Tensor) -> Tensor:
    return words.masked_fill(~mask[..., None], -torch.inf).amax(1)
