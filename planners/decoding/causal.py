"""The model runner for causal models, with a key-value cache that is a prefix tree.

A token is computed once, however many rows have it after the same prefix. Samples of one input
thus share that input, beams share their history, and a story continues from its sketch.
"""

import warnings
from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from planners.decoding.inputs import StepInput
from planners.decoding.kv_cache import ROUND, TOKENS_AT_ONCE
from planners.models.packing import packed_states
from planners.models.prefix_tree import PrefixTree
from planners.models.types import Network
from planners.sequences import on_device, padded

MOST_UNUSED = 8192
"""How many tokens a cache may hold beyond those of its rows, since a server's never ends."""


class _Attended(NamedTuple):
    """What some tokens attend to. Each pair of a token and a head has a run of cache rows."""

    starts: Tensor
    rows: Tensor
    cells: Tensor
    """Where each row's score lies in a grid [token × head, position], which softmax takes."""
    width: int

    @classmethod
    def of(
        cls,
        paths: np.ndarray,
        positions: np.ndarray,
        heads: int,
        kv_heads: int,
        device: torch.device,
    ) -> Self:
        """This is worked out on the host, which would otherwise have to wait for its sizes."""
        width = paths.shape[1] + -paths.shape[1] % ROUND
        rows = paths[:, None] * kv_heads + (np.arange(heads) // (heads // kv_heads))[:, None]
        lengths = (positions + 1).repeat(heads)
        runs, places = (np.arange(width) < lengths[:, None]).nonzero()
        starts = np.pad(lengths.cumsum(), (1, 0))
        read = rows.reshape(len(lengths), -1)[runs, places]
        moved = partial(on_device, device=device)
        return cls(moved(starts), moved(read), moved(runs * width + places), width)


class PrefixCache:
    """The keys, values and last state of each token that one network has read."""

    def __init__(self) -> None:
        self.tree = PrefixTree()
        self._tables: dict[object, Tensor] = {}

    def states(
        self, network: Network, rows: Sequence[Sequence[int]], last: Sequence[int]
    ) -> Tensor:
        """The states of the `last` tokens of each row. Only new tokens go through the network."""
        tree, device, config = self.tree, network.device, network.config
        heads = config.num_attention_heads
        kv_heads = getattr(config, "num_key_value_heads", heads)
        known = len(tree)
        paths, owners = tree.add(rows)
        grid = padded(paths, torch.device("cpu")).numpy()
        for first in range(known, len(tree), TOKENS_AT_ONCE):
            nodes = slice(first, min(first + TOKENS_AT_ONCE, len(tree)))
            own = owners[first - known : nodes.stop - known]
            new = np.array([tree.tokens[nodes], tree.positions[nodes]])
            attended = _Attended.of(grid[own], new[1], heads, kv_heads, device)
            tokens, positions = on_device(new, device)
            states = packed_states(
                network, tokens, positions, partial(self._attend, nodes, attended)
            )
            self._write("states", nodes, states)
        wanted = [node for path, count in zip(paths, last, strict=True) for node in path[-count:]]
        return self._tables["states"][on_device(wanted, device)].to(network.dtype)

    def keep(self, rows: Sequence[Sequence[int]]) -> None:
        """Forget every token that is not on one of these rows."""
        old, self.tree = self.tree, PrefixTree()
        known = list(map(old.known_path, rows))
        paths, _ = self.tree.add([row[: len(path)] for row, path in zip(rows, known, strict=True)])
        origins = dict(zip(chain(*paths), chain(*known), strict=True))
        for name, table in self._tables.items():
            self._tables[name] = table[on_device(np.array([*origins.values()], int), table.device)]

    def _attend(
        self,
        nodes: slice,
        attended: _Attended,
        layer: int,
        queries: Tensor,
        keys: Tensor,
        values: Tensor,
        scale: float,
        _dropout: float,
    ) -> Tensor:
        """Both products read the cache in place and sum in order, whatever else is in the batch."""
        starts, rows, cells, width = attended
        keys = self._write(("keys", layer), nodes, keys).flatten(0, 1)
        values = self._write(("values", layer), nodes, values).flatten(0, 1)
        flat = queries.flatten(0, 1).float()
        with warnings.catch_warnings(action="ignore"):  # torch calls sparse tensors a beta.
            size = len(flat), len(keys)
            pattern = torch.sparse_csr_tensor(starts, rows, flat.new_zeros(len(rows)), size)
        scores = torch.sparse.sampled_addmm(pattern, flat, keys.T, beta=0, alpha=scale).values()
        grid = scores.new_full((len(flat) * width,), -torch.inf).index_copy_(0, cells, scores)
        weights = grid.view(-1, width).softmax(1).flatten().index_select(0, cells)
        mixed = functional.embedding_bag(
            rows, values, starts, mode="sum", per_sample_weights=weights, include_last_offset=True
        )
        return mixed.view(queries.shape).to(queries.dtype)

    def _write(self, name: object, nodes: slice, values: Tensor) -> Tensor:
        table = self._tables.get(name)
        if table is None or len(table) < nodes.stop:
            larger = values.new_empty(
                2 * len(self.tree) + 256, *values.shape[1:], dtype=torch.float
            )
            if table is not None:
                larger[: nodes.start] = table[: nodes.start]
            table = self._tables[name] = larger
        table[nodes] = values
        return table[: nodes.stop]


class CausalRunner:
    is_flexible = True

    def __init__(self, network: Network, cache: PrefixCache) -> None:
        self.network, self.cache = network, cache
        self.rows: list[tuple[Sequence[int], Sequence[int]]] = []
        """Each row's source, and all that has been read of it."""

    def add(self, sources: Sequence[Sequence[int]]) -> range:
        self.rows += [(source, source) for source in sources]
        read = [tokens for _, tokens in self.rows]
        if len(self.cache.tree) > sum(map(len, read)) + MOST_UNUSED:
            self.cache.keep(read)
        return range(len(self.rows) - len(sources), len(self.rows))

    def logits(self, feeds: Sequence[StepInput], idle: Sequence[int] = ()) -> Tensor:
        sources = [self.rows[feed.parent][0] for feed in feeds]
        read = [[*own, *feed.tokens, *feed.draft] for own, feed in zip(sources, feeds, strict=True)]
        self.rows = [*zip(sources, read, strict=True), *(self.rows[row] for row in idle)]
        states = self.cache.states(self.network, read, [1 + len(feed.draft) for feed in feeds])
        return self.network.get_output_embeddings()(states)
