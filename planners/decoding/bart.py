"""The model runner for BART, whose key-value cache is updated in place.

A step reads any number of tokens for each row. Rows with the same source share its encoding.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from planners.decoding.inputs import StepInput
from planners.decoding.kv_cache import TOKENS_AT_ONCE, KVCache
from planners.models.backbones import Network
from planners.models.int8 import bart_of

FIRST_CAPACITY = 64
"""The number of positions that the cache starts with. It doubles when it is full."""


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
    takes_many_tokens = True

    def __init__(self, network: Network, sources: Sequence[Sequence[int]], most_rows: int) -> None:
        self.bart, self.decoder = bart_of(network), network.get_decoder()
        self.device, self.start = network.device, network.config.decoder_start_token_id
        distinct = list(dict.fromkeys(map(tuple, sources)))
        owners = (distinct.index(tuple(source)) for source in sources)
        self.cached = [_CachedSequence(slot, owner, [], 0) for slot, owner in enumerate(owners)]
        self.lasts = torch.tensor([len(source) - 1 for source in distinct], device=self.device)
        encoded, grid = self.bart.encode(distinct)
        heads, self.cross_kv = network.config.decoder_attention_heads, []
        for cross in (layer.encoder_attn for layer in self.decoder.layers):
            cache = KVCache.empty(len(distinct), heads, grid.shape[1], encoded)
            cache.write(*grid.places, *self.bart.project(encoded, cross.k_proj, cross.v_proj))
            self.cross_kv.append(cache)
        size = most_rows, heads, FIRST_CAPACITY
        self.self_kv = [KVCache.empty(*size, encoded) for _ in self.cross_kv]

    def logits(self, feeds: Sequence[StepInput]) -> Tensor:
        parents = [self.cached[feed.parent] for feed in feeds]
        self.cached, run = [], []
        wanted: list[int] = []
        for feed, parent, slot in zip(feeds, parents, self._assign_slots(parents), strict=True):
            tokens, settled = [self.start, *feed.tokens, *feed.draft], len(feed.tokens) + 1
            new = range(parent.shared_with(tokens, settled - 1), len(tokens))
            run += [(tokens[place], slot, place, parent.source) for place in new]
            wanted += range(len(run) - len(feed.draft) - 1, len(run))
            self.cached.append(_CachedSequence(slot, parent.source, tokens, settled))
        self._make_room(len(feeds), max(len(line.tokens) for line in self.cached))
        pieces = torch.tensor(run, device=self.device).split(TOKENS_AT_ONCE)
        hidden = torch.cat([self._states(*piece.T) for piece in pieces])
        return self.bart.logits(hidden if len(wanted) == len(run) else hidden[wanted])

    def _states(self, ids: Tensor, slots: Tensor, places: Tensor, sources: Tensor) -> Tensor:
        earlier = self.self_kv[0].index(slots, places)
        source = self.cross_kv[0].index(sources, self.lasts[sources])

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
        self._make_room(len(parents), 0)
        heirs = {line.slot: row for row, line in enumerate(parents) if line.slot < len(parents)}
        free = (slot for slot in range(len(parents)) if slot not in heirs)
        slots = [
            p.slot if heirs.get(p.slot) == row else next(free) for row, p in enumerate(parents)
        ]
        # A slot that is copied from is never one that is copied to.
        for slot, parent in zip(slots, parents, strict=True):
            for cache in self.self_kv if slot != parent.slot and parent.tokens else ():
                cache.copy(parent.slot, slot)
        return slots

    def _make_room(self, rows: int, length: int) -> None:
        """Grow the cache if it is too small, and drop the slots of finished rows in doing so."""
        slots, _, _, capacity = self.self_kv[0].keys.shape
        if rows > slots or length > capacity:
            while length > capacity:
                capacity *= 2
            for cache in self.self_kv:
                cache.resize(rows, capacity)
