"""Whole runs in one process: the run folder, resuming, and what is refused before training."""

import json
import shutil

import pytest
import torch
import transformers
from safetensors.torch import load_file

import analepsis as api
from rl.config import Config, configure, flatten
from rl.recipes import read_recipe
from rl.runs import assembly
from rl.runs.folder import Run
from rl.runs.options import LaunchOptions
from rl.runs.resume import resolve_config
from rl.trainer import trainer
from rl.trainer.epochs import Epochs
from rl.trainer.logger import read_lines
from stories.corpus import fingerprint

QUICK = ["--recipe", "smoke", "ray=false", "steps=2", "batch_size=2", "valid_size=2"]


def weights(run):
    return {
        part: load_file(run / "model" / part / "model.safetensors") for part in ("sketch", "story")
    }


def write_records(path, stories):
    path.write_text("".join(story.model_dump_json() + "\n" for story in stories))
    return path


def test_the_run_folder(trained_run):
    lines = read_lines(trained_run / "metrics.jsonl")
    assert [line["step"] for line in lines] == [1, 2, 3, 4]
    for key in ("loss/story", "loss/sketch", "loss/ot", "reward/mean", "ot/plan_entropy"):
        assert all(key in line for line in lines)
    assert lines[-1]["valid/ppl"] < lines[0]["valid/ppl"]
    assert ["loss/policy" in line for line in lines] == [False, False, False, True]
    assert len(read_lines(trained_run / "samples.jsonl")[0]["sentences"]) == 5
    assert list(trained_run.glob("tensorboard/events.*"))
    config = configure(read_recipe(trained_run / "config.yaml"))
    assert (config.steps, config.warmup, config.eta, config.input) == (4, 3, 2.5, "opening")


def test_the_model_folder_stands_alone_and_holds_no_pickle(trained_run, tmp_path):
    moved = shutil.copytree(trained_run / "model", tmp_path / "moved")
    assert {file.suffix for file in moved.rglob("*.*")} == {".json", ".safetensors"}
    manifest = json.loads((moved / "manifest.json").read_text())
    assert (manifest["format"], manifest["kind"], manifest["metrics"]["step"]) == (4, "bpot", 4)
    transformers.AutoModelForSeq2SeqLM.from_pretrained(moved / "story")
    here, there = (api.load(path).write("Ann ran.", seed=1) for path in (trained_run, moved))
    assert here == there


@pytest.mark.parametrize("deepspeed", [True, False])
def test_a_resumed_run_ends_as_an_unbroken_one(
    quick, tmp_path_factory, tmp_path, monkeypatch, deepspeed
):
    monkeypatch.setattr(assembly, "has_deepspeed", lambda: deepspeed)
    rate = trainer.learning_rate

    def break_at_the_end(peak, step, steps):
        if step == 4:
            raise KeyboardInterrupt
        return rate(peak, step, steps)

    with monkeypatch.context() as patch:
        patch.setattr(trainer, "learning_rate", break_at_the_end)
        with pytest.raises(KeyboardInterrupt):
            api.train(out=tmp_path, checkpoint_every=2, **quick)
    with (tmp_path / "metrics.jsonl").open("a") as journal:
        journal.write('{"step": 4, "loss/sto')
    api.train(out=tmp_path, resume=True)
    assert [line["step"] for line in read_lines(tmp_path / "metrics.jsonl")] == [1, 2, 3, 4]
    unbroken = api.train(out=tmp_path_factory.mktemp("unbroken"), **quick)
    torch.testing.assert_close(weights(tmp_path), weights(unbroken), atol=0, rtol=0)


@pytest.mark.parametrize(
    "settings",
    [
        pytest.param(
            {"model": "google-t5/t5-small", "steps": 2, "learning_rate": 1e-4, "valid_size": 1},
            marks=pytest.mark.slow,
        ),
        {"precision": "bf16"},
        {"objective": "weighted", "generated_share": 1, "zero": 2},
    ],
    ids=str,
)
def test_other_backbones_and_engines_train_and_write(quick, tmp_path, settings):
    run = api.train(out=tmp_path, **quick | settings)
    assert len(api.load(run).write("Ann ran.", length=3).sentences) == 3


def test_no_rollout_is_older_than_the_bound(quick, tmp_path):
    api.train(out=tmp_path, **quick | {"staleness": 2, "warmup": 0, "steps": 5})
    lines = read_lines(tmp_path / "metrics.jsonl")
    assert [line["rollout/staleness"] for line in lines] == [0, 1, 2, 2, 2]


