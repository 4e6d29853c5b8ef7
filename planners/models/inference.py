"""The form of a network that decodes: its adapter is merged, and on a CPU it may be int8."""

from dataclasses import dataclass
from typing import Self

from planners.models import int8
from planners.models.backbones import Network
from planners.models.lora import without_adapter


@dataclass(frozen=True)
class _Held:
    """Keeps a network's copy out of its modules, and out of any copy that is made of it."""

    network: Network = None

    def __deepcopy__(self, _: object) -> Self:
        return type(self)()


def optimise(network: Network, quantise: bool) -> None:
    """Decode with the present weights from now on. Call this again when they have changed."""
    network.optimised = _Held()  # The old copy goes before the new one is made.
    merged = without_adapter(network, merge=True)
    network.optimised = _Held(int8.quantised(merged) if quantise else merged)


def for_decoding(network: Network) -> Network:
    return getattr(network, "optimised", _Held()).network or network
