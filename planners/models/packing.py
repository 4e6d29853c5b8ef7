"""The forward pass of a causal model over tokens packed into one row, without padding.

The layers are those of `transformers`, and only attention is ours. Architectures that are not
listed here, such as those with sliding windows or recurrent layers, take padded batches instead.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from planners.models.precision import attention, autocast
from planners.models.prefix_tree import PrefixTree
from planners.models.types import Network

ARCHITECTURES = ("gpt2", "llama", "qwen2", "qwen3")
ATTENTION = "packed"
"""The name under which `transformers` knows our attention function."""

Attend = Callable[[int, Tensor, Tensor, Tensor, float, float], Tensor]
"""Takes a layer's number, its queries, keys and values [token, head, width], scale and dropout."""


def can_pack(config: transformers.PreTrainedConfig) -> bool:
    is_plain = set(getattr(config, "layer_types", None) or ()) <= {"full_attention"}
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
    paths, owners = tree.add(rows)
    # Attention alone runs on a padded grid, which has a line for each row that added a node.
    lines = {row: line for line, row in enumerate(dict.fromkeys(owners))}
    width = max(map(len, paths))
    nodes = torch.tensor([path + [0] * (width - len(path)) for path in paths], device=device)
    grid = nodes[list(lines)]
    positions = torch.tensor(tree.positions, device=device)
    cells = torch.tensor([lines[row] for row in owners], device=device) * width + positions

    def attend(_: int, q: Tensor, k: Tensor, v: Tensor, scale: float, dropout: float) -> Tensor:
        if keep:
            keep(k, v, nodes)
        q, k, v = (
            run.index_select(0, grid.flatten()).unflatten(0, grid.shape).transpose(1, 2)
            for run in (q, k, v)
        )
        mixed = attention(q, k, v, dropout_p=dropout, is_causal=True, scale=scale, enable_gqa=True)
        return mixed.transpose(1, 2).flatten(0, 1).index_select(0, cells)

    tokens = torch.tensor(tree.tokens, device=device)
    return packed_states(network, tokens, positions, attend), paths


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
