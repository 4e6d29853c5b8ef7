"""The model runner for BART, whose key-value cache is updated in place.

A step reads any number of tokens for each row. Rows with the same source share its encoding.
"""

from collections.abc import Sequence
from functools import partial
from itertools import count, islice
from typing import NamedTuple

import torch
from torch import Tensor

from planners.decoding.inputs import StepInput
from planners.decoding.kv_cache import TOKENS_AT_ONCE, KVCache
from planners.models.int8 import bart_of
from planners.models.types import Network
from planners.sequences import on_device

FIRST_CAPACITY = 64
"""The number of positions that the cache starts with. It doubles when it is full."""
UNASSIGNED = -1


class _CachedSequence(NamedTuple):
    """A row's tokens in the cache. The first `settled` are final, and the rest were a draft."""

    slot: int
    source: int
    tokens: list[int]
    settled: int

    def shared_with(self, tokens: list[int], most: int) -> int:
        """How many of these tokens, up to `most`, are in the cache already."""
        places = range(self.settled, most := min(most, len(self.tokens)))
        return next((place for place in places if self.tokens[place] != tokens[place]), most)


class BartRunner:
    is_flexible = True

    def __init__(self, network: Network) -> None:
        self.bart, self.decoder = bart_of(network), network.get_decoder()
        self.device, self.start = network.device, network.config.decoder_start_token_id
        self.cached: list[_CachedSequence] = []
        self.lengths: dict[int, int] = {}
        """The length of the source in each slot of `cross_kv`."""
        heads, like = network.config.decoder_attention_heads, network.lm_head.weight
        self.cross_kv = [KVCache.empty(0, heads, 0, like) for _ in self.decoder.layers]
        self.self_kv = [KVCache.empty(0, heads, FIRST_CAPACITY, like) for _ in self.cross_kv]

    def add(self, sources: Sequence[Sequence[int]]) -> range:
        self.lengths = {line.source: self.lengths[line.source] for line in self.cached}
        slots = list(islice((slot for slot in count() if slot not in self.lengths), len(sources)))
        self.lengths.update(zip(slots, map(len, sources), strict=True))
        encoded, grid = self.bart.encode(sources)
        rows, places = grid.places
        rows = on_device(slots, self.device)[rows]
        for layer, cache in zip(self.decoder.layers, self.cross_kv, strict=True):
            cache.fit(max(self.lengths) + 1, max(self.lengths.values()))
            cross = layer.encoder_attn
            cache.write(rows, places, *self.bart.project(encoded, cross.k_proj, cross.v_proj))
        self.cached += [_CachedSequence(UNASSIGNED, slot, [], 0) for slot in slots]
        return range(len(self.cached) - len(slots), len(self.cached))

    def logits(self, feeds: Sequence[StepInput], idle: Sequence[int] = ()) -> Tensor:
        parents = [self.cached[row] for row in (*(feed.parent for feed in feeds), *idle)]
        slots = self._assign_slots(parents)
        self.cached = [line._replace(slot=slot) for line, slot in zip(parents, slots, strict=True)]
        run: list[tuple[int, ...]] = []
        wanted: list[int] = []
        for row, (feed, line) in enumerate(zip(feeds, self.cached, strict=False)):
            tokens, settled = [self.start, *feed.tokens, *feed.draft], len(feed.tokens) + 1
            new = range(line.shared_with(tokens, settled - 1), len(tokens))
            source = line.source, self.lengths[line.source] - 1
            run += [(tokens[place], line.slot, place, *source) for place in new]
            wanted += range(len(run) - len(feed.draft) - 1, len(run))
            self.cached[row] = line._replace(tokens=tokens, settled=settled)
        longest = max(len(line.tokens) for line in self.cached)
        for cache in self.self_kv:
            cache.fit(len(parents), max(FIRST_CAPACITY, 1 << (longest - 1).bit_length()))
        pieces = on_device(run, self.device).split(TOKENS_AT_ONCE)
        hidden = torch.cat([self._states(*piece.T) for piece in pieces])
        if len(wanted) < len(run):
            hidden = hidden[on_device(wanted, self.device)]
        return self.bart.logits(hidden)

    def _states(
        self, ids: Tensor, slots: Tensor, places: Tensor, sources: Tensor, lasts: Tensor
    ) -> Tensor:
        earlier = self.self_kv[0].index(slots, places)
        source = self.cross_kv[0].index(sources, lasts)

        def remember(cache: KVCache, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            cache.write(slots, places, keys, values)
            return cache.attend(earlier, queries)

        hidden = self.bart.embed(self.decoder, ids, places)
        for layer, own, cross in zip(self.decoder.layers, self.self_kv, self.cross_kv, strict=True):
            attend, read = partial(remember, own), partial(cross.attend, source)
            hidden = self.bart.layer(layer, hidden, attend, read)
        return hidden

    def _assign_slots(self, parents: list[_CachedSequence]) -> list[int]:
        """Give each row one of the first cache slots: its parent's if possible, or else a copy."""
        for cache in self.self_kv:
            cache.fit(max(len(parents), len(cache.keys)), cache.capacity)
        heirs = {p.slot: row for row, p in enumerate(parents) if 0 <= p.slot < len(parents)}
        free = (slot for slot in range(len(parents)) if slot not in heirs)
        slots = [
            p.slot if heirs.get(p.slot) == row else next(free) for row, p in enumerate(parents)
        ]
        # A slot that is copied from is never one that is copied to.
        for slot, parent in zip(slots, parents, strict=True):
            for cache in self.self_kv if slot != parent.slot and parent.tokens else ():
                cache.copy(parent.slot, slot)
        return slots
