"""BART's forward pass over ragged rows, for the learner and the decoder alike.

Tokens lie in one flat run, so that only attention ever sees padding. Rows with the same source
share its encoder pass. Tests hold the results to those of `transformers`.
"""

import operator
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from planners.backbones import Network, is_causal
from planners.sequences import present

Rows = Sequence[Sequence[int]]
Project = Callable[..., Sequence[Tensor]]
"""`project(states, *layers)` gives each linear layer's output."""


def is_bart(network: Network) -> bool:
    config = network.config
    is_whole = config.model_type == "bart" and not is_causal(network)
    return is_whole and not (config.encoder_layerdrop or config.decoder_layerdrop)


def projections(network: Network) -> Iterator[tuple[nn.Linear, ...]]:
    """The layers of every call to `project`, the largest first."""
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
class Grid:
    """Where each token of a run lies in a padded [row, column] grid."""

    cells: Tensor
    shape: tuple[int, int]

    @classmethod
    def of(cls, rows: Sequence[int], count: int, device: torch.device) -> Self:
        """From the row of each token, among `count` rows."""
        width = max(Counter(rows).values())
        free = [iter(range(row * width, (row + 1) * width)) for row in range(count)]
        return cls(torch.tensor([next(free[row]) for row in rows], device=device), (count, width))

    def spread(self, run: Tensor) -> Tensor:
        grid = run.new_zeros(self.shape[0] * self.shape[1], *run.shape[1:])
        return grid.index_copy(0, self.cells, run).unflatten(0, self.shape)

    def by_head(self, run: Tensor, attention: Any) -> Tensor:
        return self.spread(run).unflatten(-1, (attention.num_heads, -1)).transpose(1, 2)

    def attend(self, attention: Any, queries: Tensor, memory: Memory) -> Tensor:
        spread = self.by_head(queries.to(memory.keys.dtype), attention)
        dropout = attention.dropout if attention.training else 0.0
        mixed = functional.scaled_dot_product_attention(spread, *memory, dropout)
        run = mixed.transpose(1, 2).reshape(-1, queries.shape[1]).index_select(0, self.cells)
        return run.to(queries.dtype)


def plainly(states: Tensor, *layers: nn.Module) -> list[Tensor]:
    return [layer(states) for layer in layers]


@dataclass(frozen=True)
class Bart:
    network: Network
    project: Project = plainly
    attention_dtype: torch.dtype | None = None

    def states(self, sources: Rows, inputs: Rows) -> Tensor:
        """Teacher forcing: the decoder's last state for each token of the inputs."""
        distinct = {source: n for n, source in enumerate(dict.fromkeys(map(tuple, sources)))}
        device, decoder = self.network.device, self.network.get_decoder()
        owners = torch.tensor([distinct[tuple(source)] for source in sources], device=device)
        hidden, grid = self._whole(decoder, inputs)
        earlier = torch.ones(grid.shape[1], grid.shape[1], dtype=torch.bool, device=device).tril()
        for layer, read in zip(decoder.layers, self.read(list(distinct)), strict=True):
            read = read.rows(owners) if len(distinct) < len(sources) else read
            remember = partial(self._memory, layer.self_attn, grid, earlier)
            hidden = self.layer(layer, hidden, grid, remember, (grid, read))
        return hidden

    def read(self, sources: Rows) -> list[Memory]:
        """The sources, as each decoder layer attends to them."""
        encoder = self.network.get_encoder()
        hidden, grid = self._whole(encoder, sources)
        mask = present(sources, hidden.device)[:, None, None] > 0
        for layer in encoder.layers:
            hidden = self.layer(
                layer, hidden, grid, partial(self._memory, layer.self_attn, grid, mask)
            )
        crosses = (layer.encoder_attn for layer in self.network.get_decoder().layers)
        return [
            self._memory(c, grid, mask, *self.project(hidden, c.k_proj, c.v_proj)) for c in crosses
        ]

    def embed(self, stack: Any, tokens: Tensor, places: Tensor) -> Tensor:
        hidden = stack.embed_tokens(tokens) + stack.embed_positions(tokens, position_ids=places)[0]
        return functional.dropout(stack.layernorm_embedding(hidden), stack.dropout, stack.training)

    def layer(
        self,
        layer: Any,
        hidden: Tensor,
        grid: Grid,
        remember: Callable[[Tensor, Tensor], Memory],
        source: tuple[Grid, Memory] | None = None,
    ) -> Tensor:
        """`remember` turns the tokens' keys and values into all that they may attend to."""
        project, own = self.project, layer.self_attn

        def added(hidden: Tensor, change: Tensor, linear: nn.Module, norm: nn.Module) -> Tensor:
            [change] = project(change, linear)
            return norm(hidden + functional.dropout(change, layer.dropout, layer.training))

        def run(hidden: Tensor) -> Tensor:
            queries, keys, values = project(hidden, own.q_proj, own.k_proj, own.v_proj)
            mixed = grid.attend(own, queries, remember(keys, values))
            hidden = added(hidden, mixed, own.out_proj, layer.self_attn_layer_norm)
            if source:
                cross, (readers, read) = layer.encoder_attn, source
                mixed = readers.attend(cross, project(hidden, cross.q_proj)[0], read)
                hidden = added(hidden, mixed, cross.out_proj, layer.encoder_attn_layer_norm)
            wide = layer.activation_fn(project(hidden, layer.fc1)[0])
            wide = functional.dropout(wide, layer.activation_dropout, layer.training)
            return added(hidden, wide, layer.fc2, layer.final_layer_norm)

        # Activation checkpointing gives a layer this attribute.
        return getattr(layer, "recompute", operator.call)(run, hidden)

    def logits(self, states: Tensor) -> Tensor:
        return self.project(states, self.network.lm_head)[0] + self.network.final_logits_bias

    def _whole(self, stack: Any, rows: Rows) -> tuple[Tensor, Grid]:
        device = self.network.device
        grid = Grid.of([n for n, row in enumerate(rows) for _ in row], len(rows), device)
        tokens = torch.tensor([token for row in rows for token in row], device=device)
        return self.embed(stack, tokens, grid.cells % grid.shape[1]), grid

    def _memory(self, attention: Any, grid: Grid, mask: Tensor, *runs: Tensor) -> Memory:
        keys, values = (
            grid.by_head(r.to(self.attention_dtype or r.dtype), attention) for r in runs
        )
        return Memory(keys, values, mask)
