"""What users are told when a GPU cannot be used. A script stands in for `nvidia-smi`."""

import asyncio
import os
import subprocess
from types import SimpleNamespace

import pytest
import ray.train
import torch
import torch.distributed as dist
from ray.train.v2._internal.exceptions import (
    WorkerGroupStartupTimeoutError,
    WorkerHealthCheckFailedError,
)

from basics import gpus
from basics.errors import Failure, UserError
from cluster import training
from cluster.training import NoRoom, WorkerLost, explain_failure
from planners.models.backbones import find_device
from serve.deployment import PlannerDeployment

NCCL = "NCCL error in: ProcessGroupNCCL.cpp:1, {0}\n{0}: It failed.\nLast error:\nNo socket"


@pytest.fixture
def driver(tmp_path, monkeypatch):
    def install(version):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho 'NVIDIA A10G, 23028, {version}'")
        (tmp_path / "nvidia-smi").chmod(0o755)

    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    for name in ("CUDA_VISIBLE_DEVICES", "LD_LIBRARY_PATH"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    return install


def test_each_cause_is_named_with_its_fix(driver, tmp_path, monkeypatch):
    driver("570.86.15")
    assert "570.86.15" in gpus.why_unusable() and "needs 580" in gpus.why_unusable()
    driver("580.65.06")
    assert gpus.driver_problem() is None and "/usr/local/nvidia/lib64" in gpus.why_unusable()
    (tmp_path / "libcudnn.so.9").touch()
    monkeypatch.setenv("LD_LIBRARY_PATH", f"/nowhere:{tmp_path}")
    assert f"libcudnn in {tmp_path}" in gpus.why_unusable()
    monkeypatch.setattr(torch.version, "cuda", None)
    with pytest.raises(UserError, match="built without CUDA"):
        gpus.require_gpu()


def test_the_cpu_does_not_stand_in_for_a_gpu_in_silence(driver, capsys, monkeypatch):
    driver("570.1")
    assert find_device().type == "cpu" and "needs 580" in capsys.readouterr().err
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert find_device().type == "cpu" and not capsys.readouterr().err

    monkeypatch.setattr(ray, "get_gpu_ids", lambda: [0])
    with pytest.raises(UserError, match="needs 580"):
        PlannerDeployment("bpot", [], "auto", "auto")


@pytest.mark.slow
def test_training_and_the_doctor_refuse_an_old_driver(driver, analepsis, tmp_path, monkeypatch):
    driver("470.1")
    monkeypatch.setenv("RAY_OVERRIDE_RESOURCES", '{"GPU": 1}')
    result = analepsis("train", "--recipe", "smoke", "--out", tmp_path / "run")
    assert result.refused("cannot train on its GPUs") and not (tmp_path / "run").exists()

    monkeypatch.delenv("RAY_OVERRIDE_RESOURCES")
    result = analepsis("doctor")
    failed = [line for line in result.out.splitlines() if line.startswith("FAILED")]
    assert result.status == 1 and len(failed) == 1 and "CUDA" in failed[0]
    assert "ok      all-reduce" in result.out and "ok      models" in result.out


def test_a_node_starts_ray_without_the_images_cuda_libraries(request, tmp_path):
    (tmp_path / "cluster").mkdir()
    script = tmp_path / "cluster/start.sh"
    script.write_text((request.config.rootpath / "cluster/start.sh").read_text())
    own = {"HOME": str(tmp_path), "LD_LIBRARY_PATH": "/usr/local/cuda-12.8/lib:/opt/amazon/efa/lib"}
    command = ["bash", script, "printenv", "LD_LIBRARY_PATH"]
    assert subprocess.check_output(command, env=os.environ | own) == b"/opt/amazon/efa/lib\n"


@pytest.mark.parametrize(
    ("causes", "kind", "words"),
    [
        ([dist.DistBackendError(NCCL.format("ncclSystemError"))], Failure, "No socket.*doctor"),
        ([dist.DistBackendError(NCCL.format("ncclRemoteError"))], WorkerLost, "stopped"),
        (
            [
                dist.DistBackendError(NCCL.format("ncclSystemError")),
                WorkerHealthCheckFailedError("It died.", OSError()),
            ],
            WorkerLost,
            "stopped",
        ),
        ([dist.DistNetworkError("Connection reset"), KeyError("x")], Failure, "'x'"),
    ],
    ids=["broken network", "peer gone", "peer known to be dead", "our own fault"],
)
def test_only_a_lost_worker_is_worth_another_try(causes, kind, words):
    failure = explain_failure(ray.train.WorkerGroupError("", dict(enumerate(causes))))
    assert type(failure) is kind
    with pytest.raises(kind, match=words):
        raise failure


def test_waiting_for_a_gpu_is_no_loss():
    error = ray.train.ControllerError(WorkerGroupStartupTimeoutError(1))
    assert type(explain_failure(error)) is NoRoom


@pytest.mark.slow
def test_a_hung_collective_ends_but_a_slow_leader_is_waited_for(tmp_path):
    from cluster.connection import connect
    from cluster.placement import Role

    def work():
        import time

        from rl.trainer.learner_group import LearnerGroup

        learners = LearnerGroup.current()
        time.sleep(20 * learners.is_leader)
        (tmp_path / str(learners.broadcast(7) + learners.rank)).touch()
        time.sleep(600 * learners.is_leader)
        learners.sum(torch.ones(1))

    with connect(tmp_path / "log"), pytest.raises(Failure, match="hung"):
        training.run_workers(work, Role(2, 0, 1), tmp_path, timeout=15)
    assert (tmp_path / "8").exists()


def test_a_replica_is_unhealthy_only_if_its_device_still_fails():
    def check(has_failed, device):
        scheduler, pipeline = SimpleNamespace(has_failed=has_failed), SimpleNamespace(device=device)
        replica = SimpleNamespace(scheduler=scheduler, pipelines={"a": pipeline})
        asyncio.run(PlannerDeployment.check_health(replica))
        return scheduler.has_failed

    assert not check(True, "cpu") and not check(False, "meta")
    with pytest.raises(RuntimeError):
        check(True, "meta")  # Nothing can be read from this device, as from a broken one.


def test_a_driver_that_needs_a_restart_is_not_taken_for_no_gpu(driver, tmp_path, capsys):
    driver("580.1")
    failure = "echo 'Failed to initialize NVML: Driver/library version mismatch'; exit 18"
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{failure}")
    assert find_device().type == "cpu" and "Restart" in capsys.readouterr().err
