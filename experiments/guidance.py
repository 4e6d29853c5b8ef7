"""Guided against unguided sketches. The guide's first try is the unguided sample."""

import argparse
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from basics.batches import batches
from basics.terminal import run_command
from experiments.figures import Table, mean_figure, paired
from experiments.options import common_options, open_corpus
from experiments.work import Work
from planners.evaluation import EvaluationOptions, Evaluator, Outcome, outcome_metrics
from planners.graphplan.lexicon import title_of
from planners.graphplan.pipeline import GraphPlan
from planners.models.manifest import Manifest, find_model
from planners.pipeline import TEMPERATURE
from stories.metrics.measures import figures_of
from stories.metrics.overlap import rouge_l
from stories.story import Story

PROGRAM = "python -m experiments.guidance"
AT_ONCE, SIZES = 25, {"cpu": 100, "full": 1000}
OUTCOMES = TypeAdapter(list[Outcome])


def run(model: Path, planner: Path, stories: list[Story], work: Work) -> Table:
    guide, rows, values = GraphPlan.open(planner), {}, {}
    for name, graph in {"guided": guide, "unguided": None}.items():
        options = EvaluationOptions(temperature=TEMPERATURE, graph=graph, decoding="paper")
        evaluator = Evaluator(model, Manifest.read(model, kind="bpot"), options)
        evaluator.pipeline.model.ready(evaluator.pipeline.device, "auto")
        outcomes = [
            outcome
            for number, batch in enumerate(batches(stories, AT_ONCE))
            for outcome in OUTCOMES.validate_python(
                work.once(f"{name}-{number * AT_ONCE}", partial(_evaluated, evaluator, batch))
            )
        ]
        each = [_by_story(outcome, guide) for outcome in outcomes]
        values[name] = {metric: np.array([own[metric] for own in each]) for metric in each[0]}
        rows[name] = {metric: mean_figure(own) for metric, own in values[name].items()}
        rows[name] |= figures_of(outcome_metrics(outcomes))
    counts = {"openings": len(outcomes), "steps": Manifest.read(model).config["steps"]}
    return Table(counts, rows, {"paired": paired(values, "guided")})


def _evaluated(evaluator: Evaluator, stories: Sequence[Story]) -> list[dict[str, Any]]:
    return OUTCOMES.dump_python(evaluator(stories), mode="json")


def _by_story(outcome: Outcome, guide: GraphPlan) -> dict[str, float]:
    story, written = outcome.written.story, outcome.written
    assert story and written and written.reference and outcome.loss
    scores, clashes = guide.event_graphs.score_sketch(title_of(story), story.sketch, guide.decay)
    verbs = [event.verb for event in story.events or ()]
    return {
        "loss": outcome.loss[0] / outcome.loss[1],
        "rouge_l": rouge_l([(written.text.lower(), written.reference.lower())]).figure().value,
        "repeated_verb": 100.0 * (len(set(verbs)) < len(verbs)),
        "exclusive_pair": 100.0 * clashes,
        "plan_score": sum(scores),
    }


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(PROGRAM, description=__doc__)
    parser.add_argument("--model", type=Path, metavar="BPOT", required=True)
    given = common_options(parser, SIZES).parse_args(argv)
    model, planner = find_model(given.model), find_model(given.planner)
    stories, work = open_corpus(given.data).test[: SIZES[given.size]], Work(given.work / "guidance")
    work.claim({"size": given.size, "inputs": [str(path) for path in (model, planner, given.data)]})
    command = f"{PROGRAM} --data DATA --planner MODEL --work DIR --model BPOT"
    experiment = partial(run, model, planner, stories, work)
    work.report(experiment, command, {"name": given.size}, given.results / "guidance.json")


if __name__ == "__main__":
    run_command(main)
