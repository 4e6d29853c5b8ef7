"""The output layer under mixed precision: logits in fp32, and their gradient's products in bf16."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from planners.models.precision import is_mixed
from planners.models.types import Network


def mixed_backward(network: Network) -> AbstractContextManager[object]:
    """The block for a network's output layer."""
    return _MixedBackward() if is_mixed(network) and torch.is_grad_enabled() else nullcontext()


class _MixedBackward(TorchFunctionMode):
    """The layer is still called as a module, which adapters and ZeRO-3 depend on."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function is functional.linear and len(args) == 3 and args[2] is None:  # It has no bias.
            return _Linear.apply(*args[:2])
        return function(*args, **kwargs or {})


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, states: Tensor, weight: Tensor) -> Tensor:
        context.save_for_backward(states, weight)
        return states @ weight.T

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None]:
        (states, weight), gradient = context.saved_tensors, gradient.bfloat16()
        of_states, of_weight = context.needs_input_grad
        return (
            gradient @ weight.bfloat16() if of_states else None,
            gradient.T @ states.bfloat16() if of_weight else None,
        )
