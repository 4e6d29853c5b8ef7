import pytest
import torch

from planners.models.output_layer import mixed_backward
from planners.models.precision import compute_in


@pytest.mark.parametrize("is_trained", [True, False])
def test_logits_stay_in_fp32_and_their_gradients_are_only_rounded(is_trained):
    torch.manual_seed(0)
    head = torch.nn.Linear(16, 300, bias=False).requires_grad_(is_trained)
    states, found = torch.randn(7, 16, requires_grad=True), []
    for dtype in (torch.float32, torch.bfloat16):
        compute_in(head, dtype)
        with mixed_backward(head):
            logits = head(states)
        loss = torch.nn.functional.cross_entropy(logits, torch.arange(7))
        found.append((logits, torch.autograd.grad(loss, [states, head.weight][: 1 + is_trained])))

    (exact, wanted), (logits, gradients) = found
    assert torch.equal(logits, exact)
    for gradient, reference in zip(gradients, wanted, strict=True):
        assert gradient.dtype == torch.float32
        assert 0 < (gradient - reference).norm() / reference.norm() < 0.01
