"""Fitting learners and actors to a cluster. Ray would wait for ever for what is not there."""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass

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


def place(
    cluster: Sequence[Node],
    learners: int | None = None,
    actors: int | None = None,
    learner_gpus: float | None = None,
    actor_gpus: float | None = None,
    overlap: bool = False,
    most_learners: int = sys.maxsize,
) -> Placement:
    """Settle whatever is `None`, and refuse what cannot fit.

    Without `overlap` the two roles take turns, so each may use all the cores.
    """
    cpus, gpus = sum(node.cpus for node in cluster), int(sum(node.gpus for node in cluster))
    if learners is None:
        learners = min(max(1, gpus if actors == 0 else gpus * 3 // 4), most_learners)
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
        busy = learners + actors if overlap else max(count, 1)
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
