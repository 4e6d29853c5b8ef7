"""Model runners, which run a network one decoding step at a time and keep its key-value cache."""

from collections.abc import Sequence
from typing import Any, Protocol

import torch
from torch import Tensor

from planners.decoding.bart import BartRunner
from planners.decoding.causal import CausalRunner, PrefixCache
from planners.decoding.inputs import StepInput
from planners.models.backbones import Network, is_causal
from planners.models.bart import is_bart
from planners.models.inference import for_decoding
from planners.models.packing import is_packable
from planners.sequences import padded, present


class ModelRunner(Protocol):
    takes_many_tokens: bool
    """Whether one step can read several new tokens for a row, such as given text or a draft."""

    def logits(self, feeds: Sequence[StepInput]) -> Tensor:
        """The logits [position, token] after each row's tokens, and after each of its draft."""


def model_runner(
    network: Network, sources: Sequence[Sequence[int]], most_rows: int, cache: PrefixCache | None
) -> ModelRunner:
    network = for_decoding(network)
    if is_packable(network):
        return CausalRunner(network, sources, cache or PrefixCache())
    if is_bart(network):
        return BartRunner(network, sources, most_rows)
    return TransformersRunner(network, sources)


class TransformersRunner:
    """Runs any architecture through the forward pass and the cache of `transformers`."""

    takes_many_tokens = False

    def __init__(self, network: Network, sources: Sequence[Sequence[int]]) -> None:
        self.network, device = network, network.device
        self.cache: Any = None
        self.encoded: Tensor | None = None
        if is_causal(network):  # Padded on the left, so that all prompts end together.
            backwards = [source[::-1] for source in sources]
            self.tokens = padded(backwards, device).flip(1)
            self.mask = present(backwards, device).flip(1)
        else:
            first = network.config.decoder_start_token_id
            self.tokens = torch.full((len(sources), 1), first, device=device)
            self.mask = present(sources, device)
            self.encoded = network.get_encoder()(padded(sources, device), self.mask)[0]

    def logits(self, feeds: Sequence[StepInput]) -> Tensor:
        self._advance(feeds)
        inputs: dict[str, object]
        if self.encoded is None:
            places = (self.mask.cumsum(1) - 1).clamp(min=0)[:, -self.tokens.shape[1] :]
            inputs = {"input_ids": self.tokens, "position_ids": places, "logits_to_keep": 1}
        else:
            inputs = {"decoder_input_ids": self.tokens, "encoder_outputs": (self.encoded,)}
        result = self.network(**inputs, attention_mask=self.mask, cache=self.cache, use_cache=True)
        self.cache = result.cache
        return result.logits[:, -1]

    def _advance(self, feeds: Sequence[StepInput]) -> None:
        device, parents = self.mask.device, [feed.parent for feed in feeds]
        if parents != list(range(len(self.mask))):
            kept = torch.tensor(parents, device=device)
            self.tokens, self.mask = self.tokens[kept], self.mask[kept]
            self.encoded = None if self.encoded is None else self.encoded[kept]
            if self.cache is not None:
                self.cache.reorder_cache(kept)
        if self.cache is not None:
            self.tokens = torch.tensor([feed.tokens[-1:] for feed in feeds], device=device)
            if self.encoded is None:
                self.mask = torch.nn.functional.pad(self.mask, (0, 1), value=1)
