"""BART's decoding step, over a cache that stays where it is.

A step takes any number of tokens for each row. All rows of a source attend to one copy of it.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from planners.decoding.cache import Cache
from planners.decoding.request import Feed
from planners.models.backbones import Network
from planners.models.int8 import for_decoding

FIRST_CAPACITY = 64
"""Positions. The cache doubles when it is full."""
TOKENS_AT_ONCE = 512
"""Bounds the memory that a long given text takes."""


class _Line(NamedTuple):
    """A row as the cache holds it."""

    slot: int
    source: int
    tokens: list[int]
    settled: int

    def shared_with(self, tokens: list[int], most: int) -> int:
        """How many of these tokens it has cached already. The settled ones need no look."""
        places = range(self.settled, most := min(most, len(self.tokens)))
        return next((place for place in places if self.tokens[place] != tokens[place]), most)


class BartStepper:
    reads_ahead = True

    def __init__(self, network: Network, sources: Sequence[Sequence[int]], most_rows: int) -> None:
        self.bart, self.decoder = for_decoding(network), network.get_decoder()
        self.device, self.start = network.device, network.config.decoder_start_token_id
        distinct = list(dict.fromkeys(map(tuple, sources)))
        self.lines = [_Line(n, distinct.index(tuple(s)), [], 0) for n, s in enumerate(sources)]
        self.lasts = torch.tensor([len(source) - 1 for source in distinct], device=self.device)
        encoded, grid = self.bart.encode(distinct)
        heads, self.read = network.config.decoder_attention_heads, []
        for cross in (layer.encoder_attn for layer in self.decoder.layers):
            self.read.append(cache := Cache.empty(len(distinct), heads, grid.shape[1], encoded))
            cache.write(*grid.places, *self.bart.project(encoded, cross.k_proj, cross.v_proj))
        self.written = [Cache.empty(most_rows, heads, FIRST_CAPACITY, encoded) for _ in self.read]

    def logits(self, feeds: Sequence[Feed]) -> Tensor:
        parents = [self.lines[feed.parent] for feed in feeds]
        self.lines, run = [], []
        wanted: list[int] = []
        for feed, parent, slot in zip(feeds, parents, self._seat(parents), strict=True):
            tokens, settled = [self.start, *feed.tokens, *feed.draft], len(feed.tokens) + 1
            new = range(parent.shared_with(tokens, settled - 1), len(tokens))
            run += [(tokens[place], slot, place, parent.source) for place in new]
            wanted += range(len(run) - len(feed.draft) - 1, len(run))
            self.lines.append(_Line(slot, parent.source, tokens, settled))
        self._make_room(len(feeds), max(len(line.tokens) for line in self.lines))
        pieces = torch.tensor(run, device=self.device).split(TOKENS_AT_ONCE)
        hidden = torch.cat([self._states(*piece.T) for piece in pieces])
        return self.bart.logits(hidden if len(wanted) == len(run) else hidden[wanted])

    def _states(self, ids: Tensor, slots: Tensor, places: Tensor, sources: Tensor) -> Tensor:
        earlier = self.written[0].reach(slots, places)
        source = self.read[0].reach(sources, self.lasts[sources])

        def remember(cache: Cache, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            cache.write(slots, places, keys, values)
            return cache.attend(earlier, queries)

        hidden = self.bart.embed(self.decoder, ids, places)
        for layer, written, read in zip(self.decoder.layers, self.written, self.read, strict=True):
            hidden = self.bart.layer(
                layer, hidden, partial(remember, written), partial(read.attend, source)
            )
        return hidden

    def _seat(self, parents: list[_Line]) -> list[int]:
        """A slot for each row, among the first ones: its parent's if it can, or else a copy."""
        self._make_room(len(parents), 0)
        heirs = {line.slot: row for row, line in enumerate(parents) if line.slot < len(parents)}
        free = (slot for slot in range(len(parents)) if slot not in heirs)
        slots = [
            p.slot if heirs.get(p.slot) == row else next(free) for row, p in enumerate(parents)
        ]
        # A slot that is copied from is never one that is copied to.
        for slot, parent in zip(slots, parents, strict=True):
            for cache in self.written if slot != parent.slot and parent.tokens else ():
                cache.copy(parent.slot, slot)
        return slots

    def _make_room(self, rows: int, length: int) -> None:
        """The cache grows longer only for the rows that are left."""
        slots, _, _, capacity = self.written[0].keys.shape
        if rows > slots or length > capacity:
            while length > capacity:
                capacity *= 2
            for cache in self.written:
                cache.resize(rows, capacity)
