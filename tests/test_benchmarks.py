"""The benchmarks' peers do the work that we do. Nothing here is timed."""

import json
import subprocess
import sys

import pytest

from benchmarks.planning import OneAtATime
from planners.graphplan.event_graphs import EventGraphs
from planners.graphplan.planner import Planner
from planners.graphplan.settings import PlannerSettings
from planners.request import GenerationRequest

BARE = """
import runpy, sys
sys.modules.update(dict.fromkeys(["ray", "spacy", "boto3", "ctranslate2"]))
sys.argv = ["benchmarks/run.py", "--random", "--json", "rollout", "transport", "train"]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def test_the_search_over_networkx_finds_our_plans(stories):
    settings = PlannerSettings(width=16, epochs=1, topics=2, lda_iterations=5, beam=3)
    event_graphs = EventGraphs.build(stories, stories[1::9], settings, seed=0)
    queries = [
        GenerationRequest(text=story.title, seed=seed) for seed, story in enumerate(stories[:40])
    ]
    ours, peers = (
        kind(event_graphs, settings, 0.5).plan(queries, [None] * 5)
        for kind in (Planner, OneAtATime)
    )
    assert ours == peers


@pytest.mark.slow
def test_three_benchmarks_run_without_ray_and_spacy(request):
    out = subprocess.check_output([sys.executable, "-c", BARE], cwd=request.config.rootpath)
    found = json.loads(out)
    assert list(found) == ["rollout", "transport", "train"]
    for each in found.values():
        assert each["ratio"] == pytest.approx(each["ours"] / each["peer"], rel=0.01)