@pytest.mark.parametrize("how", [{}, {"long_stories": "cut"}])
def test_long_stories_are_cut_only_if_asked_and_prompts_are_found(quick, stories, tmp_path, how):
    story = stories[0]
    long = {"sentences": story.sentences * 20, "events": story.events * 20, "order": ["vague"] * 99}
    records = [story.model_copy(update=long | {"prompt": "A long day."})]
    data = write_records(tmp_path / "long.jsonl", records)
    settings = {"steps": 1, "batch_size": 1, "valid_size": 1, "objective": "supervised"} | how
    run = api.train(data=data, out=tmp_path / "run", **quick | settings)
    assert read_lines(run / "metrics.jsonl")[0]["data/cut"] == len(how)
    written = api.load(run).write("A short day.", length=2)
    assert written.prompt == "A short day." and "A short day." not in written.sentences


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--data", "missing.csv"], ["missing.csv", "does not exist"]),
        (["--data", "empty.csv"], ["empty.csv", "is empty"]),
        (["--data", "mislabelled.jsonl"], ["line 2", "'later'", "before, after or vague"]),
        (["--data", "short.jsonl"], ["needs two sentences"]),
        (["bta=1"], ["'bta'", "Did you mean 'beta'"]),
        (["beta=-1"], ["beta", "greater than 0"]),
        (["reward=best"], ["reward", "'ot'"]),
        (["steps"], ["key=value"]),
        (["--recipe", "smok"], ["'smok'", "smoke"]),
        (["model=./nowhere"], ["nowhere", "no such folder"]),
        (["model=."], ["Cannot load the model"]),
        (["init=nowhere"], ["nowhere", "not a model folder"]),
        (["learners=2"], ["needs Ray"]),
        (["--resume"], ["no run to resume"]),
    ],
    ids=lambda value: value[-1],
)
def test_a_mistake_is_refused_and_leaves_no_run(
    analepsis, stories, tmp_path, monkeypatch, arguments, words
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty.csv").touch()
    write_records(tmp_path / "short.jsonl", [story.beginning(1) for story in stories[:9]])
    wrong = {"sentences": ["Ann ran.", "She fell."], "order": ["later"]}
    (tmp_path / "mislabelled.jsonl").write_text(
        f"{stories[0].model_dump_json()}\n{json.dumps(wrong)}"
    )
    result = analepsis("train", "--out", "run", *QUICK, *arguments)
    assert result.refused(*words), result
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], ["already exists", "--resume"]),
        (["--resume", "beta=0.5"], ["beta was 0.7 and is now 0.5"]),
        (["--resume", "steps=1"], ["at step 4"]),
        (["--resume", "--data", __file__], ["is not the data"]),
    ],
    ids=lambda value: " ".join(value[:2]),
)
def test_an_existing_run_is_left_untouched(analepsis, trained_run, arguments, words):
    before = fingerprint([trained_run])
    result = analepsis("train", "--out", trained_run, *arguments)
    assert result.refused(*words), result
    assert fingerprint([trained_run]) == before


def test_a_dry_run_prints_a_recipe_and_writes_nothing(analepsis, tmp_path):
    result = analepsis(
        "train", "--out", tmp_path / "run", "--dry-run", *QUICK, "learning_rate=1e-3"
    )
    assert "learning_rate: 0.001\n" in result.out and not list(tmp_path.iterdir())


def test_a_model_that_was_being_replaced_at_a_kill_comes_back(tmp_path):
    for name in (".model.old-1", ".model.partial-1", "checkpoints/.partial"):
        (tmp_path / name).mkdir(parents=True)
        (tmp_path / name / "file").write_text(name)
    Run(tmp_path).tidy()
    assert [file.read_text() for file in tmp_path.rglob("file")] == [".model.old-1"]
    assert (tmp_path / "model" / "file").exists()


def test_the_best_model_is_the_most_fluent_of_the_faithful(tmp_path):
    run = Run(tmp_path)
    assert run.checkpoints.best_merit() < (0.0, -1e9)
    with run.checkpoints.new_best((0.8, -20.0)):
        pass
    assert (0.7, -5.0) < run.checkpoints.best_merit() < (0.8, -19.0)


def test_flashbacks_are_oversampled_and_no_story_is_missed(stories):
    corpus = [s for s in stories if not s.flashbacks][:60] + [s for s in stories if s.flashbacks][
        :7
    ]
    epochs = Epochs(corpus, seed=0, flashback_share=0.4)
    first, second = (epochs.batch(step, len(epochs)) for step in (1, 2))
    assert len(first) == 100 and sum(bool(story.flashbacks) for story in first) == 40
    assert {story.id for story in first} == {story.id for story in corpus} and first != second


def test_the_manual_lists_every_key(request):
    manual = (request.config.rootpath / "docs" / "configuration.md").read_text()
    assert [
        key for key, _ in flatten(Config().model_dump(by_alias=True)) if f"`{key}`" not in manual
    ] == []


@pytest.mark.parametrize(("given", "is_fixed"), [({}, False), ({"batch_size": 4}, True)])
def test_the_default_recipes_batch_may_grow_for_gpus(tmp_path, given, is_fixed):
    config, keys = resolve_config(LaunchOptions("bpot", given), Run(tmp_path / "run"))
    assert config.batch_size == 4 and ("batch_size" in keys) == is_fixed
