"""BART's decoding step, over a cache that stays where it is.

A step takes any number of tokens for each row. All rows of a source attend to one copy of it.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from planners.backbones import Network
from planners.bart import Grid, Memory
from planners.decoding.request import Feed
from planners.int8 import for_decoding

FIRST_CAPACITY = 64
"""Positions. The cache doubles when it is full."""
KEPT_SHARE = 0.75
"""Finished sources are dropped once fewer than this share of them is still read."""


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
        self.read = self.bart.read(distinct)
        self.sources = list(range(len(distinct)))
        """Those that `read` still holds."""
        _, heads, _, width = (keys := self.read[0].keys).shape
        self.written = keys.new_zeros(len(self.read), 2, most_rows, heads, FIRST_CAPACITY, width)
        """[layer, key or value, slot, head, position, width]"""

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
        length = max(len(line.tokens) for line in self.lines)
        while length > (capacity := self.written.shape[-2]):
            self.written = functional.pad(self.written, (0, 0, 0, capacity))

        ids, slots, places, _ = torch.tensor(run, device=self.device).T
        grid = Grid.of([slot for _, slot, _, _ in run], len(feeds), self.device)
        readers = self._readers([source for *_, source in run])
        earlier = torch.arange(length, device=self.device) <= grid.spread(places)[:, None, :, None]

        def remember(written: Tensor, keys: Tensor, values: Tensor) -> Memory:
            both = torch.stack([keys, values], 1).to(written.dtype)
            written[:, slots, :, places] = both.unflatten(-1, (written.shape[2], -1))
            return Memory(
                written[0, : len(feeds), :, :length], written[1, : len(feeds), :, :length], earlier
            )

        hidden = self.bart.embed(self.decoder, ids, places)
        for layer, written, read in zip(self.decoder.layers, self.written, self.read, strict=True):
            hidden = self.bart.layer(
                layer, hidden, grid, partial(remember, written), (readers, read)
            )
        return self.bart.logits(hidden if len(wanted) == len(run) else hidden[wanted])

    def _seat(self, parents: list[_Line]) -> list[int]:
        """A slot for each row, among the first ones: its parent's if it can, or else a copy."""
        heirs = {line.slot: row for row, line in enumerate(parents) if line.slot < len(parents)}
        free = (slot for slot in range(len(parents)) if slot not in heirs)
        slots = [
            p.slot if heirs.get(p.slot) == row else next(free) for row, p in enumerate(parents)
        ]
        # A slot that is copied from is never one that is copied to.
        for slot, parent in zip(slots, parents, strict=True):
            if slot != parent.slot:
                filled = self.written[..., : len(parent.tokens), :]
                filled[:, :, slot] = filled[:, :, parent.slot]
        return slots

    def _readers(self, sources: list[int]) -> Grid:
        if len(live := sorted(set(sources))) < KEPT_SHARE * len(self.sources):
            kept = torch.tensor(list(map(self.sources.index, live)), device=self.device)
            self.read, self.sources = [memory.rows(kept) for memory in self.read], live
        return Grid.of(list(map(self.sources.index, sources)), len(self.sources), self.device)
