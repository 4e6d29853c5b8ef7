"""BART's forward pass over ragged rows, for the learner and the decoder alike.

Tokens lie in one flat run, so that only attention ever sees padding. Rows with the same source
share its encoder pass. Tests hold the results to those of `transformers`.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from planners.models.backbones import is_causal
from planners.models.precision import autocast
from planners.models.types import Network

Rows = Sequence[Sequence[int]]
Project = Callable[..., Sequence[Tensor]]
"""`project(states, *layers)` gives each linear layer's output."""


def is_bart(network: Network) -> bool:
    config = network.config
    is_seq2seq = config.model_type == "bart" and not is_causal(network)
    return is_seq2seq and not (config.encoder_layerdrop or config.decoder_layerdrop)


def projections(network: Network) -> Iterator[tuple[nn.Linear, ...]]:
    """Each group of linear layers that is passed to `project`, with the largest first."""
    yield (network.lm_head,)
    for layer in (*network.get_encoder().layers, *network.get_decoder().layers):
        own = layer.self_attn
        yield from [
            (own.q_proj, own.k_proj, own.v_proj),
            (own.out_proj,),
            (layer.fc1,),
            (layer.fc2,),
        ]
        if cross := getattr(layer, "encoder_attn", None):
            yield from [(cross.k_proj, cross.v_proj), (cross.q_proj,), (cross.out_proj,)]


class Memory(NamedTuple):
    """What attention looks at. Keys and values are [row, head, position, width]."""

    keys: Tensor
    values: Tensor
    mask: Tensor

    def rows(self, chosen: Tensor) -> Self:
        return type(self)(*(part.index_select(0, chosen) for part in self))


@dataclass(frozen=True)
class PaddedLayout:
    """Where each token of a run lies in a padded [row, column] grid."""

    cells: Tensor
    shape: tuple[int, int]

    @classmethod
    def of(cls, rows: Rows, device: torch.device) -> Self:
        width = max(map(len, rows))
        cells = [n * width + column for n, row in enumerate(rows) for column in range(len(row))]
        return cls(torch.tensor(cells, device=device), (len(rows), width))

    @property
    def places(self) -> tuple[Tensor, Tensor]:
        """Each token's row and column."""
        return self.cells // self.shape[1], self.cells % self.shape[1]

    @property
    def mask(self) -> Tensor:
        """The attention mask [row, 1, 1, column], which is false at the padding."""
        return self.spread(torch.ones_like(self.cells))[:, None, None] > 0

    def spread(self, run: Tensor) -> Tensor:
        grid = run.new_zeros(self.shape[0] * self.shape[1], *run.shape[1:])
        return grid.index_copy(0, self.cells, run).unflatten(0, self.shape)

    def by_head(self, run: Tensor, attention: Any) -> Tensor:
        return self.spread(run).unflatten(-1, (attention.num_heads, -1)).transpose(1, 2)

    def attend(self, attention: Any, memory: Memory, queries: Tensor) -> Tensor:
        spread = self.by_head(queries.to(memory.keys.dtype), attention)
        dropped = attention.dropout if attention.training else 0.0
        mixed = functional.scaled_dot_product_attention(spread, *memory, dropped)
        run = mixed.transpose(1, 2).reshape(-1, queries.shape[1]).index_select(0, self.cells)
        return run.to(queries.dtype)


def project_plainly(states: Tensor, *layers: nn.Module) -> list[Tensor]:
    return [layer(states) for layer in layers]


