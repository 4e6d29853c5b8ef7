import pytest

from rl.config import configure
from rl.runs.health import HealthCheck

SOUND = {
    "ot/plan_entropy": 0.5,
    "ot/diagonal": 0.6,
    "reward_spread/mine": 0.1,
    "reward_spread/order": 0,
}
SOUND |= {"rollout/sentence_words": 9, "policy/entropy": 1.5, "rollout/distinct_3": 0.9}


def problems(first, later):
    check = HealthCheck(configure({"objective": "grpo"}))
    lines = [SOUND | first] * 10 + [SOUND | first | later] * 20
    return [each for n, line in enumerate(lines, 1) for each in check.problems(line | {"step": n})]


@pytest.mark.parametrize(
    ("first", "later", "words"),
    [
        ({"reward_spread/mine": 0}, {}, "The reward mine is constant"),
        ({"reward_spread/mean": 0}, {}, "reward order is constant"),
        ({"valid/reward/mean": 2}, {"valid/reward/mean": 1.5}, "fallen from 2.00 to 1.50"),
        ({}, {"rollout/sentence_words": 5}, "Sentences have shrunk"),
        ({}, {"policy/entropy": 0.3}, "entropy has collapsed"),
        ({}, {"rollout/distinct_3": 0.5}, "lost their variety"),
        ({"ot/plan_entropy": 0.999}, {}, "acts as reward=story"),
        ({"ot/diagonal": 0.999}, {}, "acts as reward=sentence"),
    ],
)
def test_each_sign_of_trouble_is_reported_once(first, later, words):
    [problem] = problems(first, later)
    assert words in problem


def test_a_sound_run_gets_no_warning():
    later = {"policy/entropy": 1.1, "reward_spread/mine": 0, "valid/reward/mean": 2.5}
    assert problems({"valid/reward/mean": 2}, later) == []
