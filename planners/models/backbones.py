"""Pretrained networks: finding one by name, and teaching it our markup tokens."""

from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers
from safetensors import SafetensorError
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from basics.errors import UserError
from stories import sample

Network = Any
"""A `transformers` model with a language-modelling head."""

BART, GPT2 = "facebook/bart-base", "openai-community/gpt2"
TINY = "tiny"
"""The name of a small random network that needs no download."""


class TokenInit(NamedTuple):
    """A new token's first embedding is that of a punctuation mark, plus a share of a word's."""

    mark: str
    word: str
    share: float = 0.3


transformers.logging.disable_progress_bar()


def load_backbone(name: str, causal: bool = False) -> tuple[Network, Any]:
    """The network and tokenizer of a Hugging Face name or folder."""
    if name == TINY:
        return _tiny(causal)
    if not Path(name).is_dir() and (name.count("/") > 1 or name.startswith((".", "/", "~"))):
        raise UserError(f"Cannot load the model {name!r}: there is no such folder.")
    try:
        return cached_first(partial(_load, name, causal))
    except UserError:
        raise
    except (OSError, ValueError, SafetensorError) as error:
        example = GPT2 if causal else BART
        cause = str(error).strip().splitlines()[0]
        raise UserError(
            f"Cannot load the model {name!r}. Give a Hugging Face name, such as "
            f"{example}, or a folder that `from_pretrained` opens. ({cause})"
        ) from error


def cached_first(load: Callable[..., tuple[Network, Any]]) -> tuple[Network, Any]:
    """Load from the local cache, and contact the Hugging Face Hub only if that fails."""
    try:
        return load(local_files_only=True)
    except OSError:
        return load(local_files_only=False)


def _load(name: str, causal: bool, local_files_only: bool) -> tuple[Network, Any]:
    config = transformers.AutoConfig.from_pretrained(name, local_files_only=local_files_only)
    if bool(getattr(config, "is_encoder_decoder", False)) == causal:
        wanted = "a causal model like GPT-2" if causal else "an encoder-decoder like BART or T5"
        raise UserError(f"The model {name!r} is not {wanted}.")
    kind = transformers.AutoModelForCausalLM if causal else transformers.AutoModelForSeq2SeqLM
    network = kind.from_pretrained(name, dtype=torch.float32, local_files_only=local_files_only)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, local_files_only=local_files_only)
    # With its files missing, transformers makes a tokenizer that has special tokens alone.
    if not hasattr(tokenizer, "backend_tokenizer") or not tokenizer.decode(
        tokenizer.encode("the"), skip_special_tokens=True
    ):
        raise OSError("It has no tokenizer.json, nor the files to make one from.")
    return network, tokenizer


def _tiny(causal: bool) -> tuple[Network, Any]:
    """A two-layer BART or GPT-2. Its tokens are the sample's commonest words, and bytes."""
    splitter = pre_tokenizers.ByteLevel(add_prefix_space=False)
    counts = Counter(
        word for story in sample.stories() for word, _ in splitter.pre_tokenize_str(story.text)
    )
    special = {"bos_token": "<s>", "pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}
    common = [word for word, _ in counts.most_common(2000)]
    pieces = dict.fromkeys([*special.values(), *sorted(splitter.alphabet()), *common])
    numbers = {piece: number for number, piece in enumerate(pieces)}
    backend = Tokenizer(models.BPE(numbers, merges=[], ignore_merges=True))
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
def add_markup(network: Network, tokenizer: Any, markup: Mapping[str, TokenInit]) -> None:
    """Add the tokens that the network lacks.

    With the default start, BART-base does not produce a new token once in its first 40 steps.
    """
    new = {token: like for token, like in markup.items() if token not in tokenizer.get_vocab()}
    tokenizer.add_tokens(list(new), special_tokens=True)
    if len(tokenizer) > network.get_input_embeddings().num_embeddings:
        network.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    for layer in {network.get_input_embeddings(), network.get_output_embeddings()}:
        for token, (mark, word, share) in new.items():
            mark_id = tokenizer.encode(mark, add_special_tokens=False)[-1]
            word_ids = tokenizer.encode(" " + word, add_special_tokens=False)
            start = layer.weight[mark_id] + share * layer.weight[word_ids].mean(0)
            layer.weight[tokenizer.convert_tokens_to_ids(token)] = start


def is_causal(network: Network) -> bool:
    return not getattr(network.config, "is_encoder_decoder", False)


def positions(network: Network) -> int:
    """How many tokens the network can read or write. T5 has no limit, and is given BART's."""
    return getattr(network.config, "max_position_embeddings", None) or 1024


def find_device(name: str = "auto") -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise UserError(f"The device {name!r} is not available here; try auto or cpu.") from error
