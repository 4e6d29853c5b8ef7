"""What the release stored opens whole, and training computes what the release computed."""

import csv
import json
import os

import pytest
import torch
import yaml

import analepsis as api
from tests.release import behaviour
from tests.release.behaviour import command


def assert_same_losses(found, released):
    """More metrics may be logged. The tolerance allows for other CPUs' rounding."""
    found = {name: found.get(name) for name in released}
    assert found == pytest.approx(released, rel=1e-3, abs=1e-4)


def read_json(path):
    return json.loads(path.read_text())


@pytest.mark.parametrize("name", behaviour.TRAININGS)
def test_training_on_prepared_data_gives_the_same_losses(expected, stored, tmp_path, name):
    found = behaviour.training_losses(stored, name, tmp_path / "run")
    assert_same_losses(found, expected["losses"][name])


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
def test_a_stopped_run_resumes_with_its_own_settings(expected, stored, name):
    run = stored / name
    assert len(api.load(run).write(behaviour.OPENING, seed=0).sentences) == 3
    assert_same_losses(behaviour.resumed_losses(run), expected["resumed_losses"][name])
    assert read_json(run / "run.json")["format"] >= 2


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
