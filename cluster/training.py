"""Running a function on a group of Ray Train workers that share a torch process group."""

import re
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

import ray.train
import torch.distributed as dist
from ray.train.backend import Backend
from ray.train.torch import TorchConfig, TorchTrainer

from basics.errors import Failure, last_line
from cluster.capacity import launchable, nodes
from cluster.placement import Role

COLLECTIVE_SECONDS = 600
"""A collective that takes longer has hung. Waits for the leader use a more patient group."""
NCCL_ADVICE = "Run `analepsis doctor`, and set NCCL_DEBUG=INFO on the nodes to see more."


class WorkerLost(Failure):
    """A worker's process or node has gone, through no fault of the work."""


class NoRoom(Failure):
    """The workers did not start, because other jobs hold what they need."""


def run_workers(
    work: Callable[[], None], role: Role, folder: Path, timeout: int = COLLECTIVE_SECONDS
) -> None:
    """Call `work` on each worker. `folder`, on this node, takes temporary files."""
    # Ray Train's own files are not the run's: under a name it knows, it would resume silently.
    with tempfile.TemporaryDirectory(prefix=".ray-", dir=folder, ignore_cleanup_errors=True) as own:
        torch_config = TorchConfig(timeout_s=timeout)
        if role.count == 1 or (len(nodes()) == 1 and not launchable()):
            store = f"file://{own}/store" if role.count > 1 else None
            torch_config = _OneNodeConfig("nccl" if role.gpus else "gloo", store, timeout)
        trainer = _InterruptibleTorchTrainer(
            work,
            torch_config=torch_config,
            scaling_config=ray.train.ScalingConfig(
                num_workers=role.count, use_gpu=bool(role.gpus), resources_per_worker=role.resources
            ),
            # The caller starts them again, on what is then left of the cluster.
            run_config=ray.train.RunConfig(
                storage_path=own, failure_config=ray.train.FailureConfig(controller_failure_limit=0)
            ),
        )
        try:
            trainer.fit()
        except ray.train.TrainingFailedError as error:
            raise explain_failure(error) from error
        except BaseException:
            trainer.abort()
            raise


def explain_failure(error: Exception) -> Failure:
    """Tell what is worth another try, a lost worker or a lack of room, from a fault that is not."""
    own = ray.train.v2._internal.exceptions
    if isinstance(getattr(error, "controller_failure", None), own.WorkerGroupStartupTimeoutError):
        return NoRoom("Other jobs hold the CPUs or GPUs that the workers need. Wait for them.")
    causes = list(getattr(error, "worker_failures", {}).values()) or [error]
    deaths = own.RayTrainError, ray.exceptions.RayActorError, ray.exceptions.ObjectLostError
    dead = [each for each in causes if isinstance(each, deaths)]
    if faults := [each for each in causes if each not in dead and not _is_collective(each)]:
        return Failure(f"A learner stopped: {last_line(faults[0])}")
    # The peers of a dead worker fail in NCCL too, sometimes before Ray has noticed the death.
    text = " ".join(str(causes[0]).split())
    nccl = re.search(r"NCCL error.*", text)
    if nccl and "ncclRemoteError" not in text and dead in ([], [error]):
        return Failure(f"The GPUs cannot talk to each other: {nccl[0]} {NCCL_ADVICE}")
    if "Timed out waiting" in text and not dead:
        return Failure("A learner hung, and the others gave up waiting for it.")
    return WorkerLost(f"A learner stopped: {last_line(causes[0])}")


def _is_collective(error: BaseException) -> bool:
    return isinstance(error, dist.DistError) or "third_party/gloo" in str(error)


class _InterruptibleTorchTrainer(TorchTrainer):
    """Ray Train would answer Ctrl-C by ending the workers before they can save."""

    controller: Any = None

    def _register_sigint_handler(self, controller: Any) -> None:
        self.controller = controller

    def abort(self) -> None:
        if self.controller:
            with suppress(ray.exceptions.RayError):
                ray.get(self.controller.abort.remote(), timeout=30)


@dataclass
class _OneNodeConfig(TorchConfig):
    """Workers meet in a file. torch's TCP store listens on all interfaces, and queries DNS."""

    @property
    def backend_cls(self) -> type:
        return _OneNodeBackend


class _OneNodeBackend(Backend):
    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: _OneNodeConfig) -> None:
        worker_group.execute(
            _join, backend_config.backend, backend_config.init_method, backend_config.timeout_s
        )


def _join(backend: str, file: str | None, timeout: int) -> None:
    context = ray.train.get_context()
    dist.init_process_group(
        backend,
        init_method=file,
        store=None if file else dist.HashStore(),  # type: ignore[attr-defined]
        rank=context.get_world_rank(),
        world_size=context.get_world_size(),
        timeout=timedelta(seconds=timeout),
    )
