"""Pretrained networks: loading and saving one, and teaching it our markup tokens."""

import copy
import json
import os
from collections import Counter
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import tokenizers
import torch
import transformers
from safetensors import SafetensorError
from tokenizers import decoders, models, pre_tokenizers

from basics.downloads import cached_first
from basics.errors import UserError, first_line
from basics.files import cache_folder
from basics.gpus import driver_problem, installed_gpus, why_unusable
from basics.terminal import warn
from planners.models import lora
from planners.models.manifest import FILE as MANIFEST
from planners.models.packing import enable_packing
from planners.models.precision import keep_narrow
from planners.models.types import Network, Tokenizer
from stories import sample

SMOLLM2, GPT2, BART = "HuggingFaceTB/SmolLM2-135M", "openai-community/gpt2", "facebook/bart-base"
"""The defaults: the bundled models' base, GraphPlan's writer, and what pretraining starts from."""
TINY, TINY_CAUSAL = "tiny", "tiny-causal"
"""The names of small random networks that need no download."""
BASE = "base"
"""The sub-folder in which an adapter keeps a base model that could not be found again."""


class TokenInit(NamedTuple):
    """A new token's first embedding is that of a punctuation mark, plus a share of a word's."""

    mark: str
    word: str
    share: float = 0.3


transformers.logging.disable_progress_bar()


def load_backbone(
    name: str, causal: bool | None = None, as_stored: bool = False
) -> tuple[Network, Tokenizer]:
    """The network and tokenizer of a Hugging Face name or folder, which may hold an adapter.

    With `causal`, any model of the other kind is refused. With `as_stored`, matrices that are
    stored in bf16 stay so, until the network is given a precision that needs more. Under
    `torch.device("meta")` the network has shapes alone, and no weights are downloaded or read.
    """
    if name in (TINY, TINY_CAUSAL):
        network, tokenizer = _tiny(causal or name == TINY_CAUSAL)
        network.name_or_path = name
    elif (Path(name) / lora.CONFIG).is_file():
        network, tokenizer = _load_with_adapter(Path(name), as_stored)
    else:
        network, tokenizer = _load(name, as_stored)
    if causal is not None and is_causal(network) != causal:
        wanted = "a causal model like GPT-2" if causal else "an encoder-decoder like BART or T5"
        raise UserError(f"The model {name!r} is not {wanted}.")
    enable_packing(network)
    return network, tokenizer


def save_backbone(network: Network, tokenizer: Tokenizer, folder: Path, half: bool = False) -> None:
    """Of a network with an adapter, save the adapter and the name of its base model."""
    if not lora.has_adapter(network):
        (copy.deepcopy(network).half() if half else network).save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        return
    lora.save_adapter(network, folder, torch.float16 if half else torch.float32)
    config = lora.adapter_config(network)
    if config.trainable_token_indices:
        tokenizer.save_pretrained(folder)
    if _may_vanish(network.name_or_path):
        save_backbone(lora.without_adapter(network, merge=False), tokenizer, folder / BASE)


def _may_vanish(base: str) -> bool:
    """Whether a base model is random, a worker's copy, or in a model that a run may replace."""
    path = Path(base)
    is_ours = path.is_dir() and any((each / MANIFEST).is_file() for each in path.parents[:2])
    return base in (TINY, TINY_CAUSAL) or path.is_relative_to(cache_folder()) or is_ours


def _load(name: str, as_stored: bool, revision: str | None = None) -> tuple[Network, Tokenizer]:
    if not Path(name).is_dir() and (name.count("/") > 1 or name.startswith((".", "/", "~"))):
        raise UserError(f"Cannot load the model {name!r}: there is no such folder.")
    try:
        return cached_first(partial(_from_pretrained, name, as_stored, revision=revision))
    except (OSError, ValueError, SafetensorError) as error:
        cause = first_line(error)
        raise UserError(
            f"Cannot load the model {name!r}. Give a Hugging Face name, such as {SMOLLM2} or "
            f"{GPT2}, or a folder that `from_pretrained` opens. ({cause})"
        ) from error


def _from_pretrained(name: str, as_stored: bool, **source: Any) -> tuple[Network, Tokenizer]:
    config = transformers.AutoConfig.from_pretrained(name, **source)
    is_seq2seq = getattr(config, "is_encoder_decoder", False)
    kind = transformers.AutoModelForSeq2SeqLM if is_seq2seq else transformers.AutoModelForCausalLM
    is_masked = type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING
    if is_masked and not (is_seq2seq or getattr(config, "is_decoder", False)):
        raise ValueError("It is an encoder, which cannot write text.")
    is_narrow = as_stored and config.dtype == torch.bfloat16
    dtype = torch.bfloat16 if is_narrow else torch.float32
    if torch.get_default_device().type == "meta":
        network = kind.from_config(config, dtype=dtype).eval()
    else:
        network = kind.from_pretrained(name, dtype=dtype, **source)
    if network.dtype != torch.float32:
        keep_narrow(network)
    if not Path(name).is_dir():  # The cache names a model's folder after its commit.
        network.revision = Path(
            transformers.utils.cached_file(name, "config.json", **source)
        ).parent.name
    return network, load_tokenizer(name, **source)


