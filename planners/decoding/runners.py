"""Model runners, which run a network one decoding step at a time and keep its key-value cache."""

from collections.abc import Sequence
from typing import Any, Protocol

import torch
from torch import Tensor

from planners.decoding.bart import BartRunner
from planners.decoding.causal import CausalRunner, PrefixCache
from planners.decoding.inputs import StepInput
from planners.models.backbones import is_causal
from planners.models.bart import is_bart
from planners.models.inference import for_decoding
from planners.models.packing import is_packable
from planners.models.precision import autocast, own_forward
from planners.models.types import Network
from planners.sequences import on_device, padded, present


class ModelRunner(Protocol):
    is_flexible: bool
    """Whether a step can read several tokens of a row, and rows can be added later or left idle."""

    def add(self, sources: Sequence[Sequence[int]]) -> range:
        """Start a row for each source, and return the numbers that feeds name as `parent`."""

    def logits(self, feeds: Sequence[StepInput], idle: Sequence[int] = ()) -> Tensor:
        """The logits [position, token] after each feed's tokens, and after each of its draft.

        The rows are then the feeds' and the `idle` ones, in this order. All others are dropped.
        """


def model_runner(network: Network, cache: PrefixCache | None = None) -> ModelRunner:
    network = for_decoding(network)
    if is_packable(network):
        return CausalRunner(network, cache or PrefixCache())
    return BartRunner(network) if is_bart(network) else TransformersRunner(network)


class TransformersRunner:
    """Runs any architecture through the forward pass and the cache of `transformers`."""

    is_flexible = False

    def __init__(self, network: Network) -> None:
        self.network = network
        self.cache: Any = None
        self.encoded: Tensor | None = None

    def add(self, sources: Sequence[Sequence[int]]) -> range:
        network, device = self.network, self.network.device
        if is_causal(network):  # Padded on the left, so that all prompts end together.
            backwards = [source[::-1] for source in sources]
            self.tokens = padded(backwards, device).flip(1)
            self.mask = present(backwards, device).flip(1)
        else:
            first = network.config.decoder_start_token_id
            self.tokens = torch.full((len(sources), 1), first, device=device)
            self.mask = present(sources, device)
            with autocast(network):
                self.encoded = network.get_encoder()(padded(sources, device), self.mask)[0]
        return range(len(sources))

    def logits(self, feeds: Sequence[StepInput], idle: Sequence[int] = ()) -> Tensor:
        self._advance(feeds)
        inputs: dict[str, object]
        if self.encoded is None:
            places = (self.mask.cumsum(1) - 1).clamp(min=0)[:, -self.tokens.shape[1] :]
            inputs = {"input_ids": self.tokens, "position_ids": places, "logits_to_keep": 1}
        else:
            inputs = {"decoder_input_ids": self.tokens, "encoder_outputs": (self.encoded,)}
        inputs |= {"attention_mask": self.mask, "cache": self.cache, "use_cache": True}
        with own_forward(self.network, lambda states: states):
            result = self.network(**inputs)
        self.cache = result.cache
        return result.logits[:, -1]

    def _advance(self, feeds: Sequence[StepInput]) -> None:
        device, parents = self.mask.device, [feed.parent for feed in feeds]
        if parents != list(range(len(self.mask))):
            kept = on_device(parents, device)
            self.tokens, self.mask = self.tokens[kept], self.mask[kept]
            self.encoded = None if self.encoded is None else self.encoded[kept]
            if self.cache is not None:
                self.cache.reorder_cache(kept)
        if self.cache is not None:
            self.tokens = on_device([feed.tokens[-1:] for feed in feeds], device)
            if self.encoded is None:
                self.mask = torch.nn.functional.pad(self.mask, (0, 1), value=1)
