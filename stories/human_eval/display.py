"""Show the results of a tally as tables."""

from collections.abc import Sequence

from basics.terminal import format_table
from stories.human_eval.tally import Results

_NOTE = "p is the exact two-sided sign test over items, uncorrected for the number of comparisons."


def format_results(results: Results) -> str:
    criteria = results["criteria"]
    blocks = [
        f"Items: {results['items']:,}. Judges: {len(results['judges'])}.",
        _means(criteria),
        _contests(criteria),
        _order(results["order"]),
        _agreement(results["agreement"]),
        _NOTE,
    ]
    return "\n\n".join(filter(None, blocks))


def _means(criteria: Results) -> str:
    systems = list(next(iter(criteria.values()))["systems"])
    titles = {"rank": "rank, 1 is best", "rating": "rating, 5 is best"}
    rows = [
        [f"{name} ({titles[own['scale']]})"]
        + [_number(own["systems"][system]["mean"]) for system in systems]
        + [str(own["systems"][systems[0]]["items"])]
        for name, own in criteria.items()
    ]
    return format_table(["Mean", *systems, "Items"], rows)


def _contests(criteria: Results) -> str:
    rows = [
        [name, f"{pair['system']} vs {pair['against']}"]
        + [_number(pair[share], ".1f") for share in ("win", "tie", "loss")]
        + ["{items_won}/{items_tied}/{items_lost}".format(**pair), _number(pair["p"], ".3g")]
        for name, own in criteria.items()
        for pair in own["pairs"]
    ]
    header = ["Criterion", "Systems", "Win %", "Tie %", "Loss %", "Items won/tied/lost", "p"]
    return format_table(header, rows, labels=2)


def _order(order: Results) -> str:
    rows = [
        [system]
        + [_number(own[share], ".1f") for share in ("accuracy", "after_accuracy")]
        + [_number(own["diversity"]), str(own["labels"])]
        for system, own in order.items()
    ]
    header = ["Order", "As asked %", "Flashbacks as asked %", "Diversity (bits)", "Labels"]
    return format_table(header, rows)


def _agreement(agreement: Sequence[Results]) -> str:
    rows = [
        [each["on"], " and ".join(each["judges"]), _number(each["kappa"]), str(each["answers"])]
        for each in agreement
    ]
    return format_table(["Agreement on", "Judges", "Cohen's kappa", "Answers"], rows, labels=2)


def _number(value: float | None, form: str = ".2f") -> str:
    return "-" if value is None else format(value, form)
