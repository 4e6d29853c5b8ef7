"""However a run stops, it keeps its last finished step, and goes on to the same weights."""

import os
import re
import signal
import subprocess
import sys
import threading
import time
from functools import partial
from itertools import count

import pytest

import analepsis as api
from basics.errors import Failure
from rl.runs import monitor, signals
from rl.runs.folder import Run
from rl.trainer import trainer
from rl.trainer.logger import read_lines
from tests.rl.runs.test_recovery import assert_same_end, saved

TRIAL, FIRST_VALIDATION, STEP_1, STEP_2, STEP_3, LAST_VALIDATION = range(6)
"""The calls of a reward, in their order."""


@pytest.fixture(scope="module")
def settings(tmp_path_factory, stories):
    path = tmp_path_factory.mktemp("few") / "stories.jsonl"
    path.write_text("".join(s.beginning(2).model_dump_json() + "\n" for s in stories[:30]))
    own = {"data": path, "model": "tiny-causal", "ray": False, "steps": 3, "warmup": 0}
    return own | {"batch_size": 2, "valid_size": 1, "samples": 2}


def reward(at=None, fault=None):
    calls = count()

    def letters(completions, **_):
        if next(calls) == at:
            fault()
        return list(map(len, completions))

    return letters


@pytest.fixture(scope="module")
def unbroken(settings, tmp_path_factory):
    return api.train(out=tmp_path_factory.mktemp("whole"), rewards=[reward()], **settings)


@pytest.fixture
def hang():
    yield (released := threading.Event()).wait
    released.set()


def assert_goes_on(run, unbroken):
    assert_same_end(api.train(out=run, resume=True, rewards=[reward()]), unbroken)
    assert "valid/reward/mean" in read_lines(run / "metrics.jsonl")[-1] and Run(run).is_finished


@pytest.mark.parametrize(("call", "kept"), [(STEP_3, 2), (LAST_VALIDATION, 3)])
def test_a_reward_that_hangs_is_named(settings, unbroken, tmp_path, hang, call, kept):
    with pytest.raises(Failure, match=r"reward letters has not answered in 0.5 seconds"):
        api.train(out=tmp_path, rewards=[reward(call, hang)], reward_timeout=0.5, **settings)
    assert saved(tmp_path) == [kept] and not Run(tmp_path).is_finished
    assert_goes_on(tmp_path, unbroken)


def test_so_is_one_that_holds_the_interpreters_lock(settings, tmp_path):
    backtrack = partial(re.fullmatch, r"(a+)+b", "a" * 64)
    with pytest.raises(Failure, match="has not answered"):
        api.train(out=tmp_path, rewards=[reward(STEP_2, backtrack)], reward_timeout=0.5, **settings)
    assert saved(tmp_path) == [1]


def test_a_reward_that_exits_fails_the_run_and_its_trackers(settings, tmp_path, monkeypatch):
    endings, opened = [], monitor.open_trackers

    def spy(*arguments):
        trackers = opened(*arguments)
        close, trackers.close = trackers.close, lambda *own: endings.extend(own) or close(*own)
        return trackers

    monkeypatch.setattr(monitor, "open_trackers", spy)
    with pytest.raises(Failure, match=r"reward letters failed. SystemExit"):
        api.train(out=tmp_path, rewards=[reward(STEP_2, lambda: sys.exit(0))], **settings)
    assert saved(tmp_path) == [1]
    api.train(out=tmp_path, resume=True, rewards=[reward()])
    assert endings == ["FAILED", "FINISHED"]


@pytest.mark.parametrize("sent", [[signal.SIGINT] * 2, [signal.SIGTERM]], ids=["Ctrl-C", "TERM"])
def test_a_signal_ends_the_wait_for_a_reward(settings, unbroken, tmp_path, hang, monkeypatch, sent):
    def signalled():
        for number in sent:
            os.kill(os.getpid(), number)
            time.sleep(0.3)
        hang(20)

    monkeypatch.setattr(signals, "ECHO_SECONDS", 0)
    with pytest.raises((KeyboardInterrupt, SystemExit)):
        api.train(out=tmp_path, rewards=[reward(STEP_3, signalled)], **settings)
    assert saved(tmp_path) == [2]
    assert_goes_on(tmp_path, unbroken)


def test_slow_steps_are_saved_by_the_clock(quick, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "CHECKPOINT_SECONDS", 0)
    assert saved(api.train(out=tmp_path, keep_checkpoints=4, **quick)) == [1, 2, 3, 4]


REWARD = """
import pathlib, time
def letters(completions, **_):
    with open("calls.txt", "a") as calls:
        calls.write("x")
    if len(pathlib.Path("calls.txt").read_text()) > 4:
        time.sleep(1000)
    return list(map(len, completions))
"""


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["timeout", "Ctrl-C"])
def test_on_ray_a_reward_finds_the_users_files_and_may_hang(offline, settings, tmp_path, ending):
    (tmp_path / "mine.py").write_text(REWARD)
    own = settings | {"ray": True, "rewards": "[mine:letters]"}
    own |= {"reward_timeout": 5} if ending == "timeout" else {}
    command = [*offline, sys.executable, "-m", "analepsis", "train", "--out", "run"]
    command += [f"{key}={value}" for key, value in own.items()]
    process = subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True)
    try:
        deadline, calls = time.monotonic() + 400, tmp_path / "calls.txt"
        while not (calls.exists() and len(calls.read_text()) > STEP_3):
            assert process.poll() is None and time.monotonic() < deadline
            time.sleep(0.2)
        for _ in range(2 * (ending == "Ctrl-C")):
            process.send_signal(signal.SIGINT)
            time.sleep(1.5)
        err = process.communicate(timeout=120)[1]
    finally:
        process.kill()
    assert saved(tmp_path / "run") == [2] and process.returncode, err
    assert ("mine:letters has not answered" in err) == (ending == "timeout"), err
