import pytest

from basics.errors import UserError
from cluster.placement import Node, PlacementRequest, place


@pytest.mark.parametrize(
    ("cluster", "asked", "learners", "actors"),
    [
        ([Node(2)], {}, (1, 0, 2), (1, 0, 2)),
        ([Node(8)], {"overlap": True}, (1, 0, 4), (1, 0, 4)),
        ([Node(2)], {"learners": 2, "actors": 2}, (2, 0, 1), (2, 0, 1)),
        ([Node(8, 1)], {}, (1, 0.75, 8), (1, 0.25, 8)),
        ([Node(8, 1)], {"actors": 2}, (1, 0.75, 8), (2, 0.125, 4)),
        ([Node(8, 1)], {"actors": 0}, (1, 1, 8), (0, 0, 8)),
        ([Node(16, 16)], {"most_learners": 8}, (8, 1, 2), (8, 1, 2)),
        ([Node(12, 4)], {}, (3, 1, 4), (1, 1, 12)),
        ([Node(4), Node(4, 1), Node(4, 1)], {"actors": 3}, (1, 1, 4), (3, 0.333, 4)),
    ],
)
def test_a_job_is_sized_to_its_cluster(cluster, asked, learners, actors):
    placement = place(cluster, PlacementRequest(**asked))
    roles = (placement.learners, placement.actors)
    assert [(role.count, role.gpus, role.threads) for role in roles] == [learners, actors]


@pytest.mark.parametrize(
    ("cluster", "asked", "message"),
    [
        ([Node(2)], {"actors": 9}, "need 5 CPUs, and the cluster has 2"),
        ([Node(8, 2)], {"learners": 3}, "has 2 GPUs"),
        ([Node(8, 1)], {"learner_gpus": 0.8, "actor_gpus": 0.5}, "has 1 GPUs"),
        ([Node(8, 2)], {"learners": 2, "learner_gpus": 0.5}, "cannot share a GPU"),
        ([Node(8)], {"actor_gpus": 1}, "has 0 GPUs"),
    ],
)
def test_more_than_the_cluster_holds_is_refused(cluster, asked, message):
    with pytest.raises(UserError, match=message):
        place(cluster, PlacementRequest(**asked))
