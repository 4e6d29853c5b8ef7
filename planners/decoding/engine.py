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
    most = BATCH_SIZES.get(network.device.type, BATCH_SIZES["cpu"])
    size = max(1, most // max((each.sampling.width for each in inputs), default=1))
    outputs = []
    for part in batches(inputs, size):
        is_static = network.device.type == "cuda" and static.suits(network, part)
        done = static.decode(network, actions, part, room) if is_static else [None] * len(part)
        rest = [each for each, output in zip(part, done, strict=True) if output is None]
        searched = iter(_search(network, actions, rest, cache) if rest else ())
        outputs += [output or next(searched) for output in done]
    return outputs


def _search(
    network: Network, actions: Actions, inputs: Sequence[DecoderInput], cache: PrefixCache | None
) -> list[Output]:
    batch = Batch(network, actions, cache)
    searches = batch.add(inputs)
    while batch.searches:
        check_interrupt()
        batch.step()
    return [search.output for search in searches]
