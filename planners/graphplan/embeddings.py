"""Word vectors from a pretrained sentence encoder, as a start for the coherence embeddings.

The encoder is used only in training, after which its vectors are folded into the embeddings.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional

from basics.batches import batches
from basics.downloads import cached_first
from basics.errors import UserError, first_line
from planners.graphplan.lexicon import Lexicon, title_of
from planners.models.backbones import load_tokenizer
from stories.story import Story
from stories.words import words

AT_ONCE = 512


class PretrainedOffset(nn.Module):
    """A parametrisation of an embedding table: it adds a learned map of fixed features."""

    def __init__(self, features: Tensor, width: int) -> None:
        super().__init__()
        self.features = features
        self.map = nn.Parameter(torch.eye(features.shape[1], width) / 2)

    def forward(self, table: Tensor) -> Tensor:
        return table.addmm(self.features, self.map)


@torch.no_grad()
def word_vectors(
    encoder: str, stems: Sequence[str], stories: Sequence[Story], lexicon: Lexicon, width: int
) -> Tensor:
    """The principal components [1 + stem, feature] of each stem's commonest word. Row 0 is 0."""
    network, tokenizer = load_encoder(encoder)
    seen = Counter(word for story in stories for word in words(f"{title_of(story)} {story.text}"))
    forms = {lexicon.root(word): word for word, _ in reversed(seen.most_common())}
    texts, vectors = [forms.get(stem, stem) for stem in stems], []
    for batch in batches(texts, AT_ONCE):
        inputs = tokenizer(batch, padding=True, truncation=True, max_length=6, return_tensors="pt")
        states = network(**inputs).last_hidden_state * inputs["attention_mask"][..., None]
        vectors.append(functional.normalize(states.sum(1)))
    centred = (stacked := torch.cat(vectors)) - stacked.mean(0)
    axes = torch.linalg.svd(centred, full_matrices=False).Vh[:width]
    return functional.pad(functional.normalize(centred @ axes.T), (0, 0, 1, 0))


def load_encoder(name: str) -> tuple[Any, Any]:
    def load(**options: bool) -> tuple[Any, Any]:
        network = transformers.AutoModel.from_pretrained(name, dtype=torch.float32, **options)
        return network, load_tokenizer(name, **options)

    try:
        return cached_first(load)
    except (OSError, ValueError) as error:
        cause = first_line(error)
        raise UserError(f"Cannot load planner.encoder={name}. ({cause})") from error
