"""From rewards to the credit that each event gets, as pure functions of tensors.

Tensors are [rollout, event] or [rollout, sentence], and `mask` marks the cells that take part.
"""

import torch
from torch import Tensor


def assign_credit(rule: str, sentence_rewards: Tensor, plan: Tensor | None, mask: Tensor) -> Tensor:
    """Each event's reward, from those of the sentences. Only `ot` needs the transport plan."""
    match rule:
        case "ot":  # Eq. 8, with rows scaled to sum to 1, so that it is a mean like the others.
            assert plan is not None
            rewards = (plan @ sentence_rewards[..., None])[..., 0] / plan.sum(-1).clamp(min=1e-12)
        case "sentence":
            rewards = sentence_rewards
        case "story":
            rewards = masked_mean(sentence_rewards, mask).expand_as(mask)
    return rewards.where(mask, 0)


def leave_one_out_advantages(rewards: Tensor, samples: int, gamma: float) -> Tensor:
    """Each event's discounted return, less the mean return of the other samples at its position.

    Every `samples` consecutive rows were sampled for the same input.
    """
    position = torch.arange(rewards.shape[1], device=rewards.device)
    delay = position[:, None] - position
    discounts = (gamma ** delay.clamp(min=0)).tril().to(rewards.dtype)
    returns = (rewards @ discounts).unflatten(0, (-1, samples))
    others = (returns.sum(1, keepdim=True) - returns) / (samples - 1)
    return (returns - others).flatten(0, 1)


def loss_weights(event_losses: Tensor, mask: Tensor, mean: Tensor | None = None) -> Tensor:
    """The losses divided by `mean`, which by default is each story's own. Other events weigh 1."""
    mean = masked_mean(event_losses, mask) if mean is None else mean
    return (event_losses / mean).where(mask & (mean > 0), 1)


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    return values.where(mask, 0).sum(1, keepdim=True) / mask.sum(1, keepdim=True)
