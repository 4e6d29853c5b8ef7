"""Attention of new tokens over a cache that is a prefix tree. The cache is read where it lies."""

from collections.abc import Callable
from functools import cache, partial

import numba
import numpy as np
import torch
from numpy import float32, ndarray
from torch import Tensor
from torch.nn import functional

from planners.models.kernels import exp, kernel, parallel_kernel, use_torch_threads
from planners.models.prefix_tree import PrefixTree
from planners.sequences import on_device

Attention = Callable[[Tensor, Tensor, Tensor, float], Tensor]
"""Takes queries [token, head, width], the tree's keys and values [node, head, width], a scale."""


def attention_of(tree: PrefixTree, nodes: slice, device: torch.device) -> Attention:
    """For the tokens of these nodes, in every layer."""
    lengths = np.array(tree.positions[nodes]) + 1
    paths = _paths(np.frombuffer(tree.parents, np.int64), nodes.start, lengths)
    return (along_paths if device.type == "cpu" else under_mask)(paths, lengths, device)


def along_paths(paths: ndarray, lengths: ndarray, _device: torch.device) -> Attention:
    """Each token adds up its own path in order, whatever else is in the batch."""
    use_torch_threads()

    def attend(queries: Tensor, keys: Tensor, values: Tensor, scale: float) -> Tensor:
        if keys.dtype == torch.bfloat16:  # NumPy has no such type.
            keys, values = keys.view(torch.uint16), values.view(torch.uint16)
        asking = queries.float().numpy() * float32(scale)
        compiled = _compiled(queries.shape[2], queries.shape[1] // keys.shape[1])
        mixed = compiled(np.ascontiguousarray(asking), keys.numpy(), values.numpy(), paths, lengths)
        return torch.from_numpy(mixed).to(queries.dtype)

    return attend


def under_mask(paths: ndarray, _lengths: ndarray, device: torch.device) -> Attention:
    """A GPU would rather score the whole tree than follow paths."""
    mask = torch.zeros(len(paths), paths.max() + 1, dtype=torch.bool, device=device)
    return partial(_masked, mask.scatter_(1, on_device(paths, device), True))


def _masked(mask: Tensor, queries: Tensor, keys: Tensor, values: Tensor, scale: float) -> Tensor:
    # The heads that share a key head lie along the batch, so the cache is never repeated.
    grouped = queries.unflatten(1, (keys.shape[1], -1)).permute(2, 1, 0, 3).to(keys.dtype)
    keys, values = (
        table[: mask.shape[1]].transpose(0, 1).expand(len(grouped), -1, -1, -1)
        for table in (keys, values)
    )
    mixed = functional.scaled_dot_product_attention(grouped, keys, values, mask, scale=scale)
    return mixed.permute(2, 1, 0, 3).flatten(1, 2).to(queries.dtype)


@kernel
def _paths(parents: ndarray, first: int, lengths: ndarray) -> ndarray:
    """[token, position]: the nodes that lead to each token, padded with its own."""
    paths = np.empty((len(lengths), lengths.max()), np.int64)
    for token in range(len(lengths)):
        paths[token] = node = first + token
        for position in range(lengths[token] - 1, -1, -1):
            paths[token, position], node = node, parents[node]
    return paths


@kernel
def _wide(stored: float32 | np.uint16) -> float32:
    if isinstance(stored, np.uint16):  # bf16 is the upper half of fp32.
        return np.uint32(np.uint32(stored) << 16).view(float32)
    return stored


@cache
def _compiled(width: int, group: int) -> Callable[..., ndarray]:
    """With the size of a head and the heads of a group as constants, their loops are unrolled."""

    @parallel_kernel
    def attend(
        queries: ndarray, keys: ndarray, values: ndarray, paths: ndarray, lengths: ndarray
    ) -> ndarray:
        mixed, groups = np.empty(queries.shape, float32), keys.shape[1]
        for task in numba.prange(len(queries) * groups):
            token, own = np.int64(task) // groups, np.int64(task) % groups
            path = paths[token, : lengths[token]]
            asking = queries[token, own * group : (own + 1) * group]
            weights = np.empty((group, len(path)), float32)
            for position, node in enumerate(path):
                for head in range(group):
                    score = float32(0)
                    for at in range(width):
                        score += asking[head, at] * _wide(keys[np.uint64(node), own, at])
                    weights[head, position] = score
            for head in range(group):
                _softmax(weights[head])
            sums = np.zeros((group, width), float32)
            for position in range(0, len(path), 2):  # Two at a time, to store half as often.
                is_pair = position + 1 < len(path)
                first, second = np.uint64(path[position]), np.uint64(path[position + is_pair])
                for head in range(group):
                    of_first = weights[head, position]
                    of_second = weights[head, position + 1] if is_pair else float32(0)
                    for at in range(width):
                        one, other = _wide(values[first, own, at]), _wide(values[second, own, at])
                        sums[head, at] += of_first * one + of_second * other
            for head in range(group):
                for at in range(width):
                    mixed[token, own * group + head, at] = sums[head, at]
        return mixed

    return attend


@kernel
def _softmax(scores: ndarray) -> None:
    top, total = scores[0], float32(0)
    for at in range(len(scores)):
        top = scores[at] if scores[at] > top else top
    for at in range(len(scores)):
        scores[at] = exp(scores[at] - top)
        total += scores[at]
    for at in range(len(scores)):
        scores[at] *= float32(1) / total
