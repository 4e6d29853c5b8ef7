"""Compute the metrics of a set of stories. Text is lower-cased and split on white space."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from scipy.stats import entropy

from stories.metrics.intervals import Distinct, Figure, Metric, Summed, defined, mean, ngrams, share
from stories.metrics.prose import prose_metrics
from stories.story import ORDERS, Order, Story, obeys, squeeze


@dataclass(frozen=True)
class Prediction:
    """A generated story to measure. The caller has already dropped any opening from its `text`."""

    text: str
    reference: str | None = None
    verbs_used: Sequence[bool] | None = None
    asked: Sequence[Order] | None = None
    """The order that was asked for."""
    judged: Sequence[Order] | None = None
    """The order that our labeller found."""
    story: Story | None = None
    real: Story | None = None
    """The whole story and its whole reference, as the critic reads them."""
    critic: float | None = None
    real_critic: float | None = None


def measure(predictions: Sequence[Prediction]) -> dict[str, Figure]:
    return figures_of(metrics_of(predictions))


def figures_of(metrics: Mapping[str, Metric]) -> dict[str, Figure]:
    return defined({key: metric.figure() for key, metric in metrics.items()})


def metrics_of(predictions: Sequence[Prediction]) -> dict[str, Metric]:
    """All are in per cent, except the critic, length and order diversity."""
    texts = [story.text.lower().split() for story in predictions]
    longest = max(map(len, texts), default=0)
    return {
        **prose_metrics([story.story for story in predictions]),
        "critic": mean(story.critic for story in predictions),
        "critic_real": mean(story.real_critic for story in predictions),
        **_overlap(predictions),
        **{f"repeat_{n}": _repeat(texts, n) for n in (2, 3, 4) if n <= longest},
        **{f"distinct_{n}": Distinct(texts, n) for n in (1, 2, 3, 4)},
        "length": mean(map(len, texts)),
        "faithfulness": share(story.verbs_used or () for story in predictions),
        **_order(predictions),
    }


def _overlap(predictions: Sequence[Prediction]) -> dict[str, Metric]:
    pairs = [
        (squeeze(story.text.lower()), squeeze(story.reference.lower()))
        for story in predictions
        if story.reference is not None
    ]
    if not any(reference for _, reference in pairs):
        return {}
    from stories.metrics.overlap import bleu_3, rouge_l  # Its libraries take a second to import.

    return {"bleu_3": bleu_3(pairs), "rouge_l": rouge_l(pairs)}


def _repeat(texts: Sequence[Sequence[str]], n: int) -> Metric:
    """The share of stories that hold some n-gram twice."""
    return share([len(set(grams)) < len(grams)] for grams in (ngrams(text, n) for text in texts))


def _order(predictions: Sequence[Prediction]) -> dict[str, Metric]:
    pairs = [
        list(zip(story.asked or (), story.judged or (), strict=False)) for story in predictions
    ]
    labels = [[(story.judged or ()).count(label) for label in ORDERS] for story in predictions]
    return {
        "labeller_order_accuracy": share([obeys(*pair) for pair in story] for story in pairs),
        "labeller_after_accuracy": share(
            [found == "after" for asked, found in story if asked == "after"] for story in pairs
        ),
        "labeller_unasked_after": share(
            [found == "after" for asked, found in story if asked != "after"] for story in pairs
        ),
        "labeller_order_diversity": Summed(labels, lambda counts: entropy(counts, base=2)),
    }
