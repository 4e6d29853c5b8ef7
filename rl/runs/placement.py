"""Where a run's learners and actors go."""

import math
import sys
from dataclasses import replace
from itertools import chain

import torch

from basics.errors import UserError
from basics.gpus import installed_gpus
from basics.terminal import warn
from cluster.capacity import launchable, nodes
from cluster.placement import Node, Placement, PlacementRequest, place_again, place_growing
from planners.models.backbones import find_device
from rl.config import Config
from rl.trainer.deepspeed_learner import has_deepspeed


def place_run(config: Config, batch_is_open: bool = False) -> Placement:
    """A batch size that is open will be raised to suit any GPUs."""
    living, spare = _cluster(config)
    request = _request(config)
    if batch_grows := batch_is_open and any(node.gpus for node in living + spare):
        request = replace(request, most_learners=sys.maxsize)
    if config.device != "cpu":
        _check_gpus(config)
    if config.device == "cuda" and not any(node.gpus for node in living + spare):
        raise UserError("device=cuda was asked for, but there is no GPU here. Use device=auto.")
    if not has_deepspeed():
        if (request.learners or 1) > 1 or config.zero:
            raise UserError("Several learners and ZeRO need DeepSpeed, which needs Linux.")
        warn("DeepSpeed is not installed, so one learner trains on plain torch.")
        request = replace(request, learners=1)
    placement = place_growing(living, spare, request)
    if config.batch_size < placement.learners.count and not batch_grows:
        raise UserError(
            f"batch_size={config.batch_size} is shared by {placement.learners.count} learners, "
            "and each needs a story. Raise it, or ask for fewer learners."
        )
    return _with_threads(placement, config)


def place_on_cards(config: Config) -> Placement:
    """For a dry run: on as many imagined GPUs as the learners ask for."""
    node = Node(torch.get_num_threads() + (config.learners or 0) + (config.actors or 0))
    shares = (config.learners or 1) * (config.learner_gpus or 1)
    shares += (config.actors or 0) * (config.actor_gpus or 0)
    cards = max(config.learners or 1, math.ceil(shares))
    return place_growing([replace(node, gpus=cards)], [], _request(config))


def largest_card(config: Config) -> float:
    """The bytes of the largest GPU that is up, or 0. An autoscaler may not have started one yet."""
    found = [installed_gpus()]
    if config.ray:
        from cluster.checks import on_each_node

        found = list(on_each_node(installed_gpus, with_gpus=True).values())
    return max((gpu.gigabytes * 2**30 for gpu in chain(*found)), default=0)


def _check_gpus(config: Config) -> None:
    if config.ray:
        from cluster.checks import check_gpu_nodes

        check_gpu_nodes()
    elif installed_gpus():
        find_device(config.device)


def place_run_again(config: Config, first: Placement) -> Placement:
    return _with_threads(place_again(*_cluster(config), _request(config), first), config)


def _with_threads(placement: Placement, config: Config) -> Placement:
    roles = placement.learners, placement.actors
    return Placement(*(replace(role, threads=config.threads or role.threads) for role in roles))


def _cluster(config: Config) -> tuple[list[Node], list[Node]]:
    if config.ray:
        living, spare = nodes(), launchable()
    else:
        living, spare = [Node(torch.get_num_threads(), int(torch.cuda.is_available()))], []
    if config.device == "cpu":
        return [replace(n, gpus=0) for n in living], [replace(n, gpus=0) for n in spare]
    return living, spare


def _request(config: Config) -> PlacementRequest:
    learners, actors = (config.learners, config.actors) if config.ray else (1, 0)
    shares = config.learner_gpus, config.actor_gpus
    return PlacementRequest(learners, actors, *shares, config.staleness > 0, config.batch_size)
