"""Write the tables of experiments/README.md from the JSON in experiments/results.

python -m experiments.tables
"""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean, median, stdev
from typing import Any

from scipy.stats import t as student

from basics.files import write_text
from experiments import papers
from experiments.objectives import ROWS, START
from experiments.options import RESULTS
from experiments.work import read_json

PAGE = Path(__file__).parent / "README.md"
BLOCK = re.compile(r"(<!-- (\w+) (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
BEYOND_NOISE = "†"
HEADINGS = {
    "critic": "Critic",
    "second_critic": "GPT-2 critic",
    "length": "Words",
    "distinct_3": "Distinct-3",
    "bleu_3": "BLEU-3",
    "rouge_l": "ROUGE-L",
    "repeat_4": "Repeat-4",
    "distinct_4": "Distinct-4",
    "faithfulness": "Faithfulness",
    "labeller_after_accuracy": "Flashbacks",
    "dist_1": "Dist-1",
    "dist_2": "Dist-2",
    "repeats": "Repeats",
    "shared_own": "Overlap",
    "shared_gain": "Beyond chance",
    "title_word": "Title word",
    "accuracy": "Accuracy",
    "events_alone": "Events alone",
    "loss": "Loss",
    "repeated_verb": "Repeated verb",
    "exclusive_pair": "Exclusive pair",
    "plan_score": "Eq. 3",
}
OBJECTIVE_METRICS = (
    *("critic", "second_critic", "length", "repeat_4", "distinct_3"),
    *("faithfulness", "labeller_after_accuracy"),
)

Result = Mapping[str, Any]
Rows = Iterator[Sequence[str]]


def plans(result: Result) -> Rows:
    metrics = ("dist_1", "dist_2", "repeats", "shared_own", "shared_gain")
    return _with_intervals(result, metrics, "GraphPlan", papers.PLANS, "Paper: Dist-1, Dist-2")


def stories(result: Result) -> Rows:
    metrics = ("bleu_3", "rouge_l", "repeat_4", "distinct_4", "title_word", "faithfulness")
    return _with_intervals(
        result, metrics, "GraphPlan + GPT-2", papers.STORIES, "Paper: wins, losses"
    )


def guidance(result: Result) -> Rows:
    metrics = (
        "loss",
        "rouge_l",
        "distinct_4",
        "faithfulness",
        "repeated_verb",
        "exclusive_pair",
        "plan_score",
    )
    return _with_intervals(result, metrics, "guided")


def cloze(result: Result) -> Rows:
    yield "", "Accuracy", "Lead over DiffNet", "Events alone", "Paper"
    for name, row in result["rows"].items():
        lead = result["notes"]["paired"].get(f"{name} minus DiffNet", {}).get("accuracy")
        alone = _spread(row["events_alone"]["seeds"]) if "events_alone" in row else ""
        shown = _interval(lead) + BEYOND_NOISE * _excludes_zero(lead) if lead else ""
        yield name, _spread(row["accuracy"]["seeds"]), shown, alone, _listed(papers.CLOZE[name])


def objectives(result: Result) -> Rows:
    """Each row against its baseline, by a t-test on the spread that the repeated rows show."""
    rows = {
        name: [*result["rows"][name].values()] for name in (START, *ROWS) if name in result["rows"]
    }
    yield "", *map(HEADINGS.__getitem__, OBJECTIVE_METRICS), "Steps", "Minutes"
    for name, runs in rows.items():
        cells, base = [], "grpo" if "=" in name else "supervised"
        for metric in OBJECTIVE_METRICS:
            values = {key: [run[metric] for run in own] for key, own in rows.items()}
            is_marked = exceeds_noise(values[name], values[base], values.values())
            cells.append(_spread(values[name]) + BEYOND_NOISE * is_marked)
        cost = (f"{median(run.get(key, 0) for run in runs):.0f}" for key in ("steps", "minutes"))
        yield f"`{name}`", *cells, *cost


def source(result: Result) -> str:
    minutes = result["cpu_seconds"] / 60
    return f"```sh\n{result['command']}\n```\n\n{result['hardware']}; {minutes:.0f} CPU minutes.\n"


def _with_intervals(
    result: Result,
    metrics: Sequence[str],
    ours: str,
    paper: Mapping[str, Sequence[float]] | None = None,
    heading: str = "",
) -> Rows:
    """A row is marked by its paired difference from `ours`, or else by disjoint intervals."""
    yield "", *map(HEADINGS.__getitem__, metrics), *[heading] * bool(paper)
    for name, row in result["rows"].items():
        leads, cells = result["notes"]["paired"].get(f"{ours} minus {name}", {}), []
        for metric in metrics:
            own, other = row.get(metric), result["rows"][ours].get(metric)
            is_apart = own and other and (own["high"] < other["low"] or other["high"] < own["low"])
            is_marked = _excludes_zero(leads[metric]) if metric in leads else bool(is_apart)
            cells.append(_interval(own) + BEYOND_NOISE * is_marked if own else "")
        yield name, *cells, *([_listed(paper.get(name, ()))] if paper else ())


def exceeds_noise(
    own: Sequence[float], other: Sequence[float], groups: Iterable[Sequence[float]]
) -> bool:
    repeated = [group for group in groups if len(group) > 1]
    freedom = sum(len(group) - 1 for group in repeated)
    variance = sum((len(group) - 1) * stdev(group) ** 2 for group in repeated) / freedom
    error = math.sqrt(variance * (1 / len(own) + 1 / len(other)))
    return bool(abs(fmean(own) - fmean(other)) > student.ppf(0.975, freedom) * error)


def _excludes_zero(figure: Mapping[str, float]) -> bool:
    return figure["low"] > 0 or figure["high"] < 0


def _interval(figure: Mapping[str, float]) -> str:
    places = 2 if abs(figure["value"]) < 10 else 1
    return f"{figure['value']:.{places}f} ±{(figure['high'] - figure['low']) / 2:.{places}f}"


def _spread(values: Sequence[float]) -> str:
    return f"{fmean(values):.2f}" + (f" ±{stdev(values):.2f}" if len(values) > 1 else "")


def _listed(values: Iterable[object]) -> str:
    return ", ".join(map(str, values))


TABLES: dict[str, Callable[[Result], Rows]] = {
    table.__name__: table for table in (plans, stories, cloze, objectives, guidance)
}


def filled(page: str, results: Path = RESULTS) -> str:
    """The page with each `<!-- FILE TABLE -->` block written anew."""

    def block(found: re.Match[str]) -> str:
        result = read_json(results / f"{found[2]}.json")
        if found[3] == "source":
            return found[1] + source(result) + found[4]
        head, *rows = TABLES[found[3]](result)
        lines = (f"| {' | '.join(row)} |\n" for row in (head, ["---"] * len(head), *rows))
        return found[1] + "".join(lines) + "\n" + found[4]

    return BLOCK.sub(block, page)


if __name__ == "__main__":
    write_text(PAGE, filled(PAGE.read_text("utf-8")))
