import math

import pytest
import torch

from rl.algorithms.losses import policy_gradient_loss, supervised_loss


def test_the_losses_of_parts_add_up_to_the_mean_of_the_whole():
    losses = torch.tensor([1.0, 2, 3, 6])
    assert supervised_loss(losses[:1], 4) + supervised_loss(losses[1:], 4) == 3
    assert supervised_loss(losses, 4, weights=torch.tensor([2.0, 2, 0, 1])) == 3


def test_the_policy_gradient_is_the_advantage_times_the_truncated_ratio():
    log_probs = torch.full((3,), -1.0, requires_grad=True)
    old = torch.tensor([-1, -1 + math.log(2), -1 - math.log(5)])  # Ratios of 1, 0.5 and 5.
    loss = policy_gradient_loss(log_probs, old, torch.tensor([3.0, -4, 1]), 10, max_ratio=2)
    loss.value.backward()
    assert log_probs.grad.tolist() == pytest.approx([-0.3, 0.2, -0.2])
    assert loss.metrics["policy/ratio"].tolist() == pytest.approx([1, 0.5, 5])
