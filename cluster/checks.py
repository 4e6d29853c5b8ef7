"""Checks that run on a cluster's own nodes."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import ray
import torch
import torch.distributed as dist

from basics.errors import Failure, UserError
from basics.gpus import driver_problem, library_problem
from basics.terminal import warn
from cluster.home import Home
from cluster.placement import Role

T = TypeVar("T")


def on_each_node(function: Callable[[], T], with_gpus: bool = False) -> dict[str, T]:
    """The function's result on every living node, by the node's address."""
    task, results = ray.remote(num_cpus=0)(lambda: function()), {}  # Ray refuses a partial.
    for node in ray.nodes():
        if node["Alive"] and (node["Resources"].get("GPU") or not with_gpus):
            there = Home(node["NodeID"]).selector
            name = f"{node['NodeManagerAddress']} ({node['NodeID'][:6]})"
            results[name] = task.options(
                label_selector=there, scheduling_strategy="DEFAULT"
            ).remote()
    # A node that leaves meanwhile never answers.
    done, _ = ray.wait(list(results.values()), num_returns=len(results), timeout=120)
    return {name: ray.get(result) for name, result in results.items() if result in done}


def check_gpu_nodes() -> None:
    """Refuse a driver that cannot work, which Ray Train would only report as a lost learner."""
    for node, (fatal, doubtful) in on_each_node(_gpu_problems, with_gpus=True).items():
        if fatal:
            raise UserError(f"The node {node} cannot train on its GPUs. {fatal}")
        if doubtful:
            warn(f"On the node {node}, {doubtful}")


def check_all_reduce(role: Role) -> None:
    """Have workers add up a tensor, in the process group that learners would have."""
    from cluster.training import run_workers

    with tempfile.TemporaryDirectory() as folder:
        run_workers(_all_reduce, role, Path(folder), timeout=60)


def _gpu_problems() -> tuple[str | None, str | None]:
    return driver_problem(), library_problem()


def _all_reduce() -> None:
    import ray.train.torch

    ones = torch.ones(2**20, device=ray.train.torch.get_device())
    dist.all_reduce(ones)
    if not ones.eq(dist.get_world_size()).all():
        raise Failure("The sum is wrong.")
    try:  # Learners on GPUs also wait for each other through gloo.
        dist.barrier(dist.new_group(backend="gloo"))
    except RuntimeError as error:
        raise Failure("gloo cannot connect. Set GLOO_SOCKET_IFNAME on each node.") from error
