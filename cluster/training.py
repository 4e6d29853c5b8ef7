"""Running a function on a group of Ray Train workers that share a torch process group."""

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

from basics.errors import Failure
from cluster.capacity import launchable, nodes
from cluster.placement import Role

# The other learners wait this long, at most, while the first one validates.
PATIENCE_SECONDS = 4 * 3600


class WorkerLost(Failure):
    """A worker's process or node has gone, through no fault of the work."""


def run_workers(work: Callable[[], None], role: Role, folder: Path) -> None:
    """Call `work` on each worker. `folder`, on this node, takes temporary files."""
    # Ray Train's own files are not the run's: under a name it knows, it would resume silently.
    with tempfile.TemporaryDirectory(prefix=".ray-", dir=folder, ignore_cleanup_errors=True) as own:
        torch_config = TorchConfig(timeout_s=PATIENCE_SECONDS)
        if role.count == 1 or (len(nodes()) == 1 and not launchable()):
            store = f"file://{own}/store" if role.count > 1 else None
            torch_config = _OneNodeConfig("nccl" if role.gpus else "gloo", init_method=store)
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
            causes = list(getattr(error, "worker_failures", {}).values()) or [error]
            faults = [cause for cause in causes if not _is_loss(cause)]
            last_line = str((faults or causes)[0]).strip().rpartition("\n")[2]
            raise (Failure if faults else WorkerLost)(f"A learner stopped: {last_line}") from error
        except BaseException:
            trainer.abort()
            raise


def _is_loss(error: BaseException) -> bool:
    """Ray Train raises its own errors for a dead worker, whose peers fail in gloo or NCCL."""
    own = ray.train.v2._internal.exceptions.RayTrainError, ray.exceptions.RayActorError
    gone = ray.exceptions.ObjectLostError, dist.DistError
    return isinstance(error, own + gone) or "third_party/gloo" in str(error)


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
        worker_group.execute(_join, backend_config.backend, backend_config.init_method)


def _join(backend: str, file: str | None) -> None:
    context = ray.train.get_context()
    dist.init_process_group(
        backend,
        init_method=file,
        store=None if file else dist.HashStore(),  # type: ignore[attr-defined]
        rank=context.get_world_rank(),
        world_size=context.get_world_size(),
        timeout=timedelta(seconds=PATIENCE_SECONDS),
    )
