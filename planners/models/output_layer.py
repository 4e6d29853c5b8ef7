"""The output layer: when its logits can wait, and how it is trained under mixed precision."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from planners.models.packing import is_packable
from planners.models.precision import is_mixed
from planners.models.types import Network


def frozen_head(network: Network) -> Tensor | None:
    """The output layer's matrix in the type of products, if it is frozen and all that there is."""
    head, config = network.get_output_embeddings(), network.config.get_text_config()
    is_known = is_packable(network) or config.model_type == "gemma3_text"
    if not is_known or getattr(config, "final_logit_softcapping", None):
        return None
    is_plain = type(head) is torch.nn.Linear and head.bias is None
    if not is_plain or head.weight.requires_grad or hasattr(head.weight, "ds_id"):  # ZeRO-3's.
        return None
    return head.weight.detach().to(torch.bfloat16 if is_mixed(network) else head.weight.dtype)


def mixed_backward(network: Network) -> AbstractContextManager[object]:
    """The block for an output layer: logits in fp32, and their gradient's products in bf16."""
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
