"""What a cluster has and may grow to, and waiting for the room that a job needs."""

import os
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

import yaml

from basics.errors import UserError
from basics.terminal import say
from cluster.connection import NODE_TYPES_VARIABLE
from cluster.placement import MARKS, Node, Placement

MOST_NODES = 1000
QUIET_SECONDS, REMINDER_SECONDS = 5, 60


def nodes() -> list[Node]:
    """The living nodes of the cluster that we are connected to."""
    import ray

    return [_node(node["Resources"]) for node in ray.nodes() if node["Alive"]]


def launchable() -> list[Node]:
    """The nodes that the autoscaler may still add.

    Ray does not tell a job, so they are read from the file that `ray up` leaves on the head.
    """
    file, allowed = Path.home() / "ray_bootstrap_config.yaml", Counter[Node]()
    try:
        if (given := os.environ.get(NODE_TYPES_VARIABLE)) is not None:
            kinds = yaml.safe_load(given) or {}
        else:
            cluster = yaml.safe_load(file.read_bytes()) if file.is_file() else {}
            kinds = cluster.get("available_node_types", {})
            kinds.pop(cluster.get("head_node_type"), None)
        for kind in kinds.values():
            allowed[_node(kind.get("resources", {}))] += min(kind.get("max_workers", 0), MOST_NODES)
    except (yaml.YAMLError, AttributeError, TypeError) as error:
        raise UserError(
            f"{file if given is None else NODE_TYPES_VARIABLE} must give each node type as in "
            "{gpu: {resources: {CPU: 8, GPU: 1}, max_workers: 2}}."
        ) from error
    return [node for node in (allowed - Counter(nodes())).elements() if node.cpus]


def await_room(placement: Placement) -> bool:
    """Ask for the workers' resources, and wait for the learners'. False if a node left meanwhile.

    Placement groups do the asking. Unlike `request_resources`, they end with a killed job, which
    would otherwise keep its GPUs running.
    """
    import ray
    from ray.util import placement_group, remove_placement_group

    learners, actors = placement.learners, placement.actors
    with ExitStack() as release:
        # Actors that may take any node could take the learners' room, so they ask afterwards.
        roles = [learners, actors] if actors.count and actors.mark else [learners]
        groups = [placement_group([role.resources] * role.count) for role in roles]
        for group in groups:
            release.callback(remove_placement_group, group)
        started, living, remind_at = time.monotonic(), len(nodes()), QUIET_SECONDS
        while not groups[0].wait(1):
            living, before = len(nodes()), living
            if living < before:
                return False
            if (waited := time.monotonic() - started) > remind_at:
                free = ray.available_resources()
                cause = "The autoscaler has been asked" if launchable() else "No node can be added"
                say(
                    f"Waiting for room for learners: {learners}, for {waited:.0f} s so far. Free "
                    f"now: {free.get('CPU', 0):g} CPUs and {free.get('GPU', 0):g} GPUs. {cause}."
                )
                remind_at += REMINDER_SECONDS
    return True


def _node(has: Mapping[str, float]) -> Node:
    marks = [mark for mark in MARKS if has.get(mark)]
    return Node(has.get("CPU", 0), has.get("GPU", 0), marks[0] if len(marks) == 1 else None)
