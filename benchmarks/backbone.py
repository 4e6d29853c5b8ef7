"""Random weights of BART-base's shape, for machines that cannot download the real ones."""

from pathlib import Path

import torch
import transformers
from tokenizers import models

from planners.models.backbones import TINY, load_backbone

TOKENS = 50265
END_BIAS = 6.9
"""Makes about one token in four end its slot, so that sketches are as long as real ones."""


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
