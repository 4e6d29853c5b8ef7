"""Causal attention for teacher forcing, in the form that is fastest on each device."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from basics.batches import slices
from basics.devices import has_bf16

QUERIES_AT_ONCE = 256
MOST_KEPT_KEYS = 512
"""Beyond this the weights are worked out again for the gradient, so that memory stays linear."""


def causal_attention(
    queries: Tensor, keys: Tensor, values: Tensor, scale: float, dropout: float
) -> Tensor:
    """Each is [line, head, position, width]. The queries are those of the last positions."""
    skipped = keys.shape[2] - queries.shape[2]
    options: Any = {"dropout_p": dropout, "scale": scale, "enable_gqa": True}
    options["is_causal"] = not skipped
    if not queries.is_cpu:
        return functional.scaled_dot_product_attention(queries, keys, values, **options)
    with torch.autocast("cpu", enabled=False):
        if values.dtype == torch.bfloat16 and not dropout and has_bf16(values.device):
            return _in_bf16(queries * scale, keys, values)
        mask = _mask(queries.shape[2], keys.shape[2], torch.float32) if skipped else None
        wide = queries.float(), keys.float(), values.float()
        return functional.scaled_dot_product_attention(*wide, mask, **options).to(values.dtype)


def _in_bf16(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """On a CPU, plain products take a quarter of the time of torch's fused kernel."""
    # Moving all keys alike changes no weight, and brings the scores near 0, where bf16 is precise.
    keys = (keys - keys.detach().mean(2, keepdim=True)).bfloat16()
    grouped, mixed = queries.bfloat16().unflatten(1, (keys.shape[1], -1)), []
    for rows in slices(queries.shape[2], QUERIES_AT_ONCE):
        end = keys.shape[2] - queries.shape[2] + rows.stop
        given = grouped[..., rows, :], keys[:, :, :end], values[:, :, :end]
        is_long = given[1].shape[2] > MOST_KEPT_KEYS and torch.is_grad_enabled()
        mixed.append(checkpoint(_mix, *given, use_reentrant=False) if is_long else _mix(*given))
    return torch.cat(mixed, 3).flatten(1, 2)


def _mix(grouped: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """The heads that share a key head go in as its queries, so the keys are never repeated."""
    heads, count = grouped.shape[2:4]
    mask = _mask(count, keys.shape[2], keys.dtype).repeat(heads, 1)
    weights = (grouped.flatten(2, 3) @ keys.mT + mask).softmax(3)
    return (weights @ values).unflatten(2, (heads, count))


def _mask(queries: int, keys: int, dtype: torch.dtype) -> Tensor:
    return torch.full((queries, keys), -torch.inf, dtype=dtype).triu_(keys - queries + 1)
