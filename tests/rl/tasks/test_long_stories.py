import copy

import pytest
import torch

import analepsis as api
from rl.runs.folder import Run
from rl.trainer.activation_checkpointing import recompute_layers
from rl.trainer.deepspeed_learner import DeepSpeedLearner
from rl.trainer.learner import Learner
from rl.trainer.logger import read_lines
from stories.story import Story
from tests.drafts import score_stories
from tests.rl.stages import make_task, step_with_gradients, trainer_of


def first_update(model, stories, engine_class, *layers):
    """The metrics and the gradients of a step on stories of different lengths."""
    ragged = [stories[0], stories[1].beginning(2), stories[2].beginning(3)]
    return step_with_gradients(trainer_of(make_task(model, ragged, *layers), engine_class))


@pytest.mark.parametrize("engine", [DeepSpeedLearner, Learner])
@pytest.mark.parametrize(
    ("settings", "saving"),
    [
        (
            {"objective": "weighted", "reward": "story", "dropout": False},
            {"gradient_accumulation": 2},
        ),
        ({"dropout": False}, {"gradient_accumulation": 8, "activation_checkpointing": True}),
        ({"dropout": True}, {"activation_checkpointing": True}),
    ],
    ids=["accumulation", "both", "checkpointing under dropout"],
)
def test_saving_memory_does_not_change_the_update(new_model, stories, engine, settings, saving):
    plain = first_update(new_model(), stories, engine, settings)
    metrics, gradients = first_update(new_model(), stories, engine, settings, saving)
    assert metrics == pytest.approx(plain[0], abs=1e-5)
    torch.testing.assert_close(gradients, plain[1], atol=2e-6, rtol=1e-4)


def test_checkpointing_keeps_fewer_activations_even_without_dropout(tiny, stories):
    def kept(model):
        sizes = []
        with torch.autograd.graph.saved_tensors_hooks(
            lambda t: sizes.append(t.numel()), lambda t: t
        ):
            score_stories(model, stories[:8])
        return sum(sizes)

    recomputing = copy.deepcopy(tiny)
    recompute_layers(recomputing)
    assert kept(recomputing) < kept(tiny) / 2


@pytest.mark.slow
def test_a_story_past_the_positions_is_cut_at_a_sentence_and_counted(quick, stories, tmp_path):
    parts = stories[:20]
    long = Story(
        prompt="Everything happens at once.",
        sentences=[sentence for story in parts for sentence in story.sentences],
        events=[event for story in parts for event in story.events],
        order=["before"] * 99,
        phrases=[],
    )
    short = stories[0].model_copy(update={"prompt": "A cake goes wrong."})
    (tmp_path / "train.jsonl").write_text(f"{long.model_dump_json()}\n{short.model_dump_json()}\n")
    (tmp_path / "valid.jsonl").write_text(short.model_dump_json())
    settings = quick | {"steps": 1, "objective": "weighted", "flashback_share": 0}
    settings["long_stories"] = "cut"
    run = Run(api.train(data=tmp_path, out=tmp_path.with_name("long-run"), **settings))
    assert read_lines(run.metrics)[0]["data/cut"] == 1
    story = api.load(run.model).write("A door opens.", length=20)
    assert (story.prompt, len(story.sentences)) == ("A door opens.", 20)
