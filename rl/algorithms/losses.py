"""The losses, as pure functions of tensors.

Each divides by a count over the global batch. The losses of micro-batches, and of learners,
therefore add up to the loss of the whole batch, however it was split.
"""

from typing import NamedTuple

from torch import Tensor

MAX_LOG_RATIO = 5.0
"""Without a limit, one freak sample could give the KL penalty any gradient."""

MetricValues = dict[str, Tensor]
"""Values by metric name. What is logged is their mean over the global batch."""


class Loss(NamedTuple):
    value: Tensor
    metrics: MetricValues


def policy_gradient_loss(
    log_probs: Tensor, old_log_probs: Tensor, advantages: Tensor, actions: float, max_ratio: float
) -> Loss:
    """The loss whose gradient is minus BPOT's eq. 6. The tensors have one value for each action.

    `old_log_probs` are the sampler's. The truncated importance ratio corrects for a sampler whose
    weights are older or less precise than the learner's.
    """
    ratio = (log_probs.detach() - old_log_probs).exp()
    # The last factor is 1 and carries the gradient, so the value is that of PPO's surrogate.
    losses = -ratio.clamp(max=max_ratio) * advantages * (log_probs - log_probs.detach()).exp()
    metrics = {
        "loss/policy": losses,
        "policy/ratio": ratio,
        "policy/ratio_error": (ratio - 1).abs(),
        "policy/advantage_size": advantages.abs(),
    }
    return Loss(losses.sum() / max(actions, 1), metrics)


def kl_penalty(log_probs: Tensor, reference: Tensor, actions: float, weight: float) -> Loss:
    """The estimate of KL(policy ‖ reference) that GRPO uses, which is never negative."""
    log_ratio = (reference - log_probs).clamp(max=MAX_LOG_RATIO)
    divergences = log_ratio.exp() - 1 - log_ratio
    return Loss(weight * divergences.sum() / max(actions, 1), {"policy/kl": divergences})


def transport_loss(cost: Tensor, plan: Tensor, stories: float) -> Loss:
    """BPOT's eq. 9. Its gradient reaches both networks through the cost; the plan carries none."""
    losses = (plan * cost).sum((1, 2))
    return Loss(losses.sum() / stories, {"loss/ot": losses})
