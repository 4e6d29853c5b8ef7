"""How much sense each sentence of prose makes, given the outline and the story before it.

The critic was fitted to five plain sentences, and hardly sees where longer prose goes wrong. Here a
linear probe on a frozen chat model's states is fitted to a label for each sentence of such prose.
"""

import math
import threading
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, chain, pairwise
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor

from basics.batches import token_slices
from basics.waiting import check_interrupt
from planners.critic.features import REMEMBERED, repeats
from planners.formats.briefs import numbered
from planners.models.backbones import find_device, load_backbone
from planners.models.inference import for_reading
from planners.models.packing import tree_states
from planners.models.vocabulary import Vocabulary
from stories.story import Story, squeeze
from stories.words import words

READER, LAYERS = "HuggingFaceTB/SmolLM2-360M-Instruct", 20
"""Its later layers tell less, so they are not run."""
PROBE = Path(__file__).parent / "bundled" / "sense.safetensors"
"""`experiments/sense.py` fits it."""
WINDOW, OVERLAP = 768, 4
"""A longer story is read in windows of this many tokens, each after this many earlier sentences."""
TOKENS_AT_ONCE = 2048


class Sense:
    def __init__(self, device: torch.device) -> None:
        network, tokenizer = load_backbone(READER, as_stored=True)
        del network.model.layers[LAYERS:]
        network.config.num_hidden_layers = LAYERS
        self._network = for_reading(network.to(device).eval().requires_grad_(False))
        self._vocabulary, self._lock = Vocabulary(tokenizer, ()), threading.Lock()

    def scores(self, stories: Sequence[Story]) -> list[list[float]]:
        """From 0 for a sentence at which a reader stumbles, to 1 for one that is sound."""
        probe = load_file(PROBE)
        found = (own @ probe["weights"] + probe["bias"] for own in self.features(stories))
        return [own.clamp(0, 1).tolist() for own in found]

    @torch.no_grad()
    def features(self, stories: Sequence[Story]) -> list[Tensor]:
        """[sentence, feature] for each story."""
        with self._lock:
            states = self._states([row for story in stories for row in self._windows(story)])
            read = [torch.stack([next(states) for _ in story.sentences]) for story in stories]
        return [torch.cat(pair, 1) for pair in zip(map(wording, stories), read, strict=True)]

    def _windows(self, story: Story) -> Iterator[list[list[int]]]:
        """Each is the tokens that are only read, and then those of its sentences."""
        encode, literal = self._vocabulary.encode, self._vocabulary.literal
        lead = literal(f"Outline:\n{numbered(story.outline or ())}")[:WINDOW]
        lead += literal("\n\nA short story that follows it:")
        told = [encode(squeeze(each) or ".")[: WINDOW // 4] for each in story.sentences]
        for part in token_slices(list(map(len, told)), WINDOW):
            yield [[*lead, *chain(*told[max(0, part.start - OVERLAP) : part.start])], *told[part]]

    def _states(self, rows: Sequence[list[list[int]]]) -> Iterator[Tensor]:
        """Each sentence's mean state, and its last."""
        tokens = [list(chain(*row)) for row in rows]
        for few in token_slices(list(map(len, tokens)), TOKENS_AT_ONCE):
            check_interrupt()
            states, paths = tree_states(self._network, tokens[few])
            for row, path in zip(rows[few], paths, strict=True):
                own = states[path].float().cpu()
                for start, end in pairwise(accumulate(map(len, row))):
                    yield torch.cat([own[start:end].mean(0), own[end - 1]])


def wording(story: Story) -> Tensor:
    """What each sentence repeats, and its length."""
    said = list(map(words, story.sentences))
    return torch.tensor(
        [
            [*repeats(own, said[max(0, at - REMEMBERED) : at]).values(), math.log1p(len(own))]
            for at, own in enumerate(said)
        ]
    )


@lru_cache(maxsize=1)
def load_sense(device: str = "auto") -> Sense:
    return Sense(find_device(device))
