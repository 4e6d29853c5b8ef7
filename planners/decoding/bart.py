"""BART's decoding step, written out over buffers that stay where they are.

Rows with the same source share an encoder pass, and the cache is never concatenated. Tests hold it
to the forward pass of `transformers`.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from planners.backbones import Network
from planners.sequences import padded, present

FIRST_CAPACITY = 32
"""Positions. The cache doubles when it is full."""


class BartStepper:
    def __init__(self, network: Network, sources: Sequence[Sequence[int]], most_rows: int) -> None:
        self.network, self.decoder, device = network, network.get_decoder(), network.device
        distinct = list(dict.fromkeys(map(tuple, sources)))
        self.owners = [distinct.index(tuple(source)) for source in sources]
        """The source of each row in use."""
        self.length = 0

        mask = present(distinct, device)
        encoded = network.get_encoder()(padded(distinct, device), mask)[0]
        owners = torch.tensor(self.owners + [0] * (most_rows - len(sources)), device=device)
        attentions = [layer.encoder_attn for layer in self.decoder.layers]
        projected = [self._heads(p(encoded)) for a in attentions for p in (a.k_proj, a.v_proj)]
        # Both caches are [layer, key or value, row, head, position, width].
        self.read = torch.stack(projected).index_select(1, owners).unflatten(0, (-1, 2))
        *outer, _, width = self.read.shape
        self.written = self.read.new_zeros(*outer, FIRST_CAPACITY, width)
        self.readable = mask[owners, None, None] > 0
        self.tokens = torch.full_like(owners, network.config.decoder_start_token_id)

    def logits(self) -> Tensor:
        if self.length == self.written.shape[-2]:
            self.written = functional.pad(self.written, (0, 0, 0, self.length))
        rows, decoder, places = len(self.owners), self.decoder, self.decoder.embed_positions
        hidden = decoder.embed_tokens(self.tokens[:rows, None])
        hidden = decoder.layernorm_embedding(hidden + places.weight[self.length + places.offset])
        past, readable = self.written[:, :, :rows, :, : self.length + 1], self.readable[:rows]
        for layer, written, read in zip(decoder.layers, past, self.read[:, :, :rows], strict=True):
            own = layer.self_attn
            written[0, :, :, -1:] = self._heads(own.k_proj(hidden))
            written[1, :, :, -1:] = self._heads(own.v_proj(hidden))
            hidden = layer.self_attn_layer_norm(hidden + self._attend(own, hidden, written))
            attended = self._attend(layer.encoder_attn, hidden, read, readable)
            hidden = layer.encoder_attn_layer_norm(hidden + attended)
            fed = layer.fc2(layer.activation_fn(layer.fc1(hidden)))
            hidden = layer.final_layer_norm(hidden + fed)
        return self.network.lm_head(hidden[:, 0]) + self.network.final_logits_bias

    def advance(self, parents: list[int], tokens: list[int]) -> None:
        self.length += 1
        self.tokens[: len(tokens)] = torch.tensor(tokens, dtype=torch.long)
        moves = [(row, parent) for row, parent in enumerate(parents) if row != parent]
        if moves:
            rows, origins = torch.tensor(moves, device=self.tokens.device).T
            filled = self.written[..., : self.length, :]
            filled[:, :, rows] = filled[:, :, origins]
        owners = [self.owners[parent] for parent in parents]
        if moves := [(row, at) for row, at in moves if self.owners[row : row + 1] != [owners[row]]]:
            rows, origins = torch.tensor(moves, device=self.tokens.device).T
            self.read[:, :, rows] = self.read[:, :, origins]
            self.readable[rows] = self.readable[origins]
        self.owners = owners

    def _attend(
        self, attention: Any, hidden: Tensor, memory: Tensor, mask: Tensor | None = None
    ) -> Tensor:
        query = self._heads(attention.q_proj(hidden))
        mixed = functional.scaled_dot_product_attention(query, memory[0], memory[1], mask)
        return attention.out_proj(mixed.reshape(hidden.shape))

    def _heads(self, states: Tensor) -> Tensor:
        heads = self.network.config.decoder_attention_heads
        return states.unflatten(-1, (heads, -1)).transpose(1, 2)
