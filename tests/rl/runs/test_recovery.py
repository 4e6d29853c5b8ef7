"""Signals, damaged checkpoints, full disks and losses that are not finite, in one process."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time

import pytest
import torch
from safetensors.torch import load_file

import analepsis as api
from basics.errors import Failure
from rl.runs.folder import Run
from rl.runs.signals import graceful_stop
from rl.tasks.stories import StoryTask
from rl.trainer import learner, trainer
from rl.trainer.checkpoints import Checkpoint
from rl.trainer.logger import read_lines
from rl.trainer.validation import Validation


def last_state(run):
    folder = Run(run).checkpoints.last().folder
    return {file.name: load_file(file) for file in folder.glob("*.safetensors")}


def assert_same_end(run, other):
    torch.testing.assert_close(last_state(run), last_state(other), atol=0, rtol=0)
    steps = [[line["step"] for line in read_lines(r / "metrics.jsonl")] for r in (run, other)]
    assert steps[0] == steps[1]


def saved(run):
    return [checkpoint.step for checkpoint in Run(run).checkpoints.whole()]


@pytest.fixture(autouse=True)
def hangup():
    """The tests may themselves run under nohup."""
    before = signal.signal(signal.SIGHUP, lambda *_: None)
    yield
    signal.signal(signal.SIGHUP, before)


@pytest.fixture
def at_step(monkeypatch):
    """Call a function once, as a step is about to learn."""

    def arrange(wanted, function):
        rate, pending = trainer.learning_rate, [function]

        def hooked(peak, step, steps):
            if step == wanted and pending:
                pending.pop()()
            return rate(peak, step, steps)

        monkeypatch.setattr(trainer, "learning_rate", hooked)

    return arrange


@pytest.mark.parametrize(
    ("number", "ending"),
    [(signal.SIGTERM, SystemExit), (signal.SIGINT, KeyboardInterrupt), (signal.SIGHUP, SystemExit)],
)
def test_a_signal_saves_the_step_in_hand(quick, trained_run, tmp_path, at_step, number, ending):
    handler = signal.getsignal(number)
    at_step(2, lambda: os.kill(os.getpid(), number))
    with pytest.raises(ending):
        api.train(out=tmp_path, **quick)
    assert saved(tmp_path) == [2] and signal.getsignal(number) is handler
    assert_same_end(api.train(out=tmp_path, resume=True), trained_run)


def test_nohup_keeps_a_run_going():
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    asked = []
    with graceful_stop(lambda: asked.append(True) or True):
        os.kill(os.getpid(), signal.SIGHUP)
    assert not asked


def zero(path, start=0, size=None):
    with path.open("r+b") as file:
        file.seek(start)
        file.write(bytes(size or path.stat().st_size))


def test_zeros_are_found_in_a_checkpoint_that_has_no_checksums(trained_run, tmp_path):
    folder = shutil.copytree(Run(trained_run).checkpoints.last().folder, tmp_path / "step")
    facts = json.loads((folder / "checkpoint.json").read_text())
    facts.pop("checksums")
    (folder / "checkpoint.json").write_text(json.dumps(facts))
    assert Checkpoint.read(folder).step == 4
    zero(folder / "exp_avg.safetensors")
    assert Checkpoint.read(folder) is None


@pytest.mark.parametrize("harm", ["cut", "missing", "unreadable", "zeroed", "a zeroed block"])
def test_a_damaged_checkpoint_is_passed_over(quick, trained_run, tmp_path, capsys, harm):
    api.train(out=tmp_path, checkpoint_every=2, **quick)
    folder = Run(tmp_path).checkpoints.last().folder
    if harm == "cut":
        os.truncate(folder / "exp_avg.safetensors", 5000)
    elif harm == "zeroed":
        zero(folder / "weights.safetensors")
        zero(tmp_path / "metrics.jsonl", (tmp_path / "metrics.jsonl").stat().st_size - 50, 40)
    elif harm == "a zeroed block":
        zero(folder / "weights.safetensors", 1 << 20, 4096)
    elif harm == "missing":
        (folder / "weights.safetensors").unlink()
    else:
        (folder / "checkpoint.json").write_text('{"step": 4, "lear')
    assert saved(tmp_path) == [2]
    assert_same_end(api.train(out=tmp_path, resume=True), trained_run)
    assert "step-000004 is damaged" in capsys.readouterr().err


@pytest.mark.parametrize("full_at", [3, 4], ids=["in the background", "at the last step"])
def test_a_full_disk_keeps_the_last_good_checkpoint(
    quick, trained_run, tmp_path, monkeypatch, full_at
):
    write = learner.save_file

    def to_a_full_disk(tensors, path, metadata):
        if (path.stem, metadata["updates"]) == ("exp_avg_sq", str(full_at)):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        write(tensors, path, metadata)

    with monkeypatch.context() as patch:
        patch.setattr(learner, "save_file", to_a_full_disk)
        with pytest.raises(Failure, match=rf"(?s)disk is full.*after step {full_at - 1}"):
            api.train(out=tmp_path, checkpoint_every=1, keep_checkpoints=1, **quick)
    assert saved(tmp_path) == [full_at - 1] and not list(tmp_path.glob(".*"))
    assert_same_end(api.train(out=tmp_path, resume=True), trained_run)


def test_training_goes_on_during_a_write_and_a_failure_waits_for_it(
    quick, trained_run, tmp_path, at_step, monkeypatch
):
    write, has_updated = learner.save_file, threading.Event()

    def slowly(*arguments):
        assert has_updated.wait(60)
        time.sleep(0.1)
        write(*arguments)

    def crash():
        assert saved(tmp_path) == []
        has_updated.set()
        raise ZeroDivisionError

    at_step(4, crash)
    with monkeypatch.context() as patch:
        patch.setattr(learner, "save_file", slowly)
        with pytest.raises(ZeroDivisionError):
            api.train(out=tmp_path, checkpoint_every=2, **quick)
    assert saved(tmp_path) == [2, 3]
    # Step 3 changed the weights before any was written, and the checkpoint still has step 2's.
    shutil.rmtree(Run(tmp_path).checkpoints.last().folder)
    assert_same_end(api.train(out=tmp_path, resume=True), trained_run)


def test_a_full_disk_is_named_when_the_tokenizer_meets_it(quick, tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise Exception("No space left on device (os error 28)")  # As `tokenizers` does.

    monkeypatch.setattr("transformers.PreTrainedTokenizerBase.save_pretrained", refuse)
    with pytest.raises(Failure, match=f"disk is full, so {tmp_path} cannot be written"):
        api.train(out=tmp_path, **quick | {"steps": 1})
    assert not (tmp_path / "model").exists()


def test_the_last_checkpoints_and_the_best_are_kept(quick, tmp_path, monkeypatch):
    merits = iter([(1.0,), (3.0,), (2.0,), (2.0,), (1.0,)])
    monkeypatch.setattr(StoryTask, "validate", lambda *_, **__: Validation({}, [], next(merits)))
    api.train(out=tmp_path, **quick | {"steps": 5, "validate_every": 1, "checkpoint_every": 1})
    assert saved(tmp_path) == [2, 4, 5]


@pytest.fixture
def poison(monkeypatch):
    """While the list that this gives is not empty, its value is added to the loss."""
    added, loss = [], trainer.loss

    def poisoned(*arguments):
        total, metrics = loss(*arguments)
        return total + sum(added), metrics

    monkeypatch.setattr(trainer, "loss", poisoned)
    return added


@pytest.mark.parametrize("value", [float("nan"), float("inf")])
def test_a_loss_that_is_not_finite_skips_its_step(quick, tmp_path, at_step, poison, value):
    at_step(2, lambda: poison.append(value))
    at_step(3, poison.clear)
    api.train(out=tmp_path, checkpoint_every=1, keep_checkpoints=4, **quick)
    first, second, third, _ = (
        load_file(c.folder / "weights.safetensors") for c in Run(tmp_path).checkpoints.whole()
    )
    torch.testing.assert_close(first, second, atol=0, rtol=0)
    assert all(t.isfinite().all() for t in third.values())
    assert any(not third[name].equal(second[name]) for name in third)
    text = (tmp_path / "metrics.jsonl").read_text()
    assert "NaN" not in text and "Infinity" not in text
    assert ["skipped" in line for line in read_lines(tmp_path / "metrics.jsonl")] == [0, 1, 0, 0]


def test_losses_that_stay_not_finite_stop_the_run(quick, tmp_path, at_step, poison):
    at_step(2, lambda: poison.append(float("nan")))
    with pytest.raises(Failure, match="not finite in steps 2 to 6"):
        api.train(out=tmp_path, **quick | {"steps": 20})


KILLED_IN_STEP_4 = """
import os, analepsis.cli
from rl.trainer.trainer import Trainer
step = Trainer.step
Trainer.step = lambda *a: a[0].writer.wait() or os.kill(os.getpid(), 9) if a[1] == 4 else step(*a)
analepsis.cli.main()
"""


@pytest.mark.slow
def test_a_killed_run_resumes_exactly_across_an_epochs_end(quick, stories, tmp_path):
    data, broken = tmp_path / "few.jsonl", tmp_path / "broken"
    data.write_text("".join(story.model_dump_json() + "\n" for story in stories[:7]))
    settings = quick | {"steps": 7, "warmup": 1, "flashback_share": 0, "checkpoint_every": 2}
    settings |= {"data": data, "threads": torch.get_num_threads()}
    keys = [f"{key}={value}" for key, value in settings.items() if key != "recipe"]
    command = [sys.executable, "-c", KILLED_IN_STEP_4, "train", "--recipe", "smoke", *keys]
    assert subprocess.run([*command, "--out", broken]).returncode == -signal.SIGKILL
    assert saved(broken) == [2] and len(read_lines(broken / "metrics.jsonl")) == 3
    assert 2 * 2 < len(read_lines(broken / "data/train.jsonl")) < 7 * 2
    api.train(out=broken, resume=True)
    assert_same_end(broken, api.train(out=tmp_path / "whole", **settings))
