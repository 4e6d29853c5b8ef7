"""LoRA adapters, which `peft` puts into a network, and the folders that hold them."""

import json
import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from types import MethodType
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from basics.errors import UserError, excerpt, suggest
from planners.models.copies import with_layers
from planners.models.precision import has_experts
from planners.models.settings import LoraSettings
from planners.models.types import Network
from planners.models.vocabulary import Vocabulary

CONFIG, WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
ADAPTER, PREFIX = "default", "base_model.model."
"""The name that `peft` gives an only adapter, and what it puts before a stored tensor's name."""


def has_adapter(network: Network) -> bool:
    return bool(getattr(network, "peft_config", None))


def adapter_config(network: Network) -> Any:
    return network.peft_config[ADAPTER]


def has_new_tokens(network: Network) -> bool:
    """peft then builds the whole embedding again in every pass."""
    return has_adapter(network) and bool(adapter_config(network).trainable_token_indices)


def for_training(network: Network, settings: LoraSettings, vocabulary: Vocabulary) -> Network:
    """The network in the form that `lora.rank` asks for. An adapter that it has is trained on."""
    if not has_adapter(network):
        if settings.rank:
            added = sorted(vocabulary.reserved.intersection(vocabulary.markup.values()))
            _add_adapter(network, settings, added)
        elif pattern := _other_senses(network):
            for name, weights in network.named_parameters():
                weights.requires_grad_(not re.fullmatch(pattern, name))
        return network if settings.rank else network.float()
    if settings.rank == 0:
        return without_adapter(network, merge=True).float().requires_grad_()
    if settings.rank not in (None, rank := adapter_config(network).r):
        raise UserError(
            f"The adapter to start from has rank {rank}, not lora.rank={settings.rank}. "
            "Leave the rank out, or start from the result of `analepsis export --merged`."
        )
    return network


def check_targets(network: Network, settings: LoraSettings) -> None:
    """peft is content if any one of the names matches."""
    layers = [name for name, layer in network.named_modules() if not any(layer.children())]
    for target in set(settings.targets) - {"all-linear"}:
        if not any(f".{layer}".endswith(f".{target}") for layer in layers):
            hint = suggest(target, {layer.rpartition(".")[2] for layer in layers})
            raise UserError(f"lora.targets names {excerpt(target)}, which this model lacks.{hint}")


def stored_settings(folder: Path) -> LoraSettings | None:
    """Those of the adapter in a network's folder, if it holds one."""
    if not (folder / CONFIG).is_file():
        return None
    stored = json.loads((folder / CONFIG).read_bytes())
    targets = stored.get("target_modules") or []
    return LoraSettings.model_construct(
        rank=stored.get("r"),
        alpha=stored.get("lora_alpha"),
        dropout=stored.get("lora_dropout") or 0,
        targets=[targets] if isinstance(targets, str) else sorted(targets),
    )


def _add_adapter(network: Network, settings: LoraSettings, new_tokens: Sequence[int]) -> None:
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
        target_modules=_targets(network, settings),
        exclude_modules=_other_senses(network),
        trainable_token_indices=list(new_tokens) or None,
    )
    try:
        _inject(network, config)
    except ValueError as error:
        raise UserError(f"lora.targets does not suit this model: {error}") from error


def _targets(network: Network, settings: LoraSettings) -> list[str] | str:
    """peft adapts experts by rebuilding all their weights in every pass, and without dropout."""
    if settings.targets not in ([], ["all-linear"]):
        return settings.targets
    if not has_experts(network):
        return "all-linear"
    linear = (name for name, layer in network.named_modules() if isinstance(layer, nn.Linear))
    return sorted({name.rpartition(".")[2] for name in linear if "attn." in name})


def _other_senses(network: Network) -> str | None:
    """A pattern for the layers that no text goes through, such as Gemma 3's vision tower."""
    if network.config.get_text_config() is network.config:
        return None
    own = (network.get_decoder(), network.get_output_embeddings())
    names = (re.escape(name) for name, layer in network.named_modules() if layer in own)
    return f"(?!{'|'.join(names)}).*"


@torch.no_grad()
def scale_adapter(network: Network, strength: float) -> None:
    """Keep this share of what the adapter has learned. Any new tokens stay as they are."""
    for name, value in network.named_parameters():
        if ".lora_B." in name:
            value.mul_(strength)


def load_adapter(network: Network, folder: Path) -> None:
    import peft

    config = peft.LoraConfig.from_pretrained(str(folder))
    config.inference_mode = False
    _inject(network, config)
    if network.device.type != "meta":
        stored = {k.removeprefix(PREFIX): v for k, v in load_file(folder / WEIGHTS).items()}
        peft.set_peft_model_state_dict(network, stored)


