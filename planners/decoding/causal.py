"""The model runner for causal models, with a key-value cache that is a prefix tree.

A token is computed once, however many rows have it after the same prefix. Samples of one input
thus share that input, beams share their history, and a story continues from its sketch.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from planners.decoding.inputs import StepInput
from planners.decoding.kv_cache import TOKENS_AT_ONCE
from planners.decoding.tree_attention import Attention, attention_of
from planners.models.packing import packed_states
from planners.models.prefix_tree import ROOT, PrefixTree
from planners.models.types import Network
from planners.sequences import on_device

MOST_UNUSED = 8192
"""How many tokens a cache may hold beyond those of its rows, since a server's never ends."""


class PrefixCache:
    """The keys, values and last state of each token that one network has read."""

    def __init__(self) -> None:
        self.tree, self._read = PrefixTree(), 0
        self._tables: dict[object, Tensor] = {}

    @torch.no_grad()
    def states(self, network: Network, wanted: Sequence[int]) -> Tensor:
        """The states of these nodes. Only the tree's new tokens go through the network."""
        tree, device = self.tree, network.device
        while self._read < len(tree):
            nodes = slice(self._read, min(self._read + TOKENS_AT_ONCE, len(tree)))
            tokens, positions = on_device([tree.tokens[nodes], tree.positions[nodes]], device)
            attend = partial(self._attend, nodes, attention_of(tree, nodes, device))
            states = packed_states(network, tokens, positions, attend).float()
            self._write("states", nodes, states, states)
            self._read = nodes.stop
        return self._tables["states"][on_device(wanted, device)]

    def keep(self, ends: Sequence[int]) -> dict[int, int]:
        """Forget every token that does not lead to these nodes, and return their new numbers."""
        self.tree, numbers = self.tree.pruned(ends)
        read = np.array([node for node in numbers if ROOT < node < self._read], int)
        self._tables = {k: t[on_device(read, t.device)] for k, t in self._tables.items()}
        self._read = len(read)
        return numbers

    def _attend(
        self,
        nodes: slice,
        attention: Attention,
        layer: int,
        queries: Tensor,
        keys: Tensor,
        values: Tensor,
        scale: float,
        _dropout: float,
    ) -> Tensor:
        keys = self._write(("keys", layer), nodes, keys, values)
        values = self._write(("values", layer), nodes, values, values)
        return attention(queries, keys, values, scale)

    def _write(self, name: object, nodes: slice, new: Tensor, like: Tensor) -> Tensor:
        table = self._tables.get(name)
        if table is None or table.shape[0] < nodes.stop:
            larger = like.new_empty(len(self.tree) * 3 // 2 + 256, *new.shape[1:])
            if table is not None:
                larger[: nodes.start] = table[: nodes.start]
            table = self._tables[name] = larger
        table[nodes] = new
        return table


class _Row(NamedTuple):
    source: Sequence[int]
    node: int
    written: int = 0
    """How many tokens of its output lead up to that node."""


class CausalRunner:
    is_flexible = True

    def __init__(self, network: Network, cache: PrefixCache) -> None:
        self.network, self.cache = network, cache
        self.rows: list[_Row] = []

    def add(self, sources: Sequence[Sequence[int]]) -> range:
        self.rows += [_Row(source, self.cache.tree.extend(ROOT, source)[-1]) for source in sources]
        if len(self.cache.tree) > sum(len(r.source) + r.written for r in self.rows) + MOST_UNUSED:
            numbers = self.cache.keep([row.node for row in self.rows])
            self.rows = [row._replace(node=numbers[row.node]) for row in self.rows]
        return range(len(self.rows) - len(sources), len(self.rows))

    def logits(self, feeds: Sequence[StepInput], idle: Sequence[int] = ()) -> Tensor:
        extend, rows, wanted = self.cache.tree.extend, [], []
        for feed in feeds:
            source, node, written = self.rows[feed.parent]
            node = [node, *extend(node, feed.tokens[written:])][-1]
            rows.append(_Row(source, node, len(feed.tokens)))
            wanted += [node, *extend(node, feed.draft)]
        self.rows = [*rows, *(self.rows[row] for row in idle)]
        return self.network.get_output_embeddings()(self.cache.states(self.network, wanted))
