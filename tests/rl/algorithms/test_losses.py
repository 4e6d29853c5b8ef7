import math

import pytest
import torch

from rl.algorithms.losses import policy_gradient_loss


def test_the_policy_gradient_is_the_advantage_times_the_truncated_ratio():
    log_probs = torch.full((3,), -1.0, requires_grad=True)
    old = torch.tensor([-1, -1 + math.log(2), -1 - math.log(5)])  # Ratios of 1, 0.5 and 5.
    loss = policy_gradient_loss(log_probs, old, torch.tensor([3.0, -4, 1]), 10, max_ratio=2)
    loss.value.backward()
    assert log_probs.grad.tolist() == pytest.approx([-0.3, 0.2, -0.2])
    assert loss.metrics["policy/ratio"].tolist() == pytest.approx([1, 0.5, 5])
