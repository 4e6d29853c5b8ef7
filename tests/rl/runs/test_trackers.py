import json
import os
import struct
import subprocess
import sys
import threading

import pytest
from tensorboardX.proto.event_pb2 import Event, SessionLog

from rl.config import Config
from rl.runs import trackers
from rl.runs.trackers import Trackers, open_trackers


def events(run):
    [file] = run.glob("tensorboard/events.*")
    content = file.read_bytes()
    while content:
        [size] = struct.unpack("Q", content[:8])
        yield Event.FromString(content[12 : 12 + size])
        content = content[16 + size :]


def test_tensorboard_gets_each_metric_and_is_told_where_a_run_resumes(tmp_path):
    board = open_trackers(tmp_path, Config(), start=4)
    board.log(5, {"loss/story": 2.5, "skipped": 1})
    board.close("FINISHED")
    _, restart, step = events(tmp_path)
    assert (restart.step, restart.session_log.status) == (5, SessionLog.START)
    values = {value.tag: value.simple_value for value in step.summary.value}
    assert (step.step, values) == (5, {"loss/story": 2.5, "skipped": 1})


REPORT = """
import json, pathlib, sys
from rl.config import configure
from rl.runs.trackers import open_trackers

run, config = pathlib.Path(sys.argv[1]), configure({"report_to": "wandb,mlflow"})
import mlflow, wandb
exits, finish = [], wandb.Run.finish
wandb.Run.finish = lambda run, exit_code=0: exits.append(exit_code) or finish(run, exit_code)
for step in (1, 2):  # The second is a resumed run.
    trackers = open_trackers(run, config, step - 1)
    trackers.log(step, {"reward/mine:brevity": step / 4})
    trackers.close("FINISHED" if step == 1 else "FAILED")
own = (run / "mlflow.id").read_text()
assert mlflow.MlflowClient().get_run(own).info.status == "FAILED" and exits == [0, 1]
history = mlflow.MlflowClient().get_metric_history(own, "reward/mine_brevity")
print(json.dumps([[each.step, each.value] for each in history]))
"""


@pytest.mark.slow
def test_wandb_and_mlflow_get_the_metrics_of_a_resumed_run_under_one_id(offline, tmp_path):
    own = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "HOME": str(tmp_path)}
    own |= {"MLFLOW_TRACKING_URI": (tmp_path / "store").as_uri(), "MLFLOW_ALLOW_FILE_STORE": "true"}
    own |= {"MLFLOW_DISABLE_TELEMETRY": "true"}
    command = [*offline, sys.executable, "-c", REPORT, tmp_path]
    done = subprocess.run(command, env=os.environ | own, capture_output=True, text=True, check=True)
    assert sorted(json.loads(done.stdout)) == [[1, 0.25], [2, 0.5]], done.stderr
    logs = list(
        tmp_path.glob(f"wandb/offline-run-*/run-{(tmp_path / 'wandb.id').read_text()}.wandb")
    )
    assert logs and all(b"reward/mine:brevity" in log.read_bytes() for log in logs), done.stderr


class Recorder:
    def __init__(self, at=None, fault=None):
        self.steps, self.at, self.fault = [], at, fault

    def open(self):
        self._reach("open")
        return self

    def log(self, step, metrics):
        self._reach("log")
        self.steps.append(step)

    def close(self, ending):
        self._reach("close")

    def _reach(self, place):
        if place == self.at:
            self.fault()


@pytest.mark.parametrize("at", ["open", "log", "close"])
@pytest.mark.parametrize("hangs", [False, True])
def test_a_tracker_that_fails_or_hangs_costs_one_warning(monkeypatch, capsys, at, hangs):
    monkeypatch.setattr(trackers, "CLOSING_SECONDS", 0.3)
    released, sound = threading.Event(), Recorder()
    faulty = Recorder(at, released.wait if hangs else lambda: 1 / 0)
    both = Trackers({"Sound": sound.open, "Faulty": faulty.open})
    for step in range(100):
        both.log(step, {"loss": 1.0})
    both.close("FINISHED")
    released.set()
    [warning] = capsys.readouterr().err.splitlines()
    assert warning.startswith("Warning: Faulty") and sound.steps == [*range(100)]
