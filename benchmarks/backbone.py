"""Random weights of BART-base's shape, for machines that cannot download the real ones."""

from pathlib import Path

import torch
import transformers

from planners.backbones import TINY, load_backbone

END_BIAS = 6.9
"""Makes about one token in four end its slot, so that sketches are as long as real ones."""


def random_bart_base(folder: Path) -> str:
    """Write the backbone, and return what `model=` takes. It has the tiny model's tokenizer."""
    _, tokenizer = load_backbone(TINY)
    shape = {"layers": 6, "attention_heads": 12, "ffn_dim": 3072}
    sizes = {f"{side}_{key}": n for side in ("encoder", "decoder") for key, n in shape.items()}
    torch.manual_seed(0)
    config = transformers.BartConfig(vocab_size=50265, d_model=768, **sizes)
    network = transformers.BartForConditionalGeneration(config)
    network.final_logits_bias[0, tokenizer.eos_token_id] = END_BIAS
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)
