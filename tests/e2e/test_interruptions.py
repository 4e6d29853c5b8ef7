"""The command on a disk that really fills up, and on a terminal that really closes."""

import os
import pty
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

import analepsis as api
from rl.runs.folder import Run
from rl.trainer.logger import read_lines
from tests.rl.runs.test_recovery import assert_same_end

COMMAND = [sys.executable, "-m", "analepsis"]
SETTINGS = {"steps": 40, "batch_size": 2, "valid_size": 1, "validate_every": 40, "threads": 1}
SETTINGS |= {"objective": "supervised", "generated_share": 0, "checkpoint_every": 15}
TRAIN = ["train", "--recipe", "smoke", *(f"{key}={value}" for key, value in SETTINGS.items())]

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return api.train(out=tmp_path_factory.mktemp("unbroken"), recipe="smoke", ray=False, **SETTINGS)


class SmallDisk:
    """64 MB of memory, which only the commands that `start` runs see at `mount`."""

    def __init__(self, mount, holder, offline):
        self.mount, self.holder, self.offline = mount, holder, offline
        self.seen_from_here = Path(f"/proc/{holder.pid}/root{mount}")
        self.started = []

    def start(self, *arguments):
        enter = ["nsenter", f"--target={self.holder.pid}", "--user", "--mount"]
        enter += ["--preserve-credentials", f"--wd={Path.cwd()}"]
        command = [*enter, *self.offline, *COMMAND, *arguments]
        self.started.append(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
        return self.started[-1]

    def fill(self):
        with (self.seen_from_here / "filler").open("ab", buffering=0) as file, suppress(OSError):
            for _ in range(65):
                file.write(bytes(1 << 20))

    def make_room(self):
        (self.seen_from_here / "filler").unlink()


@pytest.fixture
def disk(tmp_path, offline):
    script = 'mount -t tmpfs -o size=64m small "$0" && echo mounted && exec cat'
    command = ["unshare", "--mount", "--map-root-user", "sh", "-c", script, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("needs mount namespaces")
        yield (disk := SmallDisk(tmp_path, holder, offline))
        for process in disk.started:
            process.kill()


def wait_for_step(run, step, process):
    deadline = time.monotonic() + 600
    while len(read_lines(run / "metrics.jsonl")) < step:
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.05)


def assert_one_message(process, path):
    err = process.communicate(timeout=300)[1]
    [error] = [line for line in err.splitlines() if line.startswith("Error: ")]
    assert f"The disk is full, so {path}" in error, err
    assert process.returncode == 1 and "Traceback" not in err, err


@pytest.mark.parametrize("ray", ["false", "true"])
def test_a_disk_that_fills_between_checkpoints(disk, unbroken, ray):
    out, seen = disk.mount / "run", disk.seen_from_here / "run"
    process = disk.start(*TRAIN, f"ray={ray}", "actors=0", "--out", out)
    wait_for_step(seen, 16, process)
    disk.fill()
    assert_one_message(process, out)
    resume = ["train", "--out", out, "--resume", "ray=false"]
    disk.fill()
    assert_one_message(disk.start(*resume), out)
    disk.make_room()
    process = disk.start(*resume)
    err = process.communicate(timeout=600)[1]
    assert process.returncode == 0, err
    assert_same_end(seen, unbroken)


@pytest.mark.parametrize("full", ["out", "temporary folder"])
def test_prepare_on_a_full_disk(disk, trained_run, tmp_path_factory, monkeypatch, full):
    out = disk.mount / "out" if full == "out" else tmp_path_factory.mktemp("out")
    if full != "out":
        monkeypatch.setenv("TMPDIR", str(disk.mount))
    disk.fill()
    filler = disk.seen_from_here / "filler"
    os.truncate(filler, filler.stat().st_size - 8192)  # Python passes over a TMPDIR with no room.
    assert_one_message(disk.start("prepare", trained_run / "data", "--out", out), disk.mount)
    assert [file.name for file in disk.seen_from_here.iterdir()] == ["filler"]


def test_a_closed_terminal_saves_the_step_in_hand(unbroken, tmp_path):
    window, terminal = pty.openpty()
    command = ["env", "--default-signal=HUP", "setsid", "--ctty", *COMMAND, *TRAIN]
    command += ["ray=false", "checkpoint_every=40", "--out", tmp_path]
    process = subprocess.Popen(command, stdin=terminal, stdout=terminal, stderr=terminal)
    try:
        os.close(terminal)
        wait_for_step(tmp_path, 3, process)
        os.close(window)
        status = process.wait(timeout=120)
    finally:
        process.kill()
    assert 3 <= Run(tmp_path).saved_step == len(read_lines(tmp_path / "metrics.jsonl")) < 40
    assert status == 129
    assert_same_end(api.train(out=tmp_path, resume=True), unbroken)
