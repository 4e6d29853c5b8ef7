"""Jobs on clusters that lose processes and nodes, or that have yet to grow."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import analepsis
from cluster.connection import PRIVATE, private_home
from rl.trainer.logger import read_lines
from tests.s3 import CREDENTIALS

pytestmark = pytest.mark.slow


@pytest.fixture
def play(request, offline, tmp_path):
    def run(scene):
        # Short, as Ray's sockets lie under it.
        with tempfile.TemporaryDirectory(dir="/tmp") as home:
            own = {"RAY_TMPDIR": home, "XDG_CACHE_HOME": f"{home}/cache"}
            own["RAY_AUTH_TOKEN"] = os.urandom(32).hex()
            contained = [*offline, "unshare", "--pid", "--mount-proc", "--kill-child"]
            played = subprocess.run(
                [*contained, sys.executable, "-m", "tests.e2e.two_nodes", scene, tmp_path],
                cwd=request.config.rootpath,
                env=os.environ | PRIVATE | private_home(Path(home)) | CREDENTIALS | own,
                capture_output=True,
                text=True,
                timeout=1500,
            )
        told = "".join(log.read_text() for log in tmp_path.glob("job.log"))
        assert played.returncode == 0, told + played.stderr[-3000:]
        return told, read_lines(tmp_path / "run" / "metrics.jsonl")

    return run


def test_training_outlives_an_actor_a_learner_and_a_node(play, tmp_path):
    told, lines = play("losses")
    assert told.count("A learner was lost") == 2 and "Learners: 2" in told, told
    assert [line["step"] for line in lines] == [*range(1, 41)]
    assert max(line.get("rollout/staleness", 0) for line in lines) == 2
    assert len(analepsis.load(tmp_path / "run").write("Ann ran.", seed=1).sentences) == 5


def test_a_job_asks_for_a_node_saves_on_sigterm_and_resumes_from_the_bucket(play, tmp_path):
    told, lines = play("growth")
    stopped_at = int((tmp_path / "stopped_at").read_text())
    assert "The autoscaler has been asked" in told and f"goes on after step {stopped_at}." in told
    assert [line["step"] for line in lines] == [*range(1, stopped_at + 3)]
