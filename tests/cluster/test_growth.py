from dataclasses import replace

import pytest

from basics.errors import UserError
from cluster import capacity
from cluster.placement import Node, PlacementRequest, place_again, place_growing

OPEN = PlacementRequest(None, None, None, None, overlap=False, most_learners=8)
HEAD, BIG, SPOT, PLAIN = Node(0), Node(48, 4, "learner"), Node(8, 1, "rollout"), Node(8, 1)


def sizes(placement):
    return [(r.count, r.gpus, r.threads, r.mark) for r in (placement.learners, placement.actors)]


@pytest.mark.parametrize(
    ("living", "launchable", "asked", "expected"),
    [
        ([HEAD], [BIG] * 2 + [SPOT] * 4, {}, [(4, 1, 12, "learner"), (1, 1, 8, "rollout")]),
        (
            [HEAD, BIG],
            [BIG] + [SPOT] * 2,
            {"learners": 6, "actors": 4},
            [(6, 1, 12, "learner"), (4, 0.5, 4, "rollout")],
        ),
        ([HEAD], [PLAIN] * 8, {}, [(1, 0.75, 8, None), (1, 0.25, 8, None)]),
        ([HEAD], [PLAIN] * 8, {"learners": 3, "actors": 2}, [(3, 1, 8, None), (2, 1, 8, None)]),
        ([Node(1)], [Node(1)] * 3, {"actors": 5}, [(1, 0, 1, None), (5, 0, 1, None)]),
    ],
)
def test_a_job_counts_on_the_nodes_that_can_be_launched(living, launchable, asked, expected):
    assert sizes(place_growing(living, launchable, replace(OPEN, **asked))) == expected


@pytest.mark.parametrize("launchable", [[BIG, SPOT], [PLAIN] * 4])
def test_more_than_the_autoscaler_may_launch_is_refused(launchable):
    with pytest.raises(UserError, match="learners=5"):
        place_growing([HEAD], launchable, replace(OPEN, learners=5))


def test_after_a_loss_a_job_shrinks_but_never_leaves_its_gpus():
    first = place_growing([PLAIN] * 4, [], OPEN)
    assert [role[:2] for role in sizes(place_again([PLAIN] * 2, [], OPEN, first))] == [
        (2, 1),
        (0, 1),
    ]
    assert place_again([Node(8)], [], OPEN, first) == first


def test_node_types_come_from_the_file_that_ray_up_leaves(request, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(capacity, "nodes", lambda: [HEAD])
    assert capacity.launchable() == []
    cluster = (request.config.rootpath / "ray_cluster.yaml").read_text()
    (tmp_path / "ray_bootstrap_config.yaml").write_text(cluster)
    placement = place_growing([HEAD], capacity.launchable(), OPEN)
    assert [(role[1], role[3]) for role in sizes(placement)] == [(1, "learner"), (1, "rollout")]

    monkeypatch.setenv("ANALEPSIS_NODE_TYPES", "{a: {resources: {CPU: 8, GPU: 1}, max_workers: 3}}")
    monkeypatch.setattr(capacity, "nodes", lambda: [HEAD, PLAIN])
    assert capacity.launchable() == [PLAIN] * 2
    monkeypatch.setenv("ANALEPSIS_NODE_TYPES", "gpu")
    with pytest.raises(UserError, match="ANALEPSIS_NODE_TYPES must give"):
        capacity.launchable()
