"""What the release stored opens whole."""

import csv
import json
import os

import pytest
import torch
import yaml

import analepsis as api
from basics.migrations import migrated_settings
from rl.config import configure
from rl.runs.folder import Run
from rl.trainer.logger import read_lines
from tests.release import behaviour
from tests.release.behaviour import command


def read_json(path):
    return json.loads(path.read_text())


@pytest.mark.parametrize("name", behaviour.TRAININGS)
def test_training_goes_on_from_stored_models_and_data(stored, tmp_path, name):
    verb, *own = (argument.format(stored=stored) for argument in behaviour.TRAININGS[name])
    command(
        verb,
        "--out",
        tmp_path / "run",
        "--recipe",
        behaviour.RECIPE,
        "--data",
        stored / "data",
        *own,
    )
    assert len(api.load(tmp_path / "run").write(behaviour.OPENING, seed=0).sentences) == 3


@pytest.mark.parametrize("name", behaviour.WRITERS)
def test_a_model_writes_the_same_story(expected, stored, name):
    assert behaviour.greedy_story(stored / name).items() >= expected["stories"][name].items()


def test_models_give_the_same_answers_in_python(expected, stored):
    assert behaviour.python_answers(stored) == expected["python_answers"]


def test_a_manifest_with_only_the_oldest_fields_opens_whole(expected, stored):
    manifest = {"format": 1, "kind": "bpot", "input": "opening", "length": 3, "config": {"seed": 0}}
    (stored / "models/bpot/manifest.json").write_text(json.dumps(manifest))
    story = behaviour.greedy_story(stored / "models/bpot")
    assert story.items() >= expected["stories"]["models/bpot"].items()


@pytest.mark.parametrize("name", ["run-format-1", "run-format-2"])
def test_a_stopped_run_resumes_with_its_own_settings(stored, name):
    run = stored / name
    assert len(api.load(run).write(behaviour.OPENING, seed=0).sentences) == 3
    stored_settings, saved = yaml.safe_load((run / "config.yaml").read_text()), Run(run).saved_step
    logged = read_lines(run / "metrics.jsonl")[:saved]
    command("train", "--out", run, "--resume")
    lines, config = read_lines(run / "metrics.jsonl"), Run(run).config()
    assert lines[:saved] == logged and len(lines) == stored_settings["steps"] > saved
    assert (config.model, config.objective) == (
        stored_settings["model"],
        stored_settings["objective"],
    )
    assert read_json(run / "run.json")["format"] == 3


def test_a_format_1_checkpoint_refuses_another_zero_stage(analepsis, stored):
    result = analepsis("train", "--out", stored / "run-format-1", "--resume", "zero=2")
    assert result.refused("format 1", "zero=0")


def test_a_format_1_checkpoint_cannot_run_code(analepsis, stored, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    [file] = stored.glob("run-format-1/checkpoints/*/deepspeed/*.pt")
    torch.save(torch.load(file) | {"extra": Trap()}, file)
    result = analepsis("train", "--out", stored / "run-format-1", "--resume")
    assert result.status == 1 and "mkdir" in result.err and not (tmp_path / "sprung").exists()


def test_stored_runs_and_trials_are_reported(stored, tmp_path):
    runs = [stored / name for name in ("run-format-1", "run-format-2", "sweep/trials/000")]
    command("report", *runs, "--out", tmp_path / "report.html")
    assert all(run.name in (tmp_path / "report.html").read_text() for run in runs)


def test_a_stopped_sweep_opens_with_its_settings(stored):
    released = read_json(stored / "sweep/sweep.json")
    opened = yaml.safe_load(command("tune", "--out", stored / "sweep", "--resume", "--dry-run"))
    assert opened["space"] == released["space"] and opened["trials"] == released["trials"]
    assert opened["settings"].items() >= released["settings"].items()


@pytest.mark.slow
def test_a_stopped_sweep_resumes_and_is_summarised(stored):
    sweep = stored / "sweep"
    finished, unfinished = read_json(sweep / "sweep.json")["tried"]
    assert (finished["status"], unfinished["status"]) == ("finished", "unfinished")
    command("tune", "--out", sweep, "--resume")

    first, second, third = tried = read_json(sweep / "sweep.json")["tried"]
    assert first.items() >= finished.items()
    assert second["values"] == unfinished["values"]
    assert second["results"][:1] == unfinished["results"] and len(second["results"]) > 1
    assert {second["status"], third["status"]} <= {"finished", "stopped"}
    rows = list(csv.DictReader((sweep / "trials.csv").read_text().splitlines()))
    best = yaml.safe_load((sweep / "best.yaml").read_text())
    assert len(rows) == 3 and best.items() >= tried[int(rows[0]["trial"])]["values"].items()
    assert (sweep / "plots.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("old", "rewards"),
    [
        ({"objective": "policy_gradient", "reward": "my:f"}, ["my:f"]),
        ({"objective": "policy_gradient", "rewards": ["order"]}, ["likelihood", "order"]),
        ({"objective": "grpo", "rewards": ["order"], "reward": "my:f"}, ["order", "my:f"]),
    ],
)
def test_old_settings_keep_their_rewards_their_format_and_their_model(old, rewards):
    config = configure(migrated_settings(old, "bpot"))
    assert [entry.name for entry in config.reward_entries] == rewards
    assert (config.format, config.model) == ("lines", "facebook/bart-base")


def test_a_serve_config_file_still_builds_the_application(stored):
    from ray.serve import Application

    from serve.application import build

    models = [f"one={stored}/models/bpot", f"{stored}/models/graphplan"]
    arguments = {"models": models, "allow_no_key": True, "cors": ["http://localhost"], "queue": 4}
    assert isinstance(build(arguments | {"deadline": 10, "precision": "fp32"}), Application)
