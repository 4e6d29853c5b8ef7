"""The log-probability of each action that was taken, with its gradient in closed form.

Autograd would make a dozen tensors of the logits' size, and read each from memory in turn. This
makes one, and works on a few rows at a time, which stay in a CPU's cache.
"""

from typing import Any

import torch
from torch import Tensor

from planners.constraints import Actions

ROWS_AT_ONCE = {"cpu": 8, "cuda": 2048}


def action_log_probs(
    actions: Actions, logits: Tensor, rules: Tensor, tokens: Tensor, temperature: float
) -> tuple[Tensor, Tensor]:
    """For each position, its action's log-probability, and the entropy, which has no gradient."""
    return _ActionLogProbs.apply(logits, actions, rules, actions.taken(tokens), temperature)


class _ActionLogProbs(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, logits: Tensor, actions: Actions, rules: Tensor, taken: Tensor, heat: float
    ) -> tuple[Tensor, Tensor]:
        log_probs, entropy = (logits.new_empty(len(logits), dtype=torch.float) for _ in range(2))
        slopes = torch.empty_like(logits) if context.needs_input_grad[0] else None
        size = ROWS_AT_ONCE.get(logits.device.type, ROWS_AT_ONCE["cpu"])
        for rows in (slice(first, first + size) for first in range(0, len(logits), size)):
            policy = actions.log_probs(logits[rows], rules[rows], heat)
            log_probs[rows] = policy.gather(1, taken[rows, None])[:, 0]
            shares = policy.exp()
            entropy[rows] = -policy.nan_to_num_(neginf=0).mul_(shares).sum(1)
            if slopes is not None:
                slopes[rows] = _slopes(actions, logits[rows], shares, taken[rows, None], heat)
        context.save_for_backward(slopes)
        context.heat = heat
        context.mark_non_differentiable(entropy)
        return log_probs, entropy

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        [slopes] = context.saved_tensors
        return slopes * (gradients[0] / context.heat)[:, None], None, None, None, None


def _slopes(actions: Actions, logits: Tensor, shares: Tensor, taken: Tensor, heat: float) -> Tensor:
    """The gradient of a log-softmax. That of ending a span is shared among its tokens."""
    slopes = shares.neg_().scatter_add_(1, taken, shares.new_ones(taken.shape))
    enders = (logits[:, actions.enders].float() / heat).softmax(1) * slopes[:, actions.end, None]
    slopes[:, actions.end] = 0
    return slopes.index_add_(1, actions.enders, enders)
