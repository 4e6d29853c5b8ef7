"""Placing a job on a cluster that may grow, or that has lost nodes."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product

from basics.errors import UserError
from cluster.placement import LEARNER, MARKS, NO_SHARING, ROLLOUT, Node, Placement, Role, place


@dataclass(frozen=True)
class PlacementRequest:
    """The arguments of `place`. What is `None` is sized to the cluster."""

    learners: int | None
    actors: int | None
    learner_gpus: float | None
    actor_gpus: float | None
    overlap: bool
    most_learners: int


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
        learners = _apart(LEARNER, request.learners, request.learner_gpus, usual, spare, request)
        actors = _apart(ROLLOUT, request.actors, request.actor_gpus, usual, spare, request)
        return Placement(learners, actors)

    # Grow until the job fits, and no GPU is shared for want of another.
    shares = request.learner_gpus or 1, request.actor_gpus or 1
    gpus = (request.learners or 0) * shares[0] + (request.actors or 0) * shares[1]
    for node in sorted(spare, key=lambda node: -node.gpus):
        if not node.gpus or sum(each.gpus for each in usual) >= gpus:
            with suppress(UserError):
                return place(usual, **vars(request))
        usual.append(node)
    return place(usual, **vars(request))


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


def _apart(
    mark: str,
    count: int | None,
    gpus: float | None,
    usual: Sequence[Node],
    spare: Sequence[Node],
    request: PlacementRequest,
) -> Role:
    """A role on nodes of its own. A seat is a GPU with its share of cores, or a node with none."""
    own = [node for node in (*usual, *spare) if node.mark == mark]
    seats, has_gpus = sum(int(node.gpus) or 1 for node in own), all(node.gpus for node in own)
    if count is None:
        count = sum(int(node.gpus) or 1 for node in usual if node.mark == mark)
        count = min(count, request.most_learners) if mark == LEARNER else count
    sharing = max(1, math.ceil(count / seats))
    if gpus is None:
        gpus = math.floor(1000 / sharing) / 1000 if has_gpus else 0
    elif gpus:
        sharing = int(1 / gpus)
    if mark == LEARNER and count > 1 and 0 < gpus <= 0.5 and request.learner_gpus:
        raise UserError(NO_SHARING)
    room = (seats if has_gpus else 0) * (1 if mark == LEARNER else sharing)
    if gpus and count > room:
        key = "learners" if mark == LEARNER else "actors"
        raise UserError(
            f"{key}={count} is more than the {room} that the GPUs of the `{mark}` nodes can hold, "
            "even with all of them running. Ask for fewer, or raise their max_workers."
        )
    cpus = min(node.cpus / (node.gpus or 1) for node in own) / sharing
    # Ray takes fractions only below one.
    return Role(count, gpus, max(1, int(cpus)), int(cpus) or math.floor(1000 * cpus) / 1000, mark)
