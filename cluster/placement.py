"""Fitting learners and actors to a cluster. Ray would wait for ever for what is not there."""

import math
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product

from basics.errors import UserError

WORKER_CPUS = 0.5
"""What each worker reserves. Its threads are set apart from this, to use the cores there are."""
MARKS = LEARNER, ROLLOUT = "learner", "rollout"
"""Ray resources that set nodes aside for one role, so that only actors run on spot machines."""
NO_SHARING = "Two learners cannot share a GPU, so learner_gpus must be above 0.5."


@dataclass(frozen=True)
class Node:
    cpus: float
    gpus: float = 0
    mark: str | None = None


@dataclass(frozen=True)
class Role:
    count: int
    gpus: float
    threads: int
    cpus: float = WORKER_CPUS
    mark: str | None = None

    @property
    def resources(self) -> dict[str, float]:
        """What one worker reserves."""
        asked = {"CPU": self.cpus, "GPU": self.gpus} | ({self.mark: 0.001} if self.mark else {})
        return {name: amount for name, amount in asked.items() if amount}

    def __str__(self) -> str:
        each = f"{self.gpus:g} GPU" if self.gpus else f"{self.threads} CPU threads"
        where = f", on `{self.mark}` nodes" if self.mark else ""
        return f"{self.count} ({each} each{where})" if self.count else "none"


@dataclass(frozen=True)
class Placement:
    learners: Role
    actors: Role

    def __str__(self) -> str:
        roles = {"Learners": self.learners, "actors": self.actors}
        return "; ".join(f"{name}: {role}" for name, role in roles.items())


@dataclass(frozen=True)
class PlacementRequest:
    """What a job asks for. What is `None` is sized to the cluster."""

    learners: int | None = None
    actors: int | None = None
    learner_gpus: float | None = None
    actor_gpus: float | None = None
    overlap: bool = False
    """Whether both roles work at once. If they take turns, each may use all the cores."""
    most_learners: int = sys.maxsize


def place_growing(
    living: Sequence[Node], launchable: Sequence[Node], request: PlacementRequest
) -> Placement:
    """Open counts take the living nodes, and one node of each kind that has none running."""
    usual = [node for node in living if node.cpus] or list(living)
    spare: list[Node] = []
    for node in launchable:
        is_new = all(
            (node.mark, node.gpus > 0) != (n.mark, n.gpus > 0) or not n.cpus for n in usual
        )
        (usual if is_new else spare).append(node)
    if {node.mark for node in usual} >= set(MARKS):
        return Placement(*(_place_on_own_nodes(mark, usual, spare, request) for mark in MARKS))

    # Grow until the job fits, and no GPU is shared for want of another.
    shares = request.learner_gpus or 1, request.actor_gpus or 1
    gpus = (request.learners or 0) * shares[0] + (request.actors or 0) * shares[1]
    for node in sorted(spare, key=lambda node: -node.gpus):
        if not node.gpus or sum(each.gpus for each in usual) >= gpus:
            with suppress(UserError):
                return place(usual, request)
        usual.append(node)
    return place(usual, request)


def place_again(
    living: Sequence[Node], launchable: Sequence[Node], request: PlacementRequest, first: Placement
) -> Placement:
    """As much of the first placement as still fits; if nothing does, all of it, to wait for."""
    shares = {"learner_gpus": first.learners.gpus, "actor_gpus": first.actors.gpus}
    counts = range(first.learners.count, 0, -1), range(first.actors.count, -1, -1)
    for learners, actors in product(*counts):
        with suppress(UserError):
            fewer = replace(request, learners=learners, actors=actors, **shares)  # type: ignore[arg-type]
            return place_growing(living, launchable, fewer)
    return first