def load_tokenizer(name: str, **source: Any) -> Tokenizer:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, **source)
    # With its files missing, transformers makes a tokenizer that has special tokens alone.
    if not hasattr(tokenizer, "backend_tokenizer") or not tokenizer.decode(
        tokenizer.encode("the"), skip_special_tokens=True
    ):
        raise OSError("It has no tokenizer.json, nor the files to make one from.")
    return tokenizer


def _load_with_adapter(folder: Path, as_stored: bool) -> tuple[Network, Tokenizer]:
    try:
        config = json.loads((folder / lora.CONFIG).read_bytes())
        base = folder / BASE if (folder / BASE).is_dir() else config["base_model_name_or_path"]
        network, tokenizer = _load(str(base), as_stored, config.get("revision"))
        if config.get("trainable_token_indices"):
            tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
            _make_room(network, tokenizer)
        lora.load_adapter(network, folder)
    except (OSError, ValueError, KeyError, RuntimeError, SafetensorError) as error:
        raise UserError(f"Cannot load the adapter in {folder}: {error}") from error
    return network, tokenizer


def _tiny(causal: bool) -> tuple[Network, Tokenizer]:
    """A two-layer BART or GPT-2. Its tokens are the sample's commonest words, and bytes."""
    splitter = pre_tokenizers.ByteLevel(add_prefix_space=False)
    counts = Counter(
        word for story in sample.stories() for word, _ in splitter.pre_tokenize_str(story.text)
    )
    special = {"bos_token": "<s>", "pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}
    common = [word for word, _ in counts.most_common(2000)]
    pieces = dict.fromkeys([*special.values(), *sorted(splitter.alphabet()), *common])
    numbers = {piece: number for number, piece in enumerate(pieces)}
    backend = tokenizers.Tokenizer(models.BPE(numbers, merges=[], ignore_merges=True))
    backend.pre_tokenizer, backend.decoder = splitter, decoders.ByteLevel()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **special)
    if causal:
        sizes = {"vocab_size": len(pieces), "n_embd": 64, "n_layer": 2, "n_head": 4}
        config = transformers.GPT2Config(**sizes, bos_token_id=0, eos_token_id=2)
        return transformers.GPT2LMHeadModel(config), tokenizer
    config = transformers.BartConfig(
        vocab_size=len(pieces),
        d_model=64,
        encoder_layers=2,
        decoder_layers=2,
        encoder_attention_heads=4,
        decoder_attention_heads=4,
        encoder_ffn_dim=128,
        decoder_ffn_dim=128,
        init_std=0.1,
    )
    return transformers.BartForConditionalGeneration(config), tokenizer


@torch.no_grad()
def add_markup(network: Network, tokenizer: Tokenizer, markup: Mapping[str, TokenInit]) -> None:
    """Add the tokens that the network lacks.

    With the default start, BART-base does not produce a new token once in its first 40 steps.
    """
    new = {token: like for token, like in markup.items() if token not in tokenizer.get_vocab()}
    tokenizer.add_tokens(list(new), special_tokens=True)
    if not new:
        return
    _make_room(network, tokenizer)
    for layer in {network.get_input_embeddings(), network.get_output_embeddings()}:
        for token, (mark, word, share) in new.items():
            mark_id = tokenizer.encode(mark, add_special_tokens=False)[-1]
            word_ids = tokenizer.encode(" " + word, add_special_tokens=False)
            start = layer.weight[mark_id] + share * layer.weight[word_ids].mean(0)
            layer.weight[tokenizer.convert_tokens_to_ids(token)] = start


def _make_room(network: Network, tokenizer: Tokenizer) -> None:
    if len(tokenizer) > network.get_input_embeddings().num_embeddings:
        network.resize_token_embeddings(len(tokenizer), mean_resizing=False)


def is_causal(network: Network) -> bool:
    return not getattr(network.config, "is_encoder_decoder", False)


def describe(name: str) -> tuple[bool, bool]:
    """Whether a model that is known to load is causal, and whether it has a chat template."""
    if (adapter := Path(name) / lora.CONFIG).is_file():
        is_beside = (Path(name) / BASE).is_dir()
        base = json.loads(adapter.read_bytes())["base_model_name_or_path"]
        return describe(str(Path(name) / BASE) if is_beside else base)
    if name in (TINY, TINY_CAUSAL):
        return name == TINY_CAUSAL, False
    config = cached_first(partial(transformers.AutoConfig.from_pretrained, name))
    causal = not getattr(config, "is_encoder_decoder", False)
    return causal, causal and bool(cached_first(partial(load_tokenizer, name)).chat_template)


def positions(network: Network) -> int:
    """How many tokens the network can read or write. T5 has no limit, and is given BART's."""
    return getattr(network.config.get_text_config(), "max_position_embeddings", None) or 1024


def find_device(name: str = "auto") -> torch.device:
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    may_use_gpu = name.startswith(("auto", "cuda")) and not is_hidden
    is_broken = may_use_gpu and not torch.cuda.is_available()
    is_broken = is_broken and bool(installed_gpus() or driver_problem())
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
        if is_broken:
            warn(f"The GPU cannot be used, so this runs on the CPU. {why_unusable()}")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        advice = why_unusable() if is_broken else "Try auto or cpu."
        raise UserError(f"The device {name!r} is not available here. {advice}") from error
