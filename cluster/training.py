"""Running a function on a group of Ray Train workers that share a torch process group."""

import signal
import tempfile
import threading
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

import ray.train
import torch.distributed as dist
from ray.train.backend import Backend
from ray.train.torch import TorchConfig, TorchTrainer

from cluster.placement import Role, nodes
from stories.errors import Failure

# The other learners wait this long, at most, while the first one validates.
PATIENCE_SECONDS = 4 * 3600


def run_workers(work: Callable[[], None], role: Role, folder: Path) -> None:
    """Call `work` on each worker. `folder` is one that they all see, for temporary files."""
    with ExitStack() as stack:
        # Ray Train's own files are not the run's: under a name it knows, it would resume silently.
        scratch = stack.enter_context(
            tempfile.TemporaryDirectory(prefix=".ray-", dir=folder, ignore_cleanup_errors=True)
        )
        torch_config = TorchConfig(timeout_s=PATIENCE_SECONDS)
        if len(nodes()) == 1:
            torch_config = _OneNodeConfig(
                backend="nccl" if role.gpus else "gloo", init_method=f"file://{scratch}/store"
            )
        trainer = TorchTrainer(
            work,
            torch_config=torch_config,
            scaling_config=ray.train.ScalingConfig(
                num_workers=role.count,
                use_gpu=bool(role.gpus),
                resources_per_worker={"CPU": role.cpus} | ({"GPU": role.gpus} if role.gpus else {}),
            ),
            run_config=ray.train.RunConfig(storage_path=scratch),
        )
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGINT, signal.getsignal(signal.SIGINT))
        try:
            trainer.fit()
        except SystemExit:
            # Ray Train answers Ctrl-C by stopping its workers and exiting with 0 or 1, unexplained.
            raise KeyboardInterrupt from None
        except ray.train.TrainingFailedError as error:
            cause = next(iter(getattr(error, "worker_failures", {}).values()), error)
            last_line = str(cause).strip().rpartition("\n")[2]
            raise Failure(f"A learner stopped: {last_line}") from error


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


def _join(backend: str, store: str) -> None:
    context = ray.train.get_context()
    dist.init_process_group(
        backend,
        init_method=store,
        rank=context.get_world_rank(),
        world_size=context.get_world_size(),
        timeout=timedelta(seconds=PATIENCE_SECONDS),
    )
