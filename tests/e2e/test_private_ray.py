"""The command as users run it, on a private Ray: what it contacts, and what it leaves behind."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import torch
from safetensors.torch import load_file

from rl.trainer.logger import read_lines

TRAIN = [sys.executable, "-m", "analepsis", "train", "--recipe", "smoke"]
SHORT = ["steps=8", "warmup=2", "checkpoint_every=3", "batch_size=4", "valid_size=2"]

pytestmark = pytest.mark.slow


def run(command, interrupt_when=lambda: False):
    """Run to the end, or press Ctrl-C, and check that no process outlives the command."""
    process = psutil.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, start_new_session=True
    )
    family, deadline = set(), time.monotonic() + 600
    try:
        while process.poll() is None:
            assert time.monotonic() < deadline
            with suppress(psutil.Error):
                family |= set(process.children(recursive=True))
            if interrupt_when and interrupt_when():
                os.killpg(process.pid, signal.SIGINT)
                interrupt_when = None
            time.sleep(0.2)
        assert family, "Ray never started"
        assert list(filter(is_alive, family)) == []
    finally:
        for member in filter(is_alive, [process, *family]):
            member.kill()
    return process.returncode, *process.communicate()


def is_alive(process):
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.fixture(scope="module")
def traced(tmp_path_factory, offline):
    if not shutil.which("strace"):
        pytest.skip("needs strace")
    folder = tmp_path_factory.mktemp("traced")
    trace = ["strace", "-f", "--seccomp-bpf", "-qq", "-e", "trace=connect", "-o", folder / "trace"]
    return folder, *run([*offline, *trace, *TRAIN, *SHORT, "--out", folder / "run"])


def test_a_run_contacts_only_loopback_and_keeps_the_chatter_in_its_log(traced):
    folder, status, out, err = traced
    assert (status, out) == (0, f"{folder / 'run' / 'model'}\n"), err
    addresses = set(re.findall(r'inet_(?:addr|pton)\(.*?"(.*?)"', (folder / "trace").read_text()))
    assert "127.0.0.1" in addresses and addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert "pid=" in (folder / "run" / "train.log").read_text()
    assert "pid=" not in err and "step 8/8" in err
    last = read_lines(folder / "run" / "metrics.jsonl")[-1]
    assert last["policy/ratio_error"] < 1e-4 and last["rollout/staleness"] == 0


def test_ctrl_c_ends_everything_and_the_run_resumes_to_the_same_weights(traced, offline, tmp_path):
    command = [*offline, *TRAIN, *SHORT, "--out", tmp_path]
    status, _, err = run(command, (tmp_path / "checkpoints" / "step-000003").exists)
    assert status == 130 and "Traceback" not in err
    assert len(read_lines(tmp_path / "metrics.jsonl")) < 8

    status, _, err = run([*command, "--resume"])
    assert status == 0, err
    assert [line["step"] for line in read_lines(tmp_path / "metrics.jsonl")] == [*range(1, 9)]
    resumed, unbroken = (
        load_file(folder / "model/sketch/model.safetensors")
        for folder in (tmp_path, traced[0] / "run")
    )
    torch.testing.assert_close(resumed, unbroken, atol=0, rtol=0)


def test_a_proxy_gets_no_request(offline, tmp_path):
    log = tmp_path / "requests"
    proxy = [sys.executable, Path(__file__).with_name("proxy.py"), log]
    settings = ["steps=2", "warmup=1", "batch_size=2", "valid_size=1"]
    status, _, err = run([*offline, *proxy, *TRAIN, *settings, "--out", tmp_path / "run"])
    assert status == 0, err
    assert log.read_text().splitlines() == ["GET http://127.0.0.1:9/control HTTP/1.1"]


def test_a_learners_error_is_told_without_a_traceback(offline, tmp_path):
    settings = ["learning_rate=1e30", "actors=0", "valid_size=1"]
    status, _, err = run([*offline, *TRAIN, *settings, "--out", tmp_path])
    assert status == 1 and "not finite" in err and "Traceback" not in err


def test_more_workers_than_fit_are_refused_and_leave_no_run(offline, tmp_path):
    status, _, err = run([*offline, *TRAIN, "actors=5000", "--out", tmp_path / "run"])
    assert status == 2 and err.startswith("Error: learners=") and err.count("\n") == 1
    assert not list(tmp_path.iterdir())


def test_a_dry_run_prints_the_placement_and_the_settings(offline, tmp_path):
    status, out, err = run([*offline, *TRAIN, "--dry-run", "--out", tmp_path / "run"])
    assert status == 0 and "model: tiny\n" in out and "actors: 1" in err
