import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from transformers import DistilBertConfig, DistilBertForSequenceClassification

import analepsis as api
from planners.models.backbones import load_backbone
from rl.config import configure
from rl.rewards.functions import RewardFunction, reward_functions
from rl.rewards.passed import by_name
from rl.runs.folder import Run
from rl.trainer.diagnostics import group_metrics
from rl.trainer.logger import read_lines
from stories.prompt import Prompt
from stories.story import Event, Sketch, Story
from tests.rl.stages import make_task, rolled_out

DOCS = Path(__file__).parents[3] / "docs" / "rewards.md"


def batch_of(*orders, written=None):
    sketches = [Sketch.blank(order) for order in orders]
    width = max(len(sketch.events) for sketch in sketches)
    mask = torch.tensor([[0 < i < len(s.events) for i in range(width)] for s in sketches])
    return api.RewardBatch([""] * len(orders), sketches, [], None, None, None, mask, written)


def test_the_order_reward_pays_for_each_sentence_that_obeys():
    story = Story(sentences=["Ann ran home.", "She had lost her keys.", "Then she called Bo."])
    batch = batch_of(
        ["after", "before"], ["before", "after"], ["vague", "before"], written=[story] * 3
    )
    [reward] = reward_functions(configure({"extra_rewards": ["order"]}))
    assert reward(batch).by_position[:, 1:].tolist() == [[1, 1], [0, 0], [1, 1]]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([2, 3.5], [[0, 2, 2], [0, 3.5, 0]]),
        ([[9, 1, 2], [9, 3]], [[0, 1, 2], [0, 3, 0]]),
        (torch.tensor([[9, 1, 2], [9, 3, torch.nan]]), [[0, 1, 2], [0, 3, 0]]),
    ],
)
def test_a_function_may_give_a_value_for_each_story_or_each_event(values, expected):
    batch = batch_of(["after"] * 2, ["after"])
    by_position, of_story = RewardFunction("r", lambda _: values)(batch)
    assert (by_position + of_story[:, None]).nan_to_num().tolist() == expected


@pytest.mark.parametrize("values", [None, [1], [[1], [1]], ["a", "b"], [1, float("inf")]], ids=str)
def test_anything_else_is_refused_by_the_rewards_name(values):
    with pytest.raises(api.UserError, match="reward mine"):
        RewardFunction("mine", lambda _: values)(batch_of(["after"] * 2, ["after"]))


def rewarded(name, *stories, gold=None, verbs=("", "ran")):
    sketch = Sketch(events=[Event(verb=verb) for verb in verbs], order=["before"])
    told, mask = [Story(sentences=["Go.", text]) for text in stories], torch.tensor([[False, True]])
    size = len(told)
    batch = api.RewardBatch(
        ["Go."] * size,
        [sketch] * size,
        [gold] * size,
        None,
        None,
        None,
        mask.repeat(size, 1),
        told,
        size,
        [Prompt.of(gold or told[0], "opening")] * size,
    )
    [function] = reward_functions(configure(by_name({"rewards": [name]})))
    by_position, of_story = function(batch)
    return (by_position[:, 1] + of_story).tolist()


def test_the_bundled_rewards_on_text():
    assert rewarded("faithful", "She ran home.", "She walked home.") == [1, 0]
    assert rewarded("diversity", "She ran home.", "She ran off.", "Nobody came.") == [0.5, 0.5, 1]
    gold = Story(sentences=["Go.", "She ran all the way."])
    lengths = rewarded("length", "He ran to the shop.", "He ran.", "He ran " * 5, gold=gold)
    assert lengths == pytest.approx([0, -0.816, -0.593], abs=1e-3)
    plain, repeated = rewarded("critic", "She ran home.", "Go go go.")
    assert plain > repeated


def test_a_function_written_for_trl_gets_prompts_and_completions_by_name():
    def exclaims(completions, prompts, **kwargs):
        assert prompts == ["Go.", "Go."] and "gold" in kwargs
        return [len(text) if text.endswith("!") else None for text in completions]

    assert rewarded(exclaims, "Run!", "Walked!") == [4, 7]


@pytest.mark.parametrize("objective", ["grpo", "policy_gradient"])
@pytest.mark.parametrize("each_sentence", [False, True])
def test_a_sample_that_a_reward_passes_over_gets_no_advantage(
    tiny, stories, objective, each_sentence
):
    def harsh(batch):
        return [None, *([value] * 2 if each_sentence else value for value in (-10, -12))]

    def advantages(weight):
        settings = by_name({"rewards": [{"name": harsh, "weight": weight}]}) | {"samples": 3}
        task = make_task(tiny, [stories[0].beginning(2)], settings, objective=objective)
        [group] = rolled_out(task)
        metrics = group_metrics(1, [group], task.config)
        assert (metrics["reward/harsh"], metrics["reward_none/harsh"]) == (-11, 1)
        return torch.stack([*group.advantages.values()], dim=1)[..., 1]

    passed_over, better, worse = advantages(1) - advantages(0)
    assert passed_over.abs().max() < 1e-4 and (better > 0.9).all() and (worse < -0.9).all()


