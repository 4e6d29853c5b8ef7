"""From rewards to the credit that each event gets, as pure functions of tensors.

Tensors are [sample, event] or [sample, sentence], and `mask` marks the cells that take part.
"""

import torch
from torch import Tensor
from torch.nn import functional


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


def event_shares(rule: str, plan: Tensor, events: Tensor, words: Tensor) -> Tensor:
    """[sample, event, sentence]: how much of an event's credit each sentence of prose shares.

    `events` is their mask, and `words` is each sentence's length.
    """
    ends = words.cumsum(1) / words.sum(1, keepdim=True) * events.sum(1, keepdim=True)
    starts, parts = functional.pad(ends, (1, -1)), torch.arange(events.shape[1])[:, None]
    inside = ends[:, None].clamp(parts, parts + 1) - starts[:, None].clamp(parts, parts + 1)
    equal_parts = inside / (ends - starts)[:, None]
    match rule:
        case "ot":  # With fewer sentences than events, no plan can give each event a whole one.
            has_room = (words > 0).sum(1) >= events.sum(1)
            shares = plan.where(has_room[:, None, None], equal_parts)
        case "position":
            shares = equal_parts
        case "story":
            shares = torch.ones_like(plan)
    return shares.where(events[:, :, None] & (words > 0)[:, None], 0)


def group_advantages(rewards: Tensor, gamma: float, of_story: Tensor | None = None) -> Tensor:
    """For one group: each position's return, less the group's mean return there.

    A return is the position's reward and the later ones, discounted, plus the whole story's. As in
    Dr. GRPO, the group's deviation does not divide them.
    """
    position = torch.arange(rewards.shape[1])
    delay = position[:, None] - position
    returns = rewards @ (gamma ** delay.clamp(min=0)).tril().to(rewards.dtype)
    returns = returns if of_story is None else returns + of_story[:, None]
    return returns - returns.mean(0)


def leave_one_out_advantages(rewards: Tensor, gamma: float) -> Tensor:
    """The same against the mean of the other samples alone (RLOO), which only changes the scale."""
    return group_advantages(rewards, gamma) * len(rewards) / (len(rewards) - 1)


def above_mean(values: Tensor, by_place: bool = False) -> Tensor:
    """Each value less the mean of all, or of its column. One that is missing gets no advantage."""
    return (values - values.nanmean(0 if by_place else None)).nan_to_num()


def neutral_where_missing(values: Tensor) -> Tensor:
    """Give each missing value its group's mean, which is neither an advantage nor the opposite."""
    return values.where(~values.isnan(), values.nanmean(0).nan_to_num())


def loss_weights(event_losses: Tensor, mask: Tensor, mean: Tensor | None = None) -> Tensor:
    """The losses divided by `mean`, which by default is each story's own. Other events weigh 1."""
    mean = masked_mean(event_losses, mask) if mean is None else mean
    return (event_losses / mean).where(mask & (mean > 0), 1)


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    return values.where(mask, 0).sum(1, keepdim=True) / mask.sum(1, keepdim=True)
