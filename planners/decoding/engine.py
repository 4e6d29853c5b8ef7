"""Engines, which take tokens and return tokens with their log-probabilities."""

from collections.abc import Sequence
from typing import Protocol

import torch

from basics.batches import batches
from basics.waiting import check_interrupt
from planners.constraints import Actions
from planners.decoding import static
from planners.decoding.batch import Batch
from planners.decoding.causal import PrefixCache
from planners.decoding.inputs import DecoderInput
from planners.models.precision import is_mixed
from planners.models.size import cache_numbers
from planners.models.types import Network
from planners.sequences import Output

BATCH_SIZES = {"cpu": 64, "cuda": 256}


class Engine(Protocol):
    def generate(self, part: str, inputs: Sequence[DecoderInput]) -> list[Output]:
        """Fill in each input's template, with the network that makes this part of a sample."""


class Decodable(Protocol):
    @property
    def actions(self) -> Actions: ...

    def network(self, part: str) -> Network: ...


class LocalEngine:
    """Our decoder, in this process. It keeps all that it has read, so each batch has its own."""

    def __init__(self, model: Decodable, room: float | None = None) -> None:
        self.model, self.room = model, room
        self.caches: dict[Network, PrefixCache] = {}

    def generate(self, part: str, inputs: Sequence[DecoderInput]) -> list[Output]:
        network = self.model.network(part)
        cache = self.caches.setdefault(network, PrefixCache())
        return decode(network, self.model.actions, inputs, cache, self.room)


@torch.no_grad()
def decode(
    network: Network,
    actions: Actions,
    inputs: Sequence[DecoderInput],
    cache: PrefixCache | None = None,
    room: float | None = None,
) -> list[Output]:
    """Fill in each input's template. An output does not depend on the other inputs.

    Calls on one causal network that share a `cache` do not read the same prefix twice. On a GPU,
    `room` is the bytes that a batch may reserve, and by default half of what is free.
    """
    assert not network.training, "decode without dropout"
    outputs = []
    for part in _batches(network, inputs, room):
        is_static = network.device.type == "cuda" and static.suits(network, part)
        done = static.decode(network, actions, part) if is_static else [None] * len(part)
        rest = [each for each, output in zip(part, done, strict=True) if output is None]
        searched = iter(_search(network, actions, rest, cache) if rest else ())
        outputs += [output or next(searched) for output in done]
    return outputs


def _batches(
    network: Network, inputs: Sequence[DecoderInput], room: float | None
) -> list[Sequence[DecoderInput]]:
    """As many rows at once as have room for the cache of the longest output."""
    device, rows = network.device, BATCH_SIZES.get(network.device.type, BATCH_SIZES["cpu"])
    if device.type == "cuda" and room is None:
        unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        room = (torch.cuda.mem_get_info(device)[0] + unused) / 2
    if room and inputs:
        longest = max(len(each.source) + static.most_tokens(each) for each in inputs)
        rows = min(
            rows, int(room / longest / cache_numbers(network) / (2 if is_mixed(network) else 4))
        )
    return batches(inputs, max(1, rows // max((i.sampling.width for i in inputs), default=1)))


def _search(
    network: Network, actions: Actions, inputs: Sequence[DecoderInput], cache: PrefixCache | None
) -> list[Output]:
    batch = Batch(network, actions, cache)
    searches = batch.add(inputs)
    while batch.searches:
        check_interrupt()
        batch.step()
    return [search.output for search in searches]
