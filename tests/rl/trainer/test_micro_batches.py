"""Micro-batches that are sized by their tokens."""

from types import SimpleNamespace

import pytest
import torch

from basics.batches import token_slices
from rl.config import configure
from rl.trainer.deepspeed_learner import DeepSpeedLearner
from rl.trainer.loss import loss
from rl.trainer.memory import ModelSize, tokens_that_fit
from rl.trainer.trajectory import tokens_read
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
    assert [n for own in passes for n in own] == sorted(tokens, reverse=True) != tokens
    assert 1 < len(passes) < 4 and max(map(sum, passes)) <= budget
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
    estimate = sum(map(tokens_read, batch)) * ModelSize.of(model).token(task.config, is_mixed=False)
    # The backward pass's own temporaries come on top of what is kept.
    assert measured < estimate < 4 * measured


def test_auto_fits_the_tokens_to_the_learners_share_of_its_gpu(monkeypatch):
    smollm2 = ModelSize(135_000_000, 2_400_000, 305_280, 49_152, 34_560)

    def fitted(gigabytes, **settings):
        found = SimpleNamespace(total_memory=gigabytes * 10**9)
        monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: found)
        return tokens_that_fit(smollm2, configure(settings), 1, True, torch.device("cuda"))

    assert 8_000 < fitted(24, actors=1) < 12_000 and fitted(80) == 32_768 and fitted(1) == 1024
    assert fitted(24, actors=1, learner_gpus=0.75) < fitted(24, actors=0) < fitted(24, actors=1)


def test_examples_that_need_no_tokens_are_divided_too():
    assert token_slices([0] * 4, 10, 4) == [slice(n, n + 1) for n in range(4)]
