"""A BART that two cores can train for epochs, with a vocabulary learned from the corpus.

Its layers are random. Its embeddings are the principal components of BART-base's, which saves it
learning which words are alike.
"""

from pathlib import Path

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from basics.files import whole_folder
from planners.models.backbones import BART, load_backbone
from stories.corpus import Corpus

WIDTH, LAYERS, HEADS, TOKENS, POSITIONS = 128, 3, 4, 4096, 256
SPECIAL = {"bos_token": "<s>", "pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}


@torch.no_grad()
def write_small_model(corpus: Corpus, out: Path) -> None:
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=TOKENS,
        special_tokens=list(SPECIAL.values()),
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    backend.train_from_iterator((" " + story.text for story in corpus.train), trainer)
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **SPECIAL)

    torch.manual_seed(0)
    sizes = {"layers": LAYERS, "attention_heads": HEADS, "ffn_dim": 4 * WIDTH}
    config = transformers.BartConfig(
        vocab_size=len(tokenizer),
        d_model=WIDTH,
        max_position_embeddings=POSITIONS,
        init_std=0.05,
        **{f"{side}_{key}": size for side in ("encoder", "decoder") for key, size in sizes.items()},
    )
    network = transformers.BartForConditionalGeneration(config)

    bart, bart_tokenizer = load_backbone(BART)
    known = bart.get_input_embeddings().weight
    texts = (tokenizer.decode([token]) for token in range(len(tokenizer)))
    rows = torch.stack(
        [known[bart_tokenizer.encode(text, add_special_tokens=False)].mean(0) for text in texts]
    )
    components = torch.linalg.svd(rows - rows.mean(0), full_matrices=False).U[:, :WIDTH]
    network.get_input_embeddings().weight.copy_(components / components.std() * config.init_std)
    with whole_folder(out) as folder:
        network.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