def dropout(hidden: Tensor, share: float, training: bool) -> Tensor:
    """Dropout that is faster on a CPU, because each random number decides four elements."""
    if not (training and 0 < share < 1 and hidden.is_cpu):
        return functional.dropout(hidden, share, training)
    bits = torch.empty(-(-hidden.numel() // 4), dtype=torch.long).random_(-(2**63), None)
    kept = bits.view(torch.int16)[: hidden.numel()] >= int((share - 0.5) * 2**16)
    return hidden * kept.view_as(hidden).to(hidden.dtype).div_(1 - share)


@dataclass(frozen=True)
class Bart:
    network: Network
    multiply: Project = project_plainly
    attention_dtype: torch.dtype | None = None

    def project(self, states: Tensor, *layers: nn.Module) -> Sequence[Tensor]:
        with autocast(self.network):
            return self.multiply(states, *layers)

    def states(self, sources: Rows, inputs: Rows) -> Tensor:
        """Teacher forcing: the decoder's last state for each token of the inputs."""
        distinct = {source: n for n, source in enumerate(dict.fromkeys(map(tuple, sources)))}
        device, decoder = self.network.device, self.network.get_decoder()
        owners = torch.tensor([distinct[tuple(source)] for source in sources], device=device)
        hidden, grid = self._embed_rows(decoder, inputs)
        earlier = torch.ones(grid.shape[1], grid.shape[1], dtype=torch.bool, device=device).tril()
        encoded, source_grid = self.encode(list(distinct))
        mask = source_grid.mask
        for layer in decoder.layers:
            cross = layer.encoder_attn
            projected = self.project(encoded, cross.k_proj, cross.v_proj)
            read = self._memory(cross, source_grid, mask, *projected)
            read = read.rows(owners) if len(distinct) < len(sources) else read
            own = partial(self._attend, layer.self_attn, grid, earlier)
            hidden = self.layer(layer, hidden, own, partial(grid.attend, cross, read))
        return hidden

    def encode(self, sources: Rows) -> tuple[Tensor, PaddedLayout]:
        encoder = self.network.get_encoder()
        hidden, grid = self._embed_rows(encoder, sources)
        mask = grid.mask
        for layer in encoder.layers:
            hidden = self.layer(layer, hidden, partial(self._attend, layer.self_attn, grid, mask))
        return hidden, grid

    def embed(self, stack: Any, tokens: Tensor, places: Tensor) -> Tensor:
        hidden = stack.embed_tokens(tokens) + stack.embed_positions(tokens, position_ids=places)[0]
        return dropout(stack.layernorm_embedding(hidden), stack.dropout, stack.training)

    def layer(
        self,
        layer: Any,
        hidden: Tensor,
        attend: Callable[[Tensor, Tensor, Tensor], Tensor],
        read: Callable[[Tensor], Tensor] | None = None,
    ) -> Tensor:
        """`attend` takes the tokens' queries, keys and values, and `read` their queries alone."""
        project, own = self.project, layer.self_attn

        def added(hidden: Tensor, change: Tensor, linear: nn.Module, norm: nn.Module) -> Tensor:
            [change] = project(change, linear)
            return norm(hidden + dropout(change, layer.dropout, layer.training))

        def run(hidden: Tensor) -> Tensor:
            mixed = attend(*project(hidden, own.q_proj, own.k_proj, own.v_proj))
            hidden = added(hidden, mixed, own.out_proj, layer.self_attn_layer_norm)
            if read:
                cross = layer.encoder_attn
                mixed = read(*project(hidden, cross.q_proj))
                hidden = added(hidden, mixed, cross.out_proj, layer.encoder_attn_layer_norm)
            wide = layer.activation_fn(project(hidden, layer.fc1)[0])
            wide = dropout(wide, layer.activation_dropout, layer.training)
            return added(hidden, wide, layer.fc2, layer.final_layer_norm)

        # Activation checkpointing gives a layer this attribute.
        return getattr(layer, "recompute", operator.call)(run, hidden)

    def logits(self, states: Tensor) -> Tensor:
        return self.multiply(states, self.network.lm_head)[0].add_(self.network.final_logits_bias)

    def _embed_rows(self, stack: Any, rows: Rows) -> tuple[Tensor, PaddedLayout]:
        device = self.network.device
        grid = PaddedLayout.of(rows, device)
        tokens = torch.tensor([token for row in rows for token in row], device=device)
        return self.embed(stack, tokens, grid.places[1]), grid

    def _attend(
        self, attention: Any, grid: PaddedLayout, mask: Tensor, queries: Tensor, *runs: Tensor
    ) -> Tensor:
        return grid.attend(attention, self._memory(attention, grid, mask, *runs), queries)

    def _memory(self, attention: Any, grid: PaddedLayout, mask: Tensor, *runs: Tensor) -> Memory:
        typed = (run.to(self.attention_dtype or run.dtype) for run in runs)
        keys, values = (grid.by_head(run, attention) for run in typed)
        return Memory(keys, values, mask)
