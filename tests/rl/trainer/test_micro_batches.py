"""Micro-batches that are sized by their tokens."""

import pytest
import torch

from basics.batches import token_slices
from planners.models.manifest import PLAIN, Manifest
from planners.models.size import ModelSize
from planners.sequences import Output
from planners.writer import Writer
from rl.config import configure
from rl.rewards.passed import by_name
from rl.trainer.deepspeed_learner import DeepSpeedLearner
from rl.trainer.learner_group import LearnerGroup
from rl.trainer.loss import loss
from rl.trainer.memory import Memory
from rl.trainer.micro_batches import micro_batches
from rl.trainer.trajectory import POLICY, Trajectory, tokens_read
from stories.prompt import Prompt
from tests.rl.stages import (
    batch_of,
    loss_of,
    make_task,
    rolled_out,
    step_with_gradients,
    trainer_of,
)


@pytest.mark.parametrize(
    ("count", "expected"),
    [
        (None, [[12], [6, 4], [3, 3, 3]]),
        (2, [[12], [6, 4, 3, 3, 3]]),
        (5, [[12], [6], [4], [3], [3, 3]]),
    ],
)
def test_runs_fill_the_budget_or_come_in_the_number_that_other_learners_need(count, expected):
    tokens = [12, 6, 4, 3, 3, 3]
    assert [tokens[part] for part in token_slices(tokens, 10, count)] == expected


@pytest.mark.parametrize("objective", ["policy_gradient", "grpo"])
def test_sorted_micro_batches_give_the_whole_batchs_update(
    new_model, stories, monkeypatch, objective
):
    ragged = [story.beginning(n) for story, n in zip(stories, (2, 3, 2, 2), strict=False)]
    settings = {"objective": objective, "dropout": False}
    settings |= {"rewards": ["length"]} if objective == "grpo" else {}

    def step(budget):
        task = make_task(new_model("tiny-causal"), ragged, settings, micro_batch_tokens=budget)
        passes = []
        monkeypatch.setattr(
            "rl.trainer.trainer.loss",
            lambda *a: passes.append([*map(tokens_read, a[3])]) or loss(*a),
        )
        return passes, step_with_gradients(trainer_of(task, DeepSpeedLearner))

    [tokens], whole = step(None)
    budget = sum(tokens) * 3 // 5
    passes, split = step(budget)
    assert 1 < len(passes) < 4 and max(map(sum, passes)) < sum(tokens) * 4 // 5
    torch.testing.assert_close(split, whole, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("backbone", ["tiny", "tiny_causal"])
def test_the_estimate_is_near_what_the_backward_pass_keeps(request, stories, backbone):
    model = request.getfixturevalue(backbone)
    task, kept = make_task(model, [s.beginning(2) for s in stories[:4]], generated_share=0), {}
    batch = batch_of(task, rolled_out(task))

    def keep(tensor):
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        loss_of(task, batch)
    weights = {each.untyped_storage().data_ptr() for each in model.parameters()}
    measured = sum(storage.nbytes() for at, storage in kept.items() if at not in weights)
    estimate = (
        sum(map(tokens_read, batch)) * Memory(ModelSize.of(model), task.config, False).per_token()
    )
    # The backward pass's own temporaries come on top of what is kept.
    assert measured < estimate < 4 * measured


def test_a_group_is_divided_and_samples_with_no_advantage_are_not_read(chat_folder, monkeypatch):
    def vowels(prompts, completions, **_):
        return [
            sum(map(text.count, "aeiou")) * ("1" in own)
            for own, text in zip(prompts, completions, strict=True)
        ]

    def step(budget):
        model, passes = Writer.load(chat_folder, Manifest(**PLAIN)), []
        settings = {"objective": "grpo", "format": "chat", "plan": "none", "kl": 0, "samples": 4}
        settings |= by_name({"rewards": [vowels]}) | {"max_tokens": 20}
        prompts = [Prompt(text=f"Day {n}.") for n in range(3)]
        task = make_task(model, prompts, settings, micro_batch_tokens=budget)
        monkeypatch.setattr(
            "rl.trainer.trainer.loss", lambda *a: passes.append(sum(map(len, a[3]))) or loss(*a)
        )
        return passes, step_with_gradients(trainer_of(task, DeepSpeedLearner))[1]

    (all_read, whole), (read, split) = step(None), step(70)
    assert all_read == [12] and len(read) == 2 and sum(read) <= 4
    torch.testing.assert_close(split, whole, atol=1e-5, rtol=1e-4)


def test_examples_that_need_no_tokens_are_divided_too():
    assert token_slices([0] * 4, 10, 4) == [slice(n, n + 1) for n in range(4)]


def test_a_learner_whose_samples_are_all_idle_still_reads_one():
    output = Output([1], [2, 3], [0, 0])
    example = [
        Trajectory.real("story", output),
        *[Trajectory("story", output, POLICY, torch.zeros(2))] * 4,
    ]
    [[real, sampled]] = micro_batches([example], 99, True, configure(), LearnerGroup())
    assert [each.term for each in (*real, *sampled)] == ["story", POLICY]
