"""Mixed precision: under bf16, only a network's matrix products are in 16 bits.

Trained weights, gradients, buffers, norms, the residual stream and the output layer stay in fp32.
Casting a whole network would ruin its rotary frequencies, and round logits near 100 to halves.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from basics.devices import has_bf16
from planners.models.types import Network

LEAST_CPU_WIDTH = 512
"""In a narrower network, the casts cost a CPU more than the faster products save."""


def find_dtype(precision: str, device: torch.device, model: nn.Module) -> torch.dtype:
    """The type of the model's matrix products."""
    if precision == "auto":
        widths = (m.embedding_dim for m in model.modules() if isinstance(m, nn.Embedding))
        gains = device.type != "cpu" or max(widths, default=0) >= LEAST_CPU_WIDTH
        precision = "bf16" if gains and has_bf16(device) else "fp32"
    return torch.bfloat16 if precision == "bf16" else torch.float32


def compute_in(network: Network, dtype: torch.dtype) -> None:
    """Make this the type of the network's matrix products, and of those of its later copies."""
    network.product_dtype = dtype
    if dtype == torch.float32:
        network.float()
    else:
        # cuDNN's attention, which is for 16 bits, builds a plan for each shape. Ours seldom repeat.
        torch.backends.cuda.enable_cudnn_sdp(False)
        for layer in network.modules():
            if hasattr(layer, "cast_input_dtype_enabled"):  # peft would cast up, and autocast down.
                layer.cast_input_dtype_enabled = False


def keep_narrow(network: Network) -> None:
    """Give a network that was loaded in 16 bits the types in which it computes under bf16."""
    compute_in(network, torch.bfloat16)
    narrow = matrices(network)
    for each in network.parameters():
        each.data = each.data.to(torch.bfloat16 if each in narrow else torch.float32)


def train_in(model: nn.Module, dtype: torch.dtype, device: torch.device) -> None:
    """`compute_in` for each network of a learner or an actor, whose process is the run's own."""
    for network in model.children():
        compute_in(network, dtype)
    if device.type == "cuda":  # Without tensor cores, the output layer would outlast all others.
        torch.backends.cuda.matmul.fp32_precision = "ieee" if dtype == torch.float32 else "tf32"


def is_mixed(network: Network) -> bool:
    return getattr(network, "product_dtype", torch.float32) != torch.float32


def autocast(network: Network, enabled: bool = True) -> AbstractContextManager[object]:
    """The block for a network's layers. Its output layer belongs outside."""
    if not is_mixed(network):
        return nullcontext()
    # A pass uses each weight once, and neither ZeRO-3 nor a CUDA graph can live with the cache.
    return torch.autocast(network.device.type, network.product_dtype, enabled, cache_enabled=False)


@contextmanager
def own_forward(network: Network, for_head: Callable[[Tensor], Tensor]) -> Iterator[None]:
    """The block for a network's own forward pass, whatever its architecture.

    `for_head` takes the last hidden states, and returns those that the output layer is to read.
    """

    def before_head(_: nn.Module, hidden: tuple[Tensor]) -> Tensor:
        blocks.enter_context(autocast(network, enabled=False))
        return for_head(hidden[0].float())

    with ExitStack() as blocks:
        blocks.enter_context(network.get_output_embeddings().register_forward_pre_hook(before_head))
        blocks.enter_context(autocast(network))
        yield


def as_computed(network: Network, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """These weights of the network, each in the type in which its forward pass would use it."""
    if not is_mixed(network):
        return dict(weights)
    cast = matrices(network)
    return {
        name: value.detach().to(network.product_dtype) if value in cast else value
        for name, value in weights.items()
    }


def has_experts(network: Network) -> bool:
    return any(name.endswith(".experts") for name, _ in network.named_modules())


def matrices(network: Network) -> set[nn.Parameter]:
    """The weights that are used in 16 bits under bf16."""
    head = set(network.get_output_embeddings().modules())
    return {
        weights
        for name, layer in network.named_modules()
        if (isinstance(layer, nn.Linear | Conv1D) or name.endswith(".experts"))
        and layer not in head
        for weights in layer.parameters()
    }
