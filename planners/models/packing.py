"""The forward pass of a causal model over tokens packed into one row, without padding.

The layers are those of `transformers`, and only attention is ours. Architectures that are not
listed here, such as those with sliding windows or recurrent layers, take padded batches instead.
"""

from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any, NamedTuple, Self

import torch
import transformers
from torch import Tensor, nn
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from basics.batches import token_slices
from planners.models.attention import causal_attention
from planners.models.precision import autocast
from planners.models.prefix_tree import PrefixTree
from planners.models.types import Network

ARCHITECTURES = ("gpt2", "llama", "qwen2", "qwen3", "qwen3_moe")
GRID_TOKENS = 192
"""On a CPU, rows share a call of attention only if they are short, as its padding costs more."""
ATTENTION = "packed"
"""The name under which `transformers` knows our attention function."""

Attend = Callable[[int, Tensor, Tensor, Tensor, float, float], Tensor]
"""Takes a layer's number, its queries, keys and values [token, head, width], scale and dropout."""


def can_pack(config: transformers.PreTrainedConfig) -> bool:
    is_plain = set(getattr(config, "layer_types", None) or ()) <= {"full_attention"}
    is_plain &= not getattr(config, "use_sliding_window", False)
    # Some rotary embeddings change with the longest sequence of a batch.
    rope = (getattr(config, "rope_parameters", None) or {}).get("rope_type", "default")
    return config.model_type in ARCHITECTURES and is_plain and rope not in ("dynamic", "longrope")


def enable_packing(network: Network) -> None:
    if can_pack(network.config):
        network.set_attn_implementation(ATTENTION)


def is_packable(network: Network) -> bool:
    return network.config._attn_implementation == ATTENTION


def packed_states(network: Network, tokens: Tensor, positions: Tensor, attend: Attend) -> Tensor:
    """The last hidden state of each token."""
    if hasattr(network, "packed_states"):  # One that was made for decoding.
        return network.packed_states(tokens, positions, attend)
    # A mask of four dimensions is passed through, so this one stops `transformers` building one.
    unused = tokens.new_zeros(1, 1, 1, 1)
    with autocast(network):
        return network.base_model(
            input_ids=tokens[None],
            position_ids=positions[None],
            attention_mask=unused,
            use_cache=False,
            attend=attend,
        ).last_hidden_state[0]


def tree_states(
    network: Network, rows: Sequence[Sequence[int]], keep: Callable[..., None] | None = None
) -> tuple[Tensor, list[list[int]]]:
    """Teacher forcing: a state for each node of the rows' prefix tree, and each row's nodes.

    `keep` is given each layer's keys and values by node, and the nodes as a grid [row, position].
    """
    tree, device = PrefixTree(), network.device
    paths, added = tree.add(rows)
    nodes = torch.tensor([p + [0] * (max(map(len, paths)) - len(p)) for p in paths], device=device)
    lines, sizes = list(compress(paths, added)), list(filter(None, added))
    parts = token_slices(sizes, GRID_TOKENS if device.type == "cpu" else len(tree))
    grids = [_Grid.of(lines[part], sizes[part], device) for part in parts]
    read = torch.cat([grid.nodes.flatten() for grid in grids])
    counts = [len(grid.cells) for grid in grids], [grid.nodes.numel() for grid in grids]

    def attend(_: int, q: Tensor, k: Tensor, v: Tensor, scale: float, dropout: float) -> Tensor:
        if keep:
            keep(k, v, nodes)
        keys, values = (each.index_select(0, read).split(counts[1]) for each in (k, v))
        runs = zip(grids, q.split(counts[0]), keys, values, strict=True)
        return torch.cat([grid.attend(*own, scale, dropout) for grid, *own in runs])

    tokens, positions = torch.tensor([tree.tokens, tree.positions], device=device)
    return packed_states(network, tokens, positions, attend), paths


class _Grid(NamedTuple):
    """Attention alone is padded. Its grid has a line for each of some rows that added nodes."""

    nodes: Tensor
    """[line, position]"""
    skipped: int
    """How many first positions need no queries, as earlier rows have made their nodes."""
    cells: Tensor
    """Where the added nodes lie among the other positions."""

    @classmethod
    def of(cls, paths: list[list[int]], added: list[int], device: torch.device) -> Self:
        width, firsts = (
            max(map(len, paths)),
            [len(p) - n for p, n in zip(paths, added, strict=True)],
        )
        skipped = min(firsts) if device.type == "cpu" else 0  # A GPU's fast kernel takes no mask.
        cells = [
            line * (width - skipped) + at - skipped
            for line, (path, first) in enumerate(zip(paths, firsts, strict=True))
            for at in range(first, len(path))
        ]
        nodes = torch.tensor([path + [0] * (width - len(path)) for path in paths], device=device)
        return cls(nodes, skipped, torch.tensor(cells, device=device))

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor, *options: float) -> Tensor:
        lines, width = self.nodes.shape
        if is_padded := len(queries) < (size := lines * (width - self.skipped)):
            queries = queries.new_zeros(size, *queries.shape[1:]).index_copy(0, self.cells, queries)
        q, k, v = (run.unflatten(0, (lines, -1)).transpose(1, 2) for run in (queries, keys, values))
        mixed = causal_attention(q, k, v, *options).transpose(1, 2).flatten(0, 1)
        return mixed.index_select(0, self.cells) if is_padded else mixed


def _packed_attention(
    layer: nn.Module, *tensors: Tensor, attend: Attend | None = None, **options: Any
) -> tuple[Tensor, None]:
    if attend is None:
        return sdpa_attention_forward(layer, *tensors, **options)
    queries, keys, values = (tensor[0].transpose(0, 1) for tensor in tensors[:3])
    number: Any = layer.layer_idx
    return attend(number, queries, keys, values, options["scaling"], options["dropout"])[None], None


transformers.AttentionInterface.register(ATTENTION, _packed_attention)
transformers.AttentionMaskInterface.register(ATTENTION, sdpa_mask)
