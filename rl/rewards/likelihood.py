"""BPOT's own reward: how likely the story model finds the real story, given a sketch."""

from typing import Literal

import torch
from torch import Tensor

from planners.constraints import Actions
from planners.scoring import Scores


@torch.no_grad()
def sentence_losses(story: Scores, actions: Actions, reduction: Literal["mean", "sum"]) -> Tensor:
    """[story, sentence]: the loss on each sentence's text. The sentence's reward is minus this."""
    is_text = actions.is_text(story.tokens).float()
    sums = story.sums(story.losses * is_text)
    return sums / story.sums(is_text).clamp(min=1) if reduction == "mean" else sums