def save_adapter(network: Network, folder: Path, dtype: torch.dtype = torch.float32) -> None:
    import peft

    adapter_config(network).save_pretrained(str(folder))
    weights = peft.get_peft_model_state_dict(network, save_embedding_layers=False)
    stored = {PREFIX + name: value.to("cpu", dtype, copy=True) for name, value in weights.items()}
    save_file(stored, folder / WEIGHTS, {"format": "pt"})


@torch.no_grad()
def without_adapter(network: Network, merge: bool) -> Network:
    """A plain copy of the network, with or without what its adapter has learned.

    Merging in place and undoing it would round the frozen weights a little each time.
    """
    if not has_adapter(network):
        return network
    plain: dict[nn.Module, nn.Module] = {}
    inside: set[nn.Module] = set()
    for layer in network.modules():
        if layer not in inside and (own := plain_layer(layer, merge)) is not layer:
            plain[layer] = own
            inside.update(layer.modules())
    copy = with_layers(network, plain)
    del copy.peft_config
    # An adapter may part the two embeddings, of which a tied model would store only one.
    first, last = copy.get_input_embeddings().weight, copy.get_output_embeddings().weight
    if first is not last and (first.is_meta or not first.equal(last)):
        copy.config.tie_word_embeddings = False
    return copy


def fuse_adapter(network: Network) -> None:
    """Under bf16, spare each adapted layer peft's casts and its two passes over the output."""
    for layer in filter(is_plain_lora, network.modules()):
        layer.forward = MethodType(_fused_forward, layer)


def _fused_forward(layer: Any, states: Any) -> Tensor:
    if not torch.is_autocast_enabled(states.device.type):
        return type(layer).forward(layer, states)
    if not hasattr(states, "as_rows"):  # Up to three layers read the same states.
        states.as_rows = states.flatten(0, -2).to(torch.bfloat16, copy=True)
    narrow = layer.lora_A[ADAPTER](layer.lora_dropout[ADAPTER](states.as_rows))
    widening, scale = layer.lora_B[ADAPTER].weight.bfloat16(), layer.scaling[ADAPTER]
    result = layer.base_layer(states.as_rows).addmm_(narrow, widening.T, alpha=scale)
    return result.unflatten(0, states.shape[:-1])


def drop_unused_adapter(network: Network) -> None:
    """Take out the layers of an adapter that still add exactly nothing, as a new one's do."""
    for name, layer in list(network.named_modules()):
        if is_plain_lora(layer) and not layer.lora_B[ADAPTER].weight.any():
            network.set_submodule(name, layer.get_base_layer())


def is_plain_lora(layer: Any) -> bool:
    """Whether this is a linear layer with two matrices added, and no variant such as DoRA."""
    is_lora = ADAPTER in getattr(layer, "lora_B", ()) and not layer.lora_variant
    return is_lora and type(layer.base_layer) is nn.Linear and not layer.lora_bias[ADAPTER]


@torch.no_grad()
def plain_layer(layer: Any, merge: bool = True) -> nn.Module:
    """What `without_adapter` makes of one layer. It is the same layer if no adapter wraps it."""
    if not type(layer).__module__.startswith("peft."):
        return layer
    from peft.tuners.tuners_utils import BaseTunerLayer
    from peft.utils.other import ModulesToSaveWrapper, TrainableTokensWrapper

    if isinstance(layer, ModulesToSaveWrapper):
        return with_layers(layer.modules_to_save[ADAPTER] if merge else layer.original_module, {})
    if isinstance(layer, TrainableTokensWrapper):
        own = with_layers(layer.token_adapter.get_base_layer(), {})
        own.weight = nn.Parameter(layer.weight if merge else own.weight, requires_grad=False)
        return own
    if isinstance(layer, BaseTunerLayer):
        return _merged(layer) if merge else with_layers(layer.get_base_layer(), {})
    return layer


def _merged(layer: Any) -> nn.Module:
    """peft does the sum, since DoRA and other variants are more than a product of two matrices."""
    copy = with_layers(layer, {})
    base = copy.get_base_layer()
    for name, value in list(base.named_parameters(recurse=False)):
        setattr(base, name, nn.Parameter(value.to(torch.float32, copy=True), requires_grad=False))
    with warnings.catch_warnings(action="ignore"):
        copy.merge()
    return base


def _inject(network: Network, config: Any) -> None:
    import peft

    # peft warns when it adjusts a setting itself, as it does for GPT-2's transposed layers.
    with warnings.catch_warnings(action="ignore"):
        peft.inject_adapter_in_model(config, network)
    network.train(network.training)
    for each in (each for each in network.parameters() if each.requires_grad):
        each.data = each.data.float()  # peft gives an adapter the type of the layer that it adapts.
