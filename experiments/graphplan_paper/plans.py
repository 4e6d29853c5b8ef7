"""Table 1: how diverse each planner's plans are, and how much they have to do with the title."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from experiments.figures import Table, mean_figure, paired
from experiments.graphplan import LENGTH, diversity, shared
from experiments.graphplan_paper.reward import Reading
from experiments.graphplan_paper.s2s import S2SPlanner
from experiments.graphplan_paper.setting import Setting
from experiments.graphplan_paper.sizes import PlansSize
from planners.graphplan.lexicon import title_of
from stories.metrics.intervals import Distinct
from stories.story import Story

Chains = list[list[str]]

BASELINES: dict[str, Reading | None] = {
    "S2S": None,
    "S2S(R)": "coherent",
    "S2S(R) as printed": "printed",
}
TEMPERATURES = [step / 20 for step in range(4, 25)]
CONTROLS = 20
"""How many other titles' stories each plan is held against."""
PLANS = "plans"
"""The stage that holds every row's plans."""

NOTES = {
    "decoding": "The paper does not say how it decodes. A plain row is greedy and may repeat. A "
    "sampled row repeats no phrase, at the temperature whose Dist-2 on validation titles is "
    "nearest to GraphPlan's, so that overlap is compared at like diversity.",
    "reward": "As printed, eq. 4 multiplies two negative logarithms and so favours the least "
    "coherent phrase. S2S(R) multiplies exp(r1) by exp(r2), which does what the text says.",
    "metrics": "Dist-n is in per cent, with the jackknife's interval. repeats is the per cent of "
    "plans that hold a phrase twice. shared_own and shared_other count a plan's phrases in its "
    "title's real story and in another's; shared_gain is their difference. Gold is the real "
    "story's first five phrases, and the baselines are trained on those, with one seed.",
}


def run(setting: Setting, size: PlansSize) -> Table:
    corpus, work = setting.corpus, setting.work
    test, valid = corpus.test[: size.titles], corpus.valid[: size.titles]
    target = work.once("graphplan-valid", lambda: diversity(_from_graphs(setting, valid)))
    baselines = {
        name: work.once(
            f"s2s-{reading or 'plain'}",
            partial(_baseline, setting, size, reading, target["dist_2"]),
        )
        for name, reading in BASELINES.items()
    }

    def gather() -> dict[str, Chains]:
        return {
            **{name: found["greedy"] for name, found in baselines.items()},
            **{f"{name}, sampled": found["sampled"] for name, found in baselines.items()},
            "GR": _from_graphs(setting, test, walk=True),
            "GraphPlan": _from_graphs(setting, test),
            "Gold": [(story.phrases or [])[:LENGTH] for story in test],
        }

    plans = work.once(PLANS, gather)
    values = {name: by_title(chains, test) for name, chains in plans.items()}
    rows = {
        name: {f"dist_{n}": Distinct(chains, n).figure() for n in (1, 2)}
        | {metric: mean_figure(own) for metric, own in values[name].items()}
        for name, chains in plans.items()
    }
    del values["Gold"]
    validation = {name: found["validation"] for name, found in baselines.items()}
    counts = {
        "train_stories": len(corpus.train),
        "valid_stories": len(corpus.valid),
        "test_titles": len(test),
        "graphplan_phrases": len(setting.model.event_graphs.lexicon.phrases),
        "s2s_phrases": baselines["S2S"]["phrases"],
    }
    measured = {"validation": validation | {"GraphPlan": target}}
    return Table(counts, rows, NOTES | measured | {"paired": paired(values, "GraphPlan")})


def by_title(chains: Chains, stories: Sequence[Story]) -> dict[str, np.ndarray]:
    shifts = range(min(CONTROLS + 1, len(stories)))
    overlap = np.array(
        [
            [shared([chain], [stories[(place + shift) % len(stories)]]) for shift in shifts]
            for place, chain in enumerate(chains)
        ]
    )
    own, other = overlap[:, 0], overlap[:, 1:].mean(1)
    repeats = np.array([100.0 * (len(set(chain)) < len(chain)) for chain in chains])
    return {
        "repeats": repeats,
        "shared_own": own,
        "shared_other": other,
        "shared_gain": own - other,
    }


def _from_graphs(setting: Setting, stories: Sequence[Story], walk: bool = False) -> Chains:
    plans = setting.model.plan(list(map(title_of, stories)), length=LENGTH, seed=0, walk=walk)
    return [plan.phrases for plan in plans]


def _baseline(
    setting: Setting, size: PlansSize, reading: Reading | None, dist_2: float
) -> dict[str, Any]:
    corpus = setting.corpus
    planner = S2SPlanner(setting.model.event_graphs, corpus.train, size, setting.device)
    checkpoint = setting.work.folder / f"s2s-{reading or 'plain'}.pt"
    curve = planner.learn(corpus.train, corpus.valid, reading, checkpoint)
    valid, test = (list(map(title_of, part[: size.titles])) for part in (corpus.valid, corpus.test))
    reached = {t: diversity(planner.plan(valid, t))["dist_2"] for t in TEMPERATURES}
    temperature = min(reached, key=lambda t: abs(reached[t] - dist_2))
    return {
        "greedy": planner.plan(test),
        "sampled": planner.plan(test, temperature),
        "phrases": len(planner.phrases),
        "validation": {
            "loss_curve": curve,
            "best_loss": min(curve),
            "temperature": temperature,
            "dist_2": reached[temperature],
        },
    }
