import pytest
import torch

from rl.algorithms.advantages import assign_credit, leave_one_out_advantages, loss_weights


@pytest.mark.parametrize(
    ("reward", "expected"), [("ot", [0, 2.5, 3.5]), ("sentence", [0, 2, 4]), ("story", [0, 3, 3])]
)
def test_each_reward_on_a_story_whose_opening_is_left_out(reward, expected):
    plan = torch.tensor([[[0, 0, 0], [0, 0.375, 0.125], [0, 0.125, 0.375]]])
    mask = torch.tensor([[False, True, True]])
    assert assign_credit(reward, torch.tensor([[9.0, 2, 4]]), plan, mask).tolist() == [expected]


@pytest.mark.parametrize(
    ("gamma", "first_sample"), [(0, [1, 2, 4]), (0.5, [3, 4, 4]), (1, [7, 6, 4])]
)
def test_an_advantage_is_the_return_less_the_other_samples(gamma, first_sample):
    rewards = torch.tensor([[1.0, 2, 4], [0, 0, 0], [0, 0, 0]])
    others = [-value / 2 for value in first_sample]
    expected = [first_sample, others, others]
    found = leave_one_out_advantages(rewards, gamma=gamma)
    torch.testing.assert_close(found, torch.tensor(expected, dtype=torch.float))


@pytest.mark.parametrize(
    ("mean", "expected"),
    [(None, [[1, 0.5, 1.5], [1, 1, 1]]), (torch.tensor(4), [[1, 0.25, 0.75], [1, 1.5, 1.5]])],
)
def test_weights_have_mean_one_in_each_story_or_in_the_batch(mean, expected):
    losses = torch.tensor([[0.0, 1, 3], [0, 6, 6]])
    assert loss_weights(losses, losses > 0, mean).tolist() == expected
