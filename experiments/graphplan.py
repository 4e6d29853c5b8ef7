"""GraphPlan on test titles: are its plans valid, diverse and on the title, and are they followed?

python experiments/graphplan.py RUN/model DATA [--limit 1000] [--stories 200]
"""

import argparse
import json
from itertools import pairwise
from pathlib import Path
from statistics import fmean

import torch

from planners.graphplan import training
from planners.graphplan.lexicon import title_of
from planners.graphplan.pipeline import GraphPlan
from planners.results import Plan
from stories.corpus import Corpus
from stories.metrics.intervals import Distinct
from stories.story import Story

LENGTH = 5
WAYS = {"default": {}, "start=random": {"start": "random"}, "walk": {"walk": True}}


def is_valid(model: GraphPlan, plan: Plan) -> bool:
    event_graphs = model.event_graphs
    path = [event_graphs.lexicon.numbers[str(phrase)] for phrase in plan.phrases]
    follows = all(event_graphs.graphs[plan.topic or 0].has_edge(*pair) for pair in pairwise(path))
    return len(set(path)) == LENGTH and follows and not event_graphs.pair_scores(path)[1].any()


def diversity(chains: list[list[str]]) -> dict[str, float]:
    return {f"dist_{n}": round(Distinct(chains, n).figure().value, 2) for n in (1, 2)}


def shared(chains: list[list[str]], stories: list[Story]) -> float:
    pairs = zip(chains, stories, strict=True)
    return fmean(len(set(chain) & set(story.phrases or ())) for chain, story in pairs)


def plan_figures(model: GraphPlan, stories: list[Story], **options: object) -> dict[str, float]:
    plans = model.plan(list(map(title_of, stories)), length=LENGTH, seed=0, **options)
    chains = [plan.phrases for plan in plans]
    others = (shared(chains, stories[shift:] + stories[:shift]) for shift in range(1, 21))
    return diversity(chains) | {
        "valid": sum(is_valid(model, plan) for plan in plans),
        "shared_with_own_story": round(shared(chains, stories), 3),
        "shared_with_another": round(fmean(others), 3),
    }


def writer_figures(model: GraphPlan, stories: list[Story]) -> dict[str, float]:
    written = model.write(list(map(title_of, stories)), length=LENGTH, seed=0)

    def used(planned: list[Story]) -> float:
        pairs, lexicon = zip(planned, written, strict=True), model.event_graphs.lexicon
        return fmean(u for p, w in pairs for u in lexicon.verbs_used(p.phrases or (), w.sentences))

    return {"faithfulness": used(written), "shuffled": used(written[1:] + written[:1])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--limit", type=int, default=1000, help="titles to plan")
    parser.add_argument("--stories", type=int, default=200, help="stories to write; 0 for none")
    arguments = parser.parse_args()

    model, test = GraphPlan.open(arguments.model), Corpus(arguments.data).test
    event_graphs, stories = model.event_graphs, test[: arguments.limit]
    torch.manual_seed(0)
    tau = event_graphs.measures["tau"]
    figures = {
        "coherence": training.measure(event_graphs.coherence, test, event_graphs.lexicon, tau),
        "gold": diversity([(story.phrases or [])[:LENGTH] for story in stories]),
    } | {name: plan_figures(model, stories, **options) for name, options in WAYS.items()}
    if arguments.stories:
        figures["writer"] = writer_figures(model, stories[: arguments.stories])
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
