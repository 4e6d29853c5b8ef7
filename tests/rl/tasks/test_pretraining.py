import json
import random
from statistics import fmean

import pytest
import torch

import analepsis as api
from planners.bpot.pretrained import EventModel
from planners.models.backbones import load_backbone
from planners.models.manifest import Manifest
from rl.runs.folder import Run
from rl.tasks.pretraining import PretrainingTask, exercise, task_weights
from rl.trainer.logger import read_lines

VERBS = ["ran", "walked", "took", "found", "lost", "made"]


def test_infilling_masks_a_quarter_of_the_events_and_at_least_one(stories):
    chance = random.Random(0)
    counts = [
        len(exercise(stories[0].sketch, chance, 0.25)["infilling"].masked) for _ in range(4000)
    ]
    assert min(counts) == 1 and fmean(counts) == pytest.approx(5 * 0.25 + 0.75**5, abs=0.05)


def test_order_prediction_shows_only_the_masked_events_own_token():
    model = EventModel.of("tiny", Manifest(kind="pretrained", input="events", length=3))
    sketch = api.Sketch(
        events=[api.Event(verb=verb) for verb in VERBS[:3]], order=["after", "vague"]
    )
    puzzles = (exercise(sketch, random.Random(seed), 0.25)["order"] for seed in range(30))
    spell = model.format.vocabulary.tokenizer.decode
    assert {spell(model.output(p).source[2:-1]).replace(" ", "") for p in puzzles} == {
        "<blank><after><verb>walked<arg1><blank><verb>took<arg1><blank>",
        "<verb>ran<arg1><blank><blank><vague><verb>took<arg1><blank>",
        "<verb>ran<arg1><blank><verb>walked<arg1><blank><blank><eoe>",
    }


def test_the_weight_moves_from_order_prediction_to_infilling():
    assert task_weights("joint", 0) == {"infilling": 1, "order": 3}
    assert task_weights("joint", 1) == {"infilling": 3, "order": 1}
    assert task_weights("order", 0.3) == {"order": 1}


@pytest.fixture(scope="module")
def pretrained(tmp_path_factory):
    """On a file of bare event sequences, where the last two verbs are those of flashbacks."""
    folder, chance = tmp_path_factory.mktemp("pretrained"), random.Random(0)
    with (folder / "events.jsonl").open("w") as file:
        for _ in range(600):
            order = chance.choices(["before", "after"], k=2)
            pools = [VERBS[4:] if label == "after" else VERBS[:4] for label in ["before", *order]]
            events = [[chance.choice(pool), chance.choice(["She", "He"]), ""] for pool in pools]
            print(json.dumps({"events": events, "relations": order}), file=file)
    settings = {"steps": 400, "validate_every": 400, "checkpoint_every": 400, "dropout": False}
    return Run(
        api.pretrain(folder / "events.jsonl", folder / "run", "smoke", ray=False, **settings)
    )


def test_pretraining_learns_order_and_infilling(pretrained):
    first, *_, last = read_lines(pretrained.metrics)
    assert last["valid/order_f1"] > last["valid/order_f1_always_before"] + 0.2
    assert last["valid/infilling_loss"] < first["valid/infilling_loss"] / 3


def test_the_pretrained_model_fills_in_order_and_events(analepsis, pretrained):
    model = api.load(pretrained.model)
    # Training always masks an event, and the tiny model goes by position. So with none masked it
    # knows only the first pair, which stands where it did in training.
    assert model.order(["She | ran", "She | lost", "She | took"])[0] == "after"
    first, second = model.order(["She | ran", "She | took", "She | lost"])
    assert first == "before"
    sketch = model.infill(["She | ran", "She | took", None], ["before", "after"])
    assert sketch.events[2].verb in VERBS[4:]
    shown = analepsis("order", pretrained.model, "She|ran", "She|took", "She|lost").out
    assert f"1. She | ran |  <{first}>\n  2. She | took |  <{second}>" in shown
    assert analepsis("order", pretrained.model, "He|ran").refused("from 2")
    assert analepsis("generate", pretrained.model, "Hi.").refused("only pretrained", "train init=")


def test_training_starts_from_it_and_from_its_backbone(pretrained, tmp_path):
    settings = {"ray": False, "steps": 1, "batch_size": 2, "valid_size": 1, "learning_rate": 1e-9}
    run = Run(
        api.train(out=tmp_path / "run", init=pretrained.model, objective="supervised", **settings)
    )
    assert run.config().model == "tiny"
    before, after = (load_backbone(str(r.model / "sketch"))[0] for r in (pretrained, run))
    torch.testing.assert_close(after.state_dict(), before.state_dict())


def test_a_run_that_pretrains_first_does_so_once(quick, tmp_path):
    settings = quick | {"objective": "supervised", "pretraining": {"first": True, "steps": 3}}
    run = Run(api.train(out=tmp_path / "run", **settings))
    journal = run.pretraining.metrics.read_text()
    api.train(out=run.folder, resume=True, steps=5)
    assert run.pretraining.metrics.read_text() == journal
    assert [len(read_lines(each.metrics)) for each in (run.pretraining, run)] == [3, 5]


@pytest.mark.slow
def test_a_run_that_stops_while_pretraining_resumes_there(quick, tmp_path, monkeypatch):
    settings = quick | {"recipe": "paper/roc/bpot", "model": "tiny", "checkpoint_every": 2}
    run, batch = Run(tmp_path / "run"), PretrainingTask.groups

    def interrupted(task, step):
        if step == 4:
            raise KeyboardInterrupt
        return batch(task, step)

    monkeypatch.setattr(PretrainingTask, "groups", interrupted)
    with pytest.raises(KeyboardInterrupt):
        api.train(out=run.folder, **settings)
    monkeypatch.undo()
    moved = Run(run.folder.rename(tmp_path / "moved"))
    with pytest.raises(api.UserError, match=r"pretraining\.tasks was joint"):
        api.train(out=moved.folder, resume=True, pretraining={"tasks": "order"})
    api.train(out=moved.folder, resume=True, **settings)
    for each in (moved.pretraining, moved):
        assert [line["step"] for line in read_lines(each.metrics)] == [1, 2, 3, 4]
