"""Random weights in real models' shapes, for machines that cannot download the real ones."""

from pathlib import Path

import torch
import transformers
from tokenizers import models

from planners.models.backbones import TINY, load_backbone

TOKENS = 50265
END_BIAS = 6.9
"""Makes about one token in four end its slot, so that sketches are as long as real ones."""
SMOLLM2 = {"vocab_size": 49152, "hidden_size": 576, "intermediate_size": 1536}
SMOLLM2 |= {"num_hidden_layers": 30, "num_attention_heads": 9, "num_key_value_heads": 3}
SMALL = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2}
SMALL |= {"num_attention_heads": 4, "num_key_value_heads": 2, "initializer_range": 0.2}


def random_bart_base(folder: Path) -> str:
    """Write the backbone, and return what `model=` takes. It has the tiny model's tokenizer."""
    _, tokenizer = load_backbone(TINY)
    # CTranslate2 wants a token for each row. These are unprintable, so they are never written.
    backend = tokenizer.backend_tokenizer
    tokens = backend.get_vocab() | {f"\u0101{n}": n for n in range(len(tokenizer), TOKENS)}
    backend.model = models.BPE(tokens, merges=[], ignore_merges=True)
    shape = {"layers": 6, "attention_heads": 12, "ffn_dim": 3072}
    sizes = {f"{side}_{key}": n for side in ("encoder", "decoder") for key, n in shape.items()}
    torch.manual_seed(0)
    config = transformers.BartConfig(
        vocab_size=TOKENS, d_model=768, normalize_before=False, **sizes
    )
    network = transformers.BartForConditionalGeneration(config)
    network.final_logits_bias[0, tokenizer.eos_token_id] = END_BIAS
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


@torch.no_grad()
def random_llama(folder: Path, shape: dict[str, float] = SMOLLM2) -> str:
    """The same for a causal model with rotary embeddings. About one token in six ends its slot."""
    _, tokenizer = load_backbone(TINY)
    torch.manual_seed(0)
    config = transformers.LlamaConfig(**{"vocab_size": len(tokenizer), **shape})
    network = transformers.LlamaForCausalLM(config)
    # Its output layer has no bias, so one feature that every state has stands in for it.
    network.get_input_embeddings().weight[:, 0] = 10
    feature = network.model(torch.arange(16)[None]).last_hidden_state[..., 0].mean()
    network.lm_head.weight[:, 0] = 0
    network.lm_head.weight[tokenizer.eos_token_id, 0] = (END_BIAS - 0.7) / feature
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)
