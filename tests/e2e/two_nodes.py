"""Scenes on a real Ray cluster with an S3 server, for `test_failures.py` to play without a network.

python -m tests.e2e.two_nodes SCENE FOLDER leaves the job's output and a copy of its run in FOLDER.
"""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import boto3
import psutil
import ray
from moto.server import ThreadedMotoServer
from ray.cluster_utils import Cluster

from cluster.storage import local
from rl.trainer.logger import read_lines

RUN = "s3://stories/runs/one"
SETTINGS = ["--recipe", "smoke", "warmup=2", "batch_size=3", "valid_size=2", "threads=1"]


def until(condition, job):
    deadline = time.monotonic() + 600
    while not (found := condition()):
        assert job.poll() is None and time.monotonic() < deadline
        time.sleep(0.05)
    return found


def start(folder, *arguments):
    command = [sys.executable, "rl/train.py", "--out", RUN, *arguments]
    return subprocess.Popen(command, stderr=(folder / "job.log").open("a"))


def steps():
    """As the job's own copy of the run has them; the bucket's is seconds behind."""
    files = Path(os.environ["XDG_CACHE_HOME"]).rglob("metrics.jsonl")
    with suppress(FileNotFoundError):
        return max((len(read_lines(file)) for file in files), default=0)
    return 0


def kill(name):
    actors = ray._private.state.actors().values()
    [pid, *_] = (a["Pid"] for a in actors if (a["ActorClassName"], a["State"]) == (name, "ALIVE"))
    psutil.Process(pid).kill()


def losses(cluster, folder):
    """Three learners, so that they have to span both nodes."""
    cluster.add_node(num_cpus=1, include_dashboard=False)
    worker = cluster.add_node(num_cpus=1)
    cluster.connect()
    os.environ["RAY_ADDRESS"] = cluster.address
    shape = ["learners=3", "actors=1", "zero=2", "staleness=2", "checkpoint_every=5"]
    job = start(folder, *SETTINGS, *shape, "steps=40", "validate_every=20")
    until(lambda: steps() >= 6, job)
    kill("RolloutActor")
    until(lambda: steps() >= 17, job)
    kill("RayTrainWorker")
    until(lambda: steps() >= 27, job)
    cluster.remove_node(worker, allow_graceful=False)
    assert job.wait(600) == 0


def growth(cluster, folder):
    """The head has no room. We stand in for the autoscaler, and add a node once it is asked for."""
    cluster.add_node(num_cpus=0, include_dashboard=False)
    cluster.connect()
    os.environ["RAY_ADDRESS"] = cluster.address
    os.environ["ANALEPSIS_NODE_TYPES"] = "{small: {resources: {CPU: 1}, max_workers: 1}}"
    job = start(folder, *SETTINGS, "steps=500")
    until(lambda: "Waiting for room" in (folder / "job.log").read_text(), job)
    assert [group["state"] for group in ray.util.placement_group_table().values()] == ["PENDING"]
    cluster.add_node(num_cpus=1)
    until(lambda: steps() >= 3, job)
    job.send_signal(signal.SIGTERM)
    assert job.wait(600) == 128 + signal.SIGTERM

    # As on a new cluster, only the bucket has the run.
    shutil.rmtree(Path(os.environ["XDG_CACHE_HOME"], "analepsis"))
    done = len(read_lines(local(RUN) / "metrics.jsonl"))
    (folder / "stopped_at").write_text(str(done))
    assert start(folder, "--resume", f"steps={done + 2}").wait(600) == 0


def main(scene, folder):
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    os.environ["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    boto3.client("s3").create_bucket(Bucket="stories")
    cluster = Cluster()
    try:
        {"losses": losses, "growth": growth}[scene](cluster, folder)
        shutil.copytree(local(RUN), folder / "run")
    finally:
        ray.shutdown()
        cluster.shutdown()


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
