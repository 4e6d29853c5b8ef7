"""LoRA adapters, which `peft` puts into a network, and the folders that hold them."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import nn

from basics.errors import UserError
from planners.models.copies import with_layers
from planners.models.settings import LoraSettings
from planners.models.vocabulary import Vocabulary

CONFIG, WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
ADAPTER, PREFIX = "default", "base_model.model."
"""The name that `peft` gives an only adapter, and what it puts before a stored tensor's name."""


def has_adapter(network: Any) -> bool:
    return bool(getattr(network, "peft_config", None))


def adapter_config(network: Any) -> Any:
    return network.peft_config[ADAPTER]


def for_training(network: Any, settings: LoraSettings, vocabulary: Vocabulary) -> Any:
    """The network in the form that `lora.rank` asks for. An adapter that it has is trained on."""
    if not has_adapter(network):
        if settings.rank:
            added = sorted(vocabulary.reserved.intersection(vocabulary.markup.values()))
            _add_adapter(network, settings, added)
        return network
    if settings.rank == 0:
        return without_adapter(network, merge=True).requires_grad_()
    if settings.rank not in (None, rank := adapter_config(network).r):
        raise UserError(
            f"The adapter to start from has rank {rank}, not lora.rank={settings.rank}. "
            "Leave the rank out, or start from the result of `analepsis export --merged`."
        )
    return network


def _add_adapter(network: Any, settings: LoraSettings, new_tokens: Sequence[int]) -> None:
    """Freeze the network and give it an adapter. The embeddings of `new_tokens` learn too."""
    import peft

    is_seq2seq = getattr(network.config, "is_encoder_decoder", False)
    config = peft.LoraConfig(
        task_type="SEQ_2_SEQ_LM" if is_seq2seq else "CAUSAL_LM",
        base_model_name_or_path=network.name_or_path,
        revision=getattr(network, "revision", None),
        r=settings.rank,
        lora_alpha=settings.alpha or 2 * (settings.rank or 0),
        lora_dropout=settings.dropout,
        target_modules=settings.targets or "all-linear",
        trainable_token_indices=list(new_tokens) or None,
    )
    try:
        _inject(network, config)
    except ValueError as error:
        raise UserError(f"lora.targets does not suit this model: {error}") from error


def load_adapter(network: Any, folder: Path) -> None:
    import peft

    config = peft.LoraConfig.from_pretrained(str(folder))
    config.inference_mode = False
    _inject(network, config)
    stored = load_file(folder / WEIGHTS)
    peft.set_peft_model_state_dict(network, {k.removeprefix(PREFIX): v for k, v in stored.items()})


def save_adapter(network: Any, folder: Path, dtype: torch.dtype = torch.float32) -> None:
    import peft

    adapter_config(network).save_pretrained(str(folder))
    weights = peft.get_peft_model_state_dict(network, save_embedding_layers=False)
    stored = {PREFIX + name: value.to("cpu", dtype, copy=True) for name, value in weights.items()}
    save_file(stored, folder / WEIGHTS, {"format": "pt"})


@torch.no_grad()
def without_adapter(network: Any, merge: bool) -> Any:
    """A plain copy of the network, with or without what its adapter has learned.

    Merging in place and undoing it would round the frozen weights a little each time.
    """
    if not has_adapter(network):
        return network
    from peft.tuners.lora import LoraLayer
    from peft.utils.other import TrainableTokensWrapper

    plain: dict[nn.Module, nn.Module] = {}
    for layer in network.modules():
        if isinstance(layer, LoraLayer):
            base = layer.get_base_layer()
            weight = base.weight + layer.get_delta_weight(ADAPTER) if merge else base.weight
        elif isinstance(layer, TrainableTokensWrapper):
            base = layer.token_adapter.get_base_layer()
            weight = layer.weight if merge else base.weight
        else:
            continue
        plain[layer] = with_layers(base, {})
        plain[layer].weight = nn.Parameter(weight, requires_grad=False)
    copy = with_layers(network, plain)
    del copy.peft_config
    return copy


def _inject(network: Any, config: Any) -> None:
    import peft

    # peft warns when it adjusts a setting itself, as it does for GPT-2's transposed layers.
    with warnings.catch_warnings(action="ignore"):
        peft.inject_adapter_in_model(config, network)
    network.train(network.training)
