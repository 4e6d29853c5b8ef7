import pytest
import torch

from rl.algorithms.advantages import advantages, event_losses


@pytest.mark.parametrize(
    ("reward", "expected"), [("ot", [0, 2.5, 3.5]), ("sentence", [0, 2, 4]), ("story", [0, 3, 3])]
)
def test_each_reward_on_a_story_whose_opening_is_left_out(reward, expected):
    plan = torch.tensor([[[0, 0, 0], [0, 0.375, 0.125], [0, 0.125, 0.375]]])
    mask = torch.tensor([[False, True, True]])
    assert event_losses(reward, torch.tensor([[9.0, 2, 4]]), plan, mask).tolist() == [expected]


@pytest.mark.parametrize(
    ("gamma", "first_sample"), [(0, [1, 2, 4]), (0.5, [3, 4, 4]), (1, [7, 6, 4])]
)
def test_an_advantage_is_the_return_less_the_other_samples(gamma, first_sample):
    rewards = torch.tensor([[1.0, 2, 4], [0, 0, 0], [0, 0, 0], *[[5, 5, 5]] * 3])
    others = [-value / 2 for value in first_sample]
    expected = [first_sample, others, others, *[[0, 0, 0]] * 3]
    assert advantages(rewards, samples=3, gamma=gamma).tolist() == expected
