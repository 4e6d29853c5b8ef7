"""Activation checkpointing, which trades a second forward pass for memory."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint
from transformers.modeling_layers import GradientCheckpointingLayer

from rl.trainer.dropout import dropout


def recompute_layers(model: nn.Module) -> None:
    """Make each transformer layer keep only its input for the backward pass.

    The switch in `transformers` works only in training mode, which means with dropout.
    """
    for layer in model.modules():
        if isinstance(layer, GradientCheckpointingLayer):
            layer.recompute = partial(_checkpointed, layer)  # For `planners.models.bart`.
            layer.forward = partial(layer.recompute, layer.forward)


def _checkpointed(layer: nn.Module, forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    if not torch.is_grad_enabled():
        return forward(*args, **kwargs)
    training = layer.training

    def run(*args: Any) -> Any:
        # The policy's pass is made without dropout, and recomputed after that is back on.
        with dropout(layer, training):
            return forward(*args, **kwargs)

    # ZeRO-3 frees a layer's weights as soon as it can, which the default check takes for a change.
    return checkpoint(run, *args, use_reentrant=False, determinism_check="none")
