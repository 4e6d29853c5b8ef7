"""From the story model's sentence losses to credit for each event.

Tensors are [story, event] or [story, sentence]; `mask` marks the ones that take part.
"""

import torch
from torch import Tensor


def event_losses(reward: str, sentence_losses: Tensor, plan: Tensor, mask: Tensor) -> Tensor:
    """The loss that each event answers for. Its reward is minus this."""
    match reward:
        case "ot":  # Eq. 8, with rows scaled to sum to 1, so that it is a mean like the others.
            losses = (plan @ sentence_losses[..., None])[..., 0] / plan.sum(-1).clamp(min=1e-12)
        case "sentence":
            losses = sentence_losses
        case "story":
            losses = masked_mean(sentence_losses, mask)[:, None].expand_as(mask)
    return losses.detach().where(mask, 0)


def advantages(rewards: Tensor, samples: int, gamma: float) -> Tensor:
    """Each event's discounted return, less the mean of the other samples' at its position.

    Consecutive runs of `samples` rows are sketches for one story.
    """
    position = torch.arange(rewards.shape[1], device=rewards.device)
    delay = position[:, None] - position
    discounts = (gamma ** delay.clamp(min=0)).tril().to(rewards.dtype)
    returns = (rewards @ discounts).unflatten(0, (-1, samples))
    others = (returns.sum(1, keepdim=True) - returns) / (samples - 1)
    return (returns - others).flatten(0, 1)


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    return values.where(mask, 0).sum(1) / mask.sum(1)
