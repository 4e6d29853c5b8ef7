"""The form of a network that only reads or decodes: its adapter merged, and int8 or bf16."""

from dataclasses import dataclass
from typing import Self

import torch

from planners.models import int8
from planners.models.copies import with_weights
from planners.models.int8_llama import Int8Llama, is_llama
from planners.models.lora import without_adapter
from planners.models.precision import as_computed, compute_in, find_dtype, is_mixed
from planners.models.types import Network


@dataclass(frozen=True)
class _Held:
    """Keeps a network's copy out of its modules, and out of any copy that is made of it."""

    network: Network = None

    def __deepcopy__(self, _: object) -> Self:
        return type(self)()


def optimise(network: Network, quantise: bool) -> None:
    """Decode with the present weights from now on. Call this again when they have changed."""
    network.optimised = _Held()  # The old copy goes before the new one is made.
    if quantise and int8.is_faster(network):
        network.optimised = _Held(_in_int8(network))
    else:
        network.optimised = _Held(_cast_once(without_adapter(network, merge=True)))


def optimise_for_serving(network: Network, precision: str, quantise: bool = True) -> None:
    """`auto` is bf16 on a GPU. On a CPU it is int8, whose results do not depend on the batch."""
    if network.device.type != "cpu" or is_mixed(network):
        compute_in(network, find_dtype(precision, network.device, network))
    optimise(network, quantise and precision == "auto")


def for_reading(network: Network) -> Network:
    """The form for large batches of given text: bf16 where there is any, or else int8."""
    compute_in(network, dtype := find_dtype("auto", network.device, network))
    is_int8 = dtype == torch.float32 and int8.is_faster(network)
    return _in_int8(network) if is_int8 else _cast_once(network)


def for_decoding(network: Network) -> Network:
    return getattr(network, "optimised", _Held()).network or network


def _in_int8(network: Network) -> Network:
    if is_llama(network):
        return Int8Llama(network)
    return int8.quantised(without_adapter(network, merge=True))


def _cast_once(network: Network) -> Network:
    """Spare autocast its casts of the weights."""
    if not is_mixed(network):
        return network
    return with_weights(network, as_computed(network, dict(network.named_parameters())))
