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
import importlib, sys
sys.modules.update(dict.fromkeys(["ray", "spacy", "boto3", "ctranslate2"]))
importlib.import_module(sys.argv.pop(1)).main()
"""


def run_bare(request, *arguments):
    command = [sys.executable, "-c", BARE, *arguments]
    return subprocess.check_output(command, cwd=request.config.rootpath, text=True)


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
def test_the_gpu_benchmark_can_be_rehearsed_without_ray_and_spacy(request):
    out = run_bare(request, "benchmarks.gpu", "--rehearse")
    assert "gradient, fp32: 0 " in out and "sampling" in out and "learning" in out


@pytest.mark.slow
def test_three_benchmarks_run_without_ray_and_spacy(request, trained_run):
    names = "rollout", "transport", "train"
    found = json.loads(
        run_bare(request, "benchmarks.run", f"--model={trained_run}", "--json", *names)
    )
    assert list(found) == ["rollout", "transport", "train"]
    assert all(each["ours"] > 0 < each["peer"] for each in found.values())
