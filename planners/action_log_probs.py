"""The log-probability of each action that was taken, with its gradient in closed form.

Autograd would make a dozen tensors of the logits' size, and read each from memory in turn. This
works on a few rows at a time, which stay in a CPU's cache. Under a frozen output layer, not even
the logits exist for all positions at once.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from basics.batches import slices
from planners.constraints import Actions

ROWS_AT_ONCE = {"cpu": 8, "cuda": 512}
LOGITS_AT_ONCE = {"cpu": 256, "cuda": 1024}


class Policy(NamedTuple):
    """What turns logits into probabilities. Without `actions`, it is a plain softmax."""

    actions: Actions | None = None
    temperature: float = 1.0


def action_log_probs(
    policy: Policy, logits: Tensor, rules: Tensor, tokens: Tensor
) -> tuple[Tensor, Tensor]:
    """For each position, its action's log-probability, and the entropy, which has no gradient."""
    return _FromLogits.apply(logits, policy, rules, tokens)


def log_probs_of_states(
    policy: Policy, states: Tensor, head: Tensor, rules: Tensor, tokens: Tensor
) -> tuple[Tensor, Tensor]:
    """The same for the logits `states @ head.T`. The product is in the type of `head`."""
    return _FromStates.apply(states, head, policy, rules, tokens)


class _FromLogits(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, logits: Tensor, policy: Policy, *taken: Tensor) -> Any:
        slopes = torch.empty_like(logits) if context.needs_input_grad[0] else None
        return _finish(context, policy, _closed_form(policy, logits, slopes, *taken), slopes)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        [slopes] = context.saved_tensors
        gradient = slopes * (gradients[0] / context.temperature)[:, None]
        return gradient, *[None] * (len(context.needs_input_grad) - 1)


class _FromStates(_FromLogits):
    @staticmethod
    def forward(context: Any, states: Tensor, *given: Any) -> Any:
        head, policy, rules, tokens = given
        slopes = torch.empty_like(states) if context.needs_input_grad[0] else None
        found = states.new_empty(2, len(states), dtype=torch.float)
        for rows in slices(
            len(states), LOGITS_AT_ONCE.get(head.device.type, LOGITS_AT_ONCE["cpu"])
        ):
            own = states[rows].to(head.dtype)
            # 16 bits are precise only near 0, so the logits are counted from that of the token.
            origins = (own.float() * head[tokens[rows]]).sum(1, keepdim=True).to(head.dtype)
            logits = torch.addmm(-origins, own, head.T)
            reused = None if slopes is None else logits
            found[:, rows] = _closed_form(policy, logits, reused, rules[rows], tokens[rows])
            if slopes is not None:
                slopes[rows] = logits @ head
        return _finish(context, policy, found, slopes)


def _finish(context: Any, policy: Policy, found: Tensor, slopes: Tensor | None) -> Any:
    log_probs, entropy = found[0].clone(), found[1].clone()
    context.save_for_backward(slopes)
    context.temperature = policy.temperature
    context.mark_non_differentiable(entropy)
    return log_probs, entropy


def _closed_form(
    policy: Policy, logits: Tensor, slopes: Tensor | None, rules: Tensor, tokens: Tensor
) -> Tensor:
    """[log-probability or entropy, position]. The former's gradient is written into `slopes`."""
    (actions, heat), found = policy, logits.new_empty(2, len(logits), dtype=torch.float)
    taken = (actions.taken(tokens) if actions else tokens)[:, None]
    for rows in slices(len(logits), ROWS_AT_ONCE.get(logits.device.type, ROWS_AT_ONCE["cpu"])):
        own = logits[rows]
        log_probs = (
            actions.log_probs(own, rules[rows], heat) if actions else own.float().log_softmax(1)
        )
        found[0, rows] = log_probs.gather(1, taken[rows])[:, 0]
        shares = log_probs.exp()
        found[1, rows] = -log_probs.clamp_(min=-1e4).mul_(shares).sum(1)
        if slopes is not None:
            of_actions = shares.neg_().scatter_add_(1, taken[rows], shares.new_ones(len(own), 1))
            slopes[rows] = actions.spread(of_actions, own, heat) if actions else of_actions
    return found
