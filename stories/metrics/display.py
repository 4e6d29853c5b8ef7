"""Show metrics and comparisons as tables for people, or as JSON for programs."""

import json
from collections.abc import Iterable, Mapping

from basics.terminal import format_table
from stories.metrics.comparison import Comparison
from stories.metrics.intervals import Figure, defined

_NAMES = {
    "events_told": "Events told (%)",
    "delivery": "Delivery (%)",
    "events_in_order": "Events in order (%)",
    "flashbacks_past": "Flashbacks told as the past (%)",
    "length_error": "Length error (%)",
    "copied_4": "4-grams copied from the outline (%)",
    "repeated_4": "4-grams repeated (%)",
    "judge": "Judge's votes (%)",
    "judge_score": "Judge's score (1 to 10)",
    "critic": "Critic",
    "critic_real": "Critic, real stories",
    "ppl": "Perplexity",
    "ppl_by_batch": "Perplexity, mean over batches",
    "bleu_3": "BLEU-3 (%)",
    "rouge_l": "ROUGE-L (%)",
    **{f"repeat_{n}": f"Repeat-{n} (%)" for n in (2, 3, 4)},
    **{f"distinct_{n}": f"Distinct-{n} (%)" for n in (1, 2, 3, 4)},
    "length": "Length (words)",
    "faithfulness": "Planned verbs used (%)",
    "faithfulness_shuffled": "Another plan's verbs used (%)",
    **{f"plan_dist_{n}": f"Distinct-{n} of plans (%)" for n in (1, 2)},
    "labeller_order_accuracy": "Order as asked (%)",
    "labeller_after_accuracy": "Flashbacks as asked (%)",
    "labeller_unasked_after": "Flashbacks unasked (%)",
    "labeller_order_diversity": "Order diversity (bits)",
}
_LABELLER_NOTE = "The order and flashback figures are judged by our labeller, not by people."
COMPARISON_HEADER = ["A", "B", "B minus A", "95% interval", "Inputs", "A wins", "B wins", "Verdict"]


def report(figures: Mapping[str, Figure], stories: int, as_json: bool, **facts: object) -> str:
    """The figures in the order given, without any that had nothing to measure."""
    if not as_json:
        return _table(defined(figures), stories)
    figures = defined(figures)
    values = {key: round(figure.value, 2) for key, figure in figures.items()}
    intervals = {key: [round(f.low, 2), round(f.high, 2)] for key, f in figures.items()}
    counts = {key: figure.count for key, figure in figures.items()}
    return json.dumps(
        {"stories": stories, **values, "intervals": intervals, "counts": counts, **facts}
    )


def _table(figures: Mapping[str, Figure], stories: int) -> str:
    title = f"{stories:,} {'story' if stories == 1 else 'stories'}"
    digits = max((len(f"{figure.high:.2f}") for figure in figures.values()), default=0)
    rows = []
    for key, figure in figures.items():
        # Stories that all agree, as one or two easily do, say nothing about how stories vary.
        varies = figure.low < figure.high
        interval = f"{figure.low:.2f} to {figure.high:{digits}.2f}" if varies else "-"
        rows.append([_NAMES.get(key, key), f"{figure.value:.2f}", interval, f"{figure.count:,}"])
    return format_table([title, "Value", "95% interval", "Stories"], rows) + _notes(figures)


def comparison_rows(comparison: Comparison) -> list[list[str]]:
    return [
        [
            _NAMES.get(key, key),
            f"{each.a:.2f}",
            f"{each.b:.2f}",
            f"{each.difference:+.2f}",
            "-" if each.low is None else f"{each.low:+.2f} to {each.high:+.2f}",
            f"{each.count:,}",
            *("-" if wins is None else f"{wins:.0%}" for wins in (each.a_wins, each.b_wins)),
            comparison.verdict(key),
        ]
        for key, each in comparison.metrics.items()
    ]


def comparison_summary(comparison: Comparison) -> str:
    clear, total = sum(m.is_clear for m in comparison.metrics.values()), len(comparison.metrics)
    found = f"{clear} of {total} metrics differ beyond the noise. By chance alone, 1 in 20 does."
    if not clear:
        found = f"There is no difference to see on these {comparison.count:,} inputs."
    if comparison.real_critic is None:
        return found
    return f"{found} The critic gives real stories {comparison.real_critic:.2f}."


def show_comparison(comparison: Comparison, as_json: bool) -> str:
    if as_json:
        return comparison.model_dump_json(exclude={"format", "pairs"})
    table = format_table(["", *COMPARISON_HEADER], comparison_rows(comparison))
    parts = f"A: {comparison.a}\nB: {comparison.b}", table, comparison_summary(comparison)
    return "\n\n".join(parts) + _notes(comparison.metrics)


def _notes(keys: Iterable[str]) -> str:
    return f"\n\n{_LABELLER_NOTE}" if any(key.startswith("labeller_") for key in keys) else ""