@pytest.mark.slow
def test_a_classifier_gives_the_probability_of_its_label():
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    told = "It was a wonderful day.", "It was a dreadful day."
    happy, sad = rewarded(name, *told)
    assert happy > 0.9 > 0.1 > sad
    assert rewarded({"name": name, "label": "NEGATIVE"}, *told) == pytest.approx(
        [1 - happy, 1 - sad], abs=1e-4
    )
    with pytest.raises(api.UserError, match="NEGATIVE, POSITIVE"):
        rewarded({"name": name, "label": "happy"}, *told)


@pytest.mark.parametrize("limit", [{}, {"model_max_length": 40}], ids=["unstated", "stated"])
def test_a_classifier_reads_all_of_a_long_story(tmp_path, limit):
    tokenizer = load_backbone("tiny-causal")[1]
    sizes = {"dim": 16, "hidden_dim": 16, "n_layers": 1, "n_heads": 1, "initializer_range": 0.2}
    torch.manual_seed(0)
    config = DistilBertConfig(vocab_size=len(tokenizer), max_position_embeddings=48, **sizes)
    DistilBertForSequenceClassification(config).save_pretrained(tmp_path)
    tokenizer.model_max_length = limit.get("model_max_length", tokenizer.model_max_length)
    tokenizer.save_pretrained(tmp_path)
    start = "She ran home and sat down. " * 30
    first, second = rewarded(str(tmp_path), start + "It was good.", start + "He was late.")
    assert 0 < first < 1 and first != second


def test_a_function_can_replace_the_main_reward_and_sees_what_that_is_made_of(tiny, stories):
    def ot(batch):
        return -(batch.plans @ batch.sentence_losses[..., None])[..., 0] / batch.plans.sum(2)

    def advantages(reward):
        few = [story.beginning(3) for story in stories[:2]]
        return [
            g.advantages for g in rolled_out(make_task(tiny, few, by_name({"rewards": [reward]})))
        ]

    torch.testing.assert_close(advantages(ot), advantages("likelihood"))


def test_a_group_that_a_reward_passes_over_does_not_pull_its_mean_to_zero(tiny, stories):
    def harsh(batch):
        return [None, None, -10, -12]

    task = make_task(tiny, [s.beginning(2) for s in stories[:2]], by_name({"rewards": [harsh]}))
    assert group_metrics(1, rolled_out(task), task.config)["reward/mean"] == -11


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["reward=sentences"], ["'sentence' or 'story'"]),
        (["rewards=[critics]"], ["Did you mean 'critic'"]),
        (["rewards=[json:dumps]", "--dry-run"], ["json:dumps failed", "TypeError"]),
        (["objective=grpo", "rewards=[]"], ["at least one"]),
        (["num_generations=8"], ["Ours is 'samples'"]),
        (["actor_rollout_ref.actor.kl_loss_coef=0.1"], ["Ours is 'kl'"]),
        (["extra_rewards=[nowhere:f]"], ["Cannot import", "nowhere"]),
        (["rewards=json:nothing"], ["Cannot import", "nothing"]),
        (["extra_rewards=[order]", "objective=weighted"], ["order", "policy_gradient"]),
        (["rewards=json:dumps", "objective=supervised"], ["json:dumps", "policy_gradient"]),
    ],
)
def test_a_reward_that_cannot_work_is_refused_at_once(analepsis, tmp_path, arguments, words):
    assert analepsis("train", "--recipe", "smoke", "--out", tmp_path / "run", *arguments).refused(
        *words
    )
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("parameters", ["data_source, solution_str", "completions, labels", ""])
def test_a_function_that_cannot_be_called_is_refused_before_step_1(
    analepsis, tmp_path, monkeypatch, parameters
):
    module = f"signature_{len(parameters)}"
    (tmp_path / f"{module}.py").write_text(f"def short({parameters}):\n    return []\n")
    monkeypatch.syspath_prepend(tmp_path)
    settings = ["--recipe", "smoke", "ray=false", f"extra_rewards=[{module}:short]"]
    result = analepsis("train", "--dry-run", "--out", tmp_path / "run", *settings)
    assert result.refused(
        f"{module}:short failed", "'labels'" if "labels" in parameters else "TypeError"
    )


@pytest.mark.slow
def test_the_docs_example_runs_on_ray_workers(offline, tmp_path):
    page = DOCS.read_text()
    (tmp_path / "my_rewards.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    (tmp_path / "mine.yaml").write_text(re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1])
    small = ["model=tiny", "steps=2", "warmup=1", "batch_size=2", "samples=2", "valid_size=1"]
    small.append("init=null")
    command = [sys.executable, "-m", "analepsis", "train", "--recipe", "mine.yaml", "--out", "run"]
    subprocess.run([*offline, *command, *small], cwd=tmp_path, check=True)
    warming, line = read_lines(Run(tmp_path / "run").metrics)
    assert "reward/order" not in warming and 0 <= line["reward/order"] <= 1
    assert line["reward/my_rewards:brevity"] < 0 < line["reward/my_rewards:new_words"] <= 1