def place(cluster: Sequence[Node], request: PlacementRequest) -> Placement:
    """Place both roles on these nodes, and refuse what cannot fit."""
    learners, actors = request.learners, request.actors
    learner_gpus, actor_gpus = request.learner_gpus, request.actor_gpus
    cpus, gpus = sum(node.cpus for node in cluster), int(sum(node.gpus for node in cluster))
    if learners is None:
        learners = min(max(1, gpus if actors == 0 else gpus * 3 // 4), request.most_learners)
    if actors is None:
        actors = max(1, gpus - learners)
    if learner_gpus is None:
        learner_gpus = 0 if not gpus else 0.75 if actors and learners >= gpus else 1
    if actor_gpus is None:
        spare = gpus - learners if learner_gpus else gpus
        # Actors divide the GPUs without a learner, or else what the learners leave of theirs.
        share, among = (1, spare) if spare > 0 else (1 - learner_gpus, gpus)
        actor_gpus = (
            math.floor(1000 * share / math.ceil(actors / among)) / 1000 if actors and gpus else 0
        )

    asked = f"learners={learners} and actors={actors}"
    if learners + actors > sum(node.cpus // WORKER_CPUS for node in cluster):
        raise UserError(
            f"{asked} need {(learners + actors) * WORKER_CPUS:g} CPUs, and the cluster has "
            f"{cpus:g}. Ask for fewer, or add nodes."
        )
    if learners > 1 and 0 < learner_gpus <= 0.5:
        raise UserError(NO_SHARING)
    if not _gpus_suffice(gpus, learners, learner_gpus, [actor_gpus] * actors):
        raise UserError(
            f"{asked} need {learner_gpus:g} and {actor_gpus:g} of a GPU each, with no two learners "
            f"on one, and the cluster has {gpus} GPUs. Ask for fewer, or add nodes."
        )

    def threads(count: int) -> int:
        busy = learners + actors if request.overlap else max(count, 1)
        return max(1, int(min(cpus / busy, max(node.cpus for node in cluster))))

    return Placement(
        Role(learners, learner_gpus, threads(learners)), Role(actors, actor_gpus, threads(actors))
    )


def _gpus_suffice(gpus: int, learners: int, learner_gpus: float, actors: list[float]) -> bool:
    if learner_gpus and learners > gpus:
        return False
    free = [1 - learner_gpus if gpu < learners else 1.0 for gpu in range(gpus)]
    for share in filter(None, actors):
        gpu = next((gpu for gpu, left in enumerate(free) if left >= share - 1e-9), None)
        if gpu is None:
            return False
        free[gpu] -= share
    return True


def _place_on_own_nodes(
    mark: str, usual: Sequence[Node], spare: Sequence[Node], request: PlacementRequest
) -> Role:
    """One role on the nodes marked for it. A slot is a GPU with its cores, or a node with none."""
    count = request.learners if mark == LEARNER else request.actors
    gpus = request.learner_gpus if mark == LEARNER else request.actor_gpus
    own = [node for node in (*usual, *spare) if node.mark == mark]
    slots, has_gpus = sum(int(node.gpus) or 1 for node in own), all(node.gpus for node in own)
    if count is None:
        count = sum(int(node.gpus) or 1 for node in usual if node.mark == mark)
        count = min(count, request.most_learners) if mark == LEARNER else count
    sharing = max(1, math.ceil(count / slots))
    if gpus is None:
        gpus = math.floor(1000 / sharing) / 1000 if has_gpus else 0
    elif gpus:
        sharing = int(1 / gpus)
    if mark == LEARNER and count > 1 and 0 < gpus <= 0.5 and request.learner_gpus:
        raise UserError(NO_SHARING)
    room = (slots if has_gpus else 0) * (1 if mark == LEARNER else sharing)
    if gpus and count > room:
        key = "learners" if mark == LEARNER else "actors"
        raise UserError(
            f"{key}={count} is more than the {room} that the GPUs of the `{mark}` nodes can hold, "
            "even with all of them running. Ask for fewer, or raise their max_workers."
        )
    cpus = min(node.cpus / (node.gpus or 1) for node in own) / sharing
    # Ray takes fractions only below one.
    return Role(count, gpus, max(1, int(cpus)), int(cpus) or math.floor(1000 * cpus) / 1000, mark)
