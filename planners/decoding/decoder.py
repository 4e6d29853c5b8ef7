"""`decode`, which fills in templates, and the choice of the loop that does it."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar

import torch

from basics.batches import batches
from basics.waiting import check_interrupt
from planners.constraints import Actions
from planners.decoding import static
from planners.decoding.batch import Batch
from planners.decoding.causal import PrefixCache
from planners.decoding.inputs import DecoderInput
from planners.models.backbones import Network
from planners.sequences import Output

BATCH_SIZES = {"cpu": 64, "cuda": 256}

Decode = Callable[[Network, Actions, Sequence[DecoderInput]], list[Output]]
SHARED: ContextVar[Decode | None] = ContextVar("shared_decoder", default=None)
"""In a server's threads: what decodes their inputs together with those of other requests."""


@torch.no_grad()
def decode(
    network: Network,
    actions: Actions,
    inputs: Sequence[DecoderInput],
    cache: PrefixCache | None = None,
) -> list[Output]:
    """Fill in each input's template. An output does not depend on the other inputs.

    Calls on one causal network that share a `cache` do not read the same prefix twice.
    """
    assert not network.training, "decode without dropout"
    if shared := SHARED.get():
        return shared(network, actions, inputs)
    most = BATCH_SIZES.get(network.device.type, BATCH_SIZES["cpu"])
    size = max(1, most // max((each.sampling.width for each in inputs), default=1))
    outputs = []
    for part in batches(inputs, size):
        is_static = network.device.type == "cuda" and static.suits(network, part)
        done = static.decode(network, actions, part) if is_static else [None] * len(part)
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
