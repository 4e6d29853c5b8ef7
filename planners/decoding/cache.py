"""Keys and values that stay where they are, and attention over them, a token at a time.

Both of attention's products are weighted sums of a table's rows, which `embedding_bag` takes in
place and adds up in order. So no token is padded, and none's rounding depends on its batch.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional

ROUND = 16
"""Capacities are its multiples, so that sums over positions fill whole vector registers."""


class Reach(NamedTuple):
    """The rows that some tokens read, alike in every layer. Each is [token, head, row]."""

    keys: Tensor
    values: Tensor
    penalty: Tensor
    """-inf where a position is not attended to."""


@dataclass
class Cache:
    """One layer's. A slot holds one run of tokens."""

    keys: Tensor
    """[slot, head, width, position]"""
    values: Tensor
    """[slot, head, position, width]"""

    @classmethod
    def empty(cls, slots: int, heads: int, positions: int, like: Tensor) -> Self:
        """`like` is [token, heads × width]."""
        width, positions = like.shape[1] // heads, positions + -positions % ROUND
        return cls(
            like.new_zeros(slots, heads, width, positions),
            like.new_zeros(slots, heads, positions, width),
        )

    def resize(self, slots: int, positions: int) -> None:
        more, longer = slots - len(self.keys), positions - self.keys.shape[3]
        self.keys = functional.pad(self.keys, (0, longer, 0, 0, 0, 0, 0, more))
        self.values = functional.pad(self.values, (0, 0, 0, longer, 0, 0, 0, more))

    def copy(self, slot: int, to: int) -> None:
        self.keys[to], self.values[to] = self.keys[slot], self.values[slot]

    def write(self, slots: Tensor, places: Tensor, keys: Tensor, values: Tensor) -> None:
        heads = self.keys.shape[1], -1
        self.keys[slots, :, :, places] = keys.unflatten(1, heads)
        self.values[slots, :, places] = values.unflatten(1, heads)

    def reach(self, slots: Tensor, lasts: Tensor) -> Reach:
        """Each token attends to its slot, up to and including a last position."""
        _, heads, width, capacity = self.keys.shape
        numbers = torch.arange(max(heads, width, capacity), device=slots.device)
        tables = (slots[:, None] * heads + numbers[:heads])[..., None]
        places, lasts = numbers[:capacity], lasts[:, None, None]
        return Reach(
            tables * width + numbers[:width],
            # Unused positions weigh nothing, and point at a row that has just been read.
            tables * capacity + places.minimum(lasts),
            torch.where(places > lasts, -torch.inf, 0).to(self.keys.dtype),
        )

    def attend(self, reach: Reach, queries: Tensor) -> Tensor:
        scores = _mix(self.keys, reach.keys, queries * self.keys.shape[2] ** -0.5)
        return _mix(self.values, reach.values, scores.add_(reach.penalty).softmax(2)).flatten(1)


def _mix(table: Tensor, rows: Tensor, weights: Tensor) -> Tensor:
    """[token, head, row] numbers of the table's rows, to [token, head, column] weighted sums."""
    bags = rows.flatten(0, 1)
    sums = functional.embedding_bag(
        bags, table.flatten(0, 2), mode="sum", per_sample_weights=weights.reshape(bags.shape)
    )
    return sums.unflatten(0, rows.shape[:2])
