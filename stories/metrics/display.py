"""Show metrics as a table for people, or as JSON for programs."""

import json
from collections.abc import Mapping

from basics.terminal import format_table
from stories.metrics.intervals import Figure, defined

_NAMES = {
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
    "labeller_order_diversity": "Order diversity (bits)",
}
_LABELLER_NOTE = "The order and flashback figures are judged by our labeller, not by people."


def report(figures: Mapping[str, Figure], stories: int, as_json: bool) -> str:
    """The figures in the order given, without any that had nothing to measure."""
    return (_json if as_json else _table)(defined(figures), stories)


def _json(figures: Mapping[str, Figure], stories: int) -> str:
    values = {key: round(figure.value, 2) for key, figure in figures.items()}
    intervals = {key: [round(f.low, 2), round(f.high, 2)] for key, f in figures.items()}
    return json.dumps({"stories": stories, **values, "intervals": intervals})


def _table(figures: Mapping[str, Figure], stories: int) -> str:
    header = [f"{stories:,} {'story' if stories == 1 else 'stories'}", "Value", "95% interval"]
    digits = max((len(f"{figure.high:.2f}") for figure in figures.values()), default=0)
    rows = []
    for key, figure in figures.items():
        # One story says nothing about how stories vary.
        interval = f"{figure.low:.2f} to {figure.high:{digits}.2f}" if stories > 1 else "-"
        rows.append([_NAMES.get(key, key), f"{figure.value:.2f}", interval])
    uses_labeller = any(key.startswith("labeller_") for key in figures)
    return format_table(header, rows) + (f"\n\n{_LABELLER_NOTE}" if uses_labeller else "")
