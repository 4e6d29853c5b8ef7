"""Compute the metrics of a set of stories. Text is lower-cased and split on white space."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from scipy.stats import entropy

from stories.metrics.intervals import Figure, bootstrap, defined, distinct_figure, ngrams
from stories.story import ORDERS, Order, obeys, squeeze


@dataclass(frozen=True)
class Prediction:
    """A generated story to measure. The caller has already dropped any opening to leave out."""

    text: str
    reference: str | None = None
    verbs_used: Sequence[bool] | None = None
    asked: Sequence[Order] | None = None
    """The order that was asked for."""
    judged: Sequence[Order] | None = None
    """The order that our labeller found."""


def measure(predictions: Sequence[Prediction]) -> dict[str, Figure]:
    """Every metric that applies. All are in per cent, except length and order diversity."""
    texts = [story.text.lower().split() for story in predictions]
    longest = max(map(len, texts), default=0)
    figures = _overlap(predictions)
    figures |= {f"repeat_{n}": _repeat(texts, n) for n in (2, 3, 4) if n <= longest}
    figures |= {f"distinct_{n}": distinct_figure(texts, n) for n in (1, 2, 3, 4)}
    figures["length"] = bootstrap([(len(text), 1) for text in texts], lambda s: s[0] / s[1])
    figures["faithfulness"] = _share(story.verbs_used or () for story in predictions)
    return defined(figures | _order(predictions))


def _overlap(predictions: Sequence[Prediction]) -> dict[str, Figure]:
    pairs = [
        (squeeze(story.text.lower()), squeeze(story.reference.lower()))
        for story in predictions
        if story.reference is not None
    ]
    if not any(reference for _, reference in pairs):
        return {}
    from stories.metrics.overlap import bleu_3, rouge_l  # Its libraries take a second to import.

    return {"bleu_3": bleu_3(pairs), "rouge_l": rouge_l(pairs)}


def _repeat(texts: Sequence[Sequence[str]], n: int) -> Figure:
    """The share of stories that hold some n-gram twice."""
    return _share([len(set(grams)) < len(grams)] for grams in (ngrams(text, n) for text in texts))


def _order(predictions: Sequence[Prediction]) -> dict[str, Figure]:
    pairs = [
        list(zip(story.asked or (), story.judged or (), strict=False)) for story in predictions
    ]
    labels = [[(story.judged or ()).count(label) for label in ORDERS] for story in predictions]
    return {
        "labeller_order_accuracy": _share([obeys(*pair) for pair in story] for story in pairs),
        "labeller_after_accuracy": _share(
            [obeys(asked, found) for asked, found in story if asked == "after"] for story in pairs
        ),
        "labeller_order_diversity": bootstrap(labels, lambda counts: entropy(counts, base=2)),
    }


def _share(outcomes: Iterable[Sequence[bool]]) -> Figure:
    """The share of all outcomes that are true. Those of one story are resampled together."""
    rows = [(sum(story), len(story)) for story in outcomes]
    return bootstrap(rows, lambda sums: 100 * sums[0] / sums[1])
