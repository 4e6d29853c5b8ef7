"""A key-value cache that is updated in place, and attention over it for each token.

Both of attention's products are weighted sums of a table's rows, which `embedding_bag` takes in
place and adds up in order. No token is padded, so rounding does not depend on the batch.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional

ROUND = 16
"""Capacities are multiples of this, so that sums over positions fill whole vector registers."""
TOKENS_AT_ONCE = 512
"""Bounds the memory that a long given text takes."""


class AttentionIndex(NamedTuple):
    """The cache rows that some tokens read, in every layer. Each field is [token, head, row]."""

    keys: Tensor
    values: Tensor
    penalty: Tensor
    """-inf where a position is not attended to."""


@dataclass
class KVCache:
    """The keys and values of one layer. Each slot holds one sequence.

    They are fp32 whatever the weights are, since `embedding_bag` gives scores in its table's type.
    """

    keys: Tensor
    """[slot, head, width, position]"""
    values: Tensor
    """[slot, head, position, width]"""

    @classmethod
    def empty(cls, slots: int, heads: int, positions: int, like: Tensor) -> Self:
        """`like` is [token, heads × width]."""
        width, positions = like.shape[1] // heads, positions + -positions % ROUND
        return cls(
            like.new_zeros(slots, heads, width, positions, dtype=torch.float32),
            like.new_zeros(slots, heads, positions, width, dtype=torch.float32),
        )

    @property
    def capacity(self) -> int:
        return self.keys.shape[3]

    def fit(self, slots: int, positions: int) -> None:
        """Resize if there is too little room, or far too much: attention reads every position."""
        positions += -positions % ROUND
        if slots > len(self.keys) or not positions <= self.capacity <= 2 * positions:
            more, longer = slots + -slots % 4 - len(self.keys), positions - self.capacity
            self.keys = functional.pad(self.keys, (0, longer, 0, 0, 0, 0, 0, more))
            self.values = functional.pad(self.values, (0, 0, 0, longer, 0, 0, 0, more))

    def copy(self, slot: int, to: int) -> None:
        self.keys[to], self.values[to] = self.keys[slot], self.values[slot]

    def write(self, slots: Tensor, places: Tensor, keys: Tensor, values: Tensor) -> None:
        heads = self.keys.shape[1], -1
        self.keys[slots, :, :, places] = keys.float().unflatten(1, heads)
        self.values[slots, :, places] = values.float().unflatten(1, heads)

    def index(self, slots: Tensor, lasts: Tensor) -> AttentionIndex:
        """Make each token attend to its slot, up to and including its position in `lasts`."""
        _, heads, width, capacity = self.keys.shape
        numbers = torch.arange(max(heads, width, capacity), device=slots.device)
        tables = (slots[:, None] * heads + numbers[:heads])[..., None]
        places, lasts = numbers[:capacity], lasts[:, None, None]
        return AttentionIndex(
            tables * width + numbers[:width],
            # Unused positions weigh nothing, and point at a row that has just been read.
            tables * capacity + places.minimum(lasts),
            torch.where(places > lasts, -torch.inf, 0),
        )

    def attend(self, index: AttentionIndex, queries: Tensor) -> Tensor:
        scores = _mix(self.keys, index.keys, queries.float() * self.keys.shape[2] ** -0.5)
        mixed = _mix(self.values, index.values, scores.add_(index.penalty).softmax(2))
        return mixed.flatten(1).to(queries.dtype)


def _mix(table: Tensor, rows: Tensor, weights: Tensor) -> Tensor:
    """The weighted sums [token, head, column] of the table's `rows` [token, head, row]."""
    bags = rows.flatten(0, 1)
    sums = functional.embedding_bag(
        bags, table.flatten(0, 2), mode="sum", per_sample_weights=weights.reshape(bags.shape)
    )
    return sums.unflatten(0, rows.shape[:2])
