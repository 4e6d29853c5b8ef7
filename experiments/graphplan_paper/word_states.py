"""What the cloze classifier reads: a frozen encoder's state for each token, and two matches."""

from collections.abc import Sequence
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from basics.batches import batches
from basics.files import write_bytes
from experiments.graphplan_paper.questions import Question
from planners.sequences import padded, present
from stories.alignment.networks import Encoder

AT_ONCE = 64


def word_states(
    questions: Sequence[Question], encoder: str, device: torch.device, cache: Path
) -> list[list[Tensor]]:
    """[question][part]: the story and each ending, as [token, feature]."""
    if not cache.exists():
        texts = _encode(questions, encoder, device)
        arrays = {"states": torch.cat(texts), "lengths": torch.tensor(list(map(len, texts)))}
        write_bytes(cache, safetensors.torch.save(arrays))
    arrays = safetensors.torch.load_file(cache)
    return list(map(list, batches(arrays["states"].split(arrays["lengths"].tolist()), 3)))


def matches(story: list[int], first: list[int], second: list[int]) -> list[Tensor]:
    """For each token of an ending, whether the story has it, and whether the other ending does."""

    def of(own: list[int], rival: list[int]) -> Tensor:
        return torch.tensor([[token in story, token in rival] for token in own])

    return [torch.zeros(len(story), 2), of(first, second), of(second, first)]


@torch.no_grad()
def _encode(questions: Sequence[Question], encoder: str, device: torch.device) -> list[Tensor]:
    loaded = Encoder(encoder, str(device))
    network, tokenizer = loaded.network, loaded.tokenizer
    texts = [" ".join(part) for question in questions for part in question.parts]
    tokens = tokenizer(texts, truncation=True)["input_ids"]
    states = {}
    for places in batches(sorted(range(len(texts)), key=lambda p: len(tokens[p])), AT_ONCE):
        rows = [tokens[place] for place in places]
        hidden = network(padded(rows, device), attention_mask=present(rows, device))
        for place, row in zip(places, hidden.last_hidden_state.cpu(), strict=True):
            states[place] = row[: len(tokens[place])].half()
    flags = (flag for parts in batches(tokens, 3) for flag in matches(*parts))
    return [torch.cat([states[place], flag.half()], -1) for place, flag in enumerate(flags)]
