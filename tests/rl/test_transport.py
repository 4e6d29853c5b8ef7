import ot
import pytest
import torch

from rl.algorithms.losses import transport_loss
from rl.transport import Coupling, Transport, ipot, rbf_cost

SIZES = [(5, 5), (3, 7), (7, 2), (1, 4), (6, 1), (4, 4), (7, 7)]


@pytest.fixture
def ragged():
    cost = torch.rand(len(SIZES), 7, 7, generator=torch.Generator().manual_seed(0))
    rows, cols = (
        torch.arange(7) < torch.tensor(sizes)[:, None] for sizes in zip(*SIZES, strict=True)
    )
    return cost, rows, cols


def plain_ipot(cost, step, iterations):
    """Algorithm 1 of Xie et al., for one problem and without logarithms."""
    n, m = cost.shape
    kernel, plan, b = torch.exp(-cost / step), torch.ones(n, m), torch.full((m,), 1 / m)
    for _ in range(iterations):
        q = kernel * plan
        a = 1 / (n * q @ b)
        b = 1 / (m * q.T @ a)
        plan = a[:, None] * q * b
    return plan


def test_converged_ipot_reaches_the_exact_cost_and_both_marginals(ragged):
    cost = ragged[0]
    for (n, m), costs, plan in zip(SIZES, cost, ipot(*ragged, iterations=2000), strict=True):
        exact = ot.emd2(ot.unif(n), ot.unif(m), costs[:n, :m].double().numpy())
        assert (plan * costs).sum().item() == pytest.approx(exact, abs=1e-3)
        assert plan.sum(1)[:n].tolist() == pytest.approx([1 / n] * n, abs=1e-3)
        assert plan.sum(0)[:m].tolist() == pytest.approx([1 / m] * m, abs=1e-3)


def test_five_steps_equal_the_plain_version(ragged):
    for (n, m), cost, plan in zip(SIZES, ragged[0], ipot(*ragged), strict=True):
        torch.testing.assert_close(plan[:n, :m], plain_ipot(cost[:n, :m], 0.25, 5))


@pytest.mark.parametrize("padding", [0.0, 1e9, -1e9, torch.nan])
def test_padding_changes_nothing_wherever_it_is(ragged, padding):
    cost, rows, cols = ragged
    real = rows[:, :, None] & cols[:, None, :]
    moved = ipot(cost.where(real, padding).roll((2, 3), (1, 2)), rows.roll(2, 1), cols.roll(3, 1))
    plan = ipot(*ragged)
    torch.testing.assert_close(moved.roll((-2, -3), (1, 2)), plan)
    assert plan[~real].eq(0).all()


def test_an_empty_problem_gets_an_empty_plan(ragged):
    cost, rows, cols = ragged
    rows[0], cols[1] = False, False
    plan = ipot(cost, rows, cols)
    assert plan.sum((1, 2)).tolist() == pytest.approx([0, 0, 1, 1, 1, 1, 1], abs=1e-5)


def test_a_small_step_does_not_underflow(ragged):
    assert ipot(*ragged, step=1e-3).sum((1, 2)).tolist() == pytest.approx([1] * 7, abs=1e-3)


@pytest.mark.parametrize("solver", ["emd", "sinkhorn"])
def test_pots_solvers_fill_the_unmasked_cells(ragged, solver):
    torch.manual_seed(0)
    mask = ragged[1]
    events, sentences = torch.nn.functional.normalize(torch.randn(2, *mask.shape, 4), dim=-1)
    coupling = Transport(0.7, solver, 0.02, 5).couple(events, sentences, mask)
    found = (coupling.plan * coupling.cost).sum((1, 2))
    exact = (ipot(coupling.cost, mask, mask, iterations=2000) * coupling.cost).sum((1, 2))
    torch.testing.assert_close(found, exact, atol=0.02, rtol=0)


def test_the_cost_is_eq_7():
    events, sentences = torch.nn.functional.normalize(torch.randn(2, 1, 3, 8), dim=-1)
    expected = 1 - torch.exp(-torch.cdist(events, sentences).square() / (2 * 0.7**2))
    torch.testing.assert_close(rbf_cost(events, sentences, 0.7), expected)


def test_the_loss_sends_gradient_through_the_cost_alone(ragged):
    cost, rows, _ = ragged
    plan = ipot(cost.requires_grad_(), rows, rows)
    transport_loss(cost, plan, stories=1).value.backward()
    assert not plan.requires_grad
    torch.testing.assert_close(cost.grad, plan)


def test_entropy_and_diagonal_tell_a_flat_plan_from_the_identity():
    plans = torch.stack([torch.full((4, 4), 1 / 16), torch.eye(4) / 4])
    found = Coupling(plans, plans, torch.ones(2, 4, dtype=torch.bool)).diagnostics()
    assert found["ot/plan_entropy"].tolist() == pytest.approx([1, 0], abs=1e-6)
    assert found["ot/diagonal"].tolist() == pytest.approx([0.25, 1])
