"""What the critic knows about each sentence. Every feature is bounded, so none can be run up."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from planners.critic.reader import Reading
from stories.metrics.intervals import ngrams
from stories.words import stem, words

RECENT, REMEMBERED = 4, 20
"""How many sentences back a repeated word counts, and how many a repeated phrase or sentence."""
SHORT, LONG = 7, 15
"""The range of words a sentence in which length costs nothing."""
_FUNCTION_WORDS = frozenset(
    """
    's a about all an and are as at be been but by could did do for from had has have he her him his
    i in into is it its me my n't not of on one our out she so that the their them then there they
    this to up very was we were when with would you
    """.split()  # noqa: SIM905
)


def features(sentences: Sequence[str], readings: Sequence[Reading]) -> tuple[list[str], Tensor]:
    """The features' names, and their values [sentence, feature]. The reader's state comes last."""
    said = list(map(words, sentences))
    rows = []
    for at, reading in enumerate(readings):
        before = slice(max(0, at - REMEMBERED), at)
        row = _likelihood(reading, readings[before]) | repeats(said[at], said[before])
        is_last = at == len(readings) - 1
        row["ending"] = max(float(reading.in_story.ending), -8) + 3 if is_last else 0.0
        row["shortness"] = max(0, SHORT - len(said[at]))
        row["longness"] = min(math.log(max(len(said[at]) / LONG, 1)), 1.5)
        rows.append(row)
    values = torch.tensor([list(row.values()) for row in rows])
    return list(rows[0]), torch.cat([values, torch.stack([r.in_story.state for r in readings])], 1)


def _likelihood(reading: Reading, earlier: Sequence[Reading]) -> dict[str, float]:
    """Coherence is how much likelier the story makes a token than its sentence alone does.

    Bland filler is likely anywhere, and gains nothing. A repeated token gains the most, so it
    counts apart.
    """
    own, alone = reading
    gain = (own.log_probs - alone.log_probs).clamp(-5, 5)
    is_old = torch.isin(own.tokens, torch.cat([own.tokens[:0], *(r.alone.tokens for r in earlier)]))
    values = {
        "likelihood": own.log_probs.clamp(min=-14),
        "entropy": own.entropy,
        "coherence_of_new_tokens": gain * ~is_old,
        "coherence_of_old_tokens": gain * is_old,
    }
    return {name: float(value.mean()) for name, value in values.items()}


def repeats(said: list[str], earlier: list[list[str]]) -> dict[str, float]:
    def repeated(n: int, own: Sequence[str], before: Sequence[Sequence[str]]) -> float:
        """The share of the n-grams that came before, in this sentence or in another."""
        seen, grams = {gram for each in before for gram in ngrams(each, n)}, ngrams(own, n)
        return 1 - len(set(grams) - seen) / len(grams) if grams else 0.0

    content, contents = _content(said), list(map(_content, earlier))
    overlaps = (len({*content} & {*each}) / max(len({*content, *each}), 1) for each in contents)
    recent = contents[-RECENT:]
    return {
        "repeated_words": repeated(1, said, earlier[-RECENT:]),
        "repeated_within": repeated(1, content, ()),
        "repeated_2grams": repeated(2, said, earlier[-RECENT:]),
        "repeated_3grams": repeated(3, said, earlier),
        "restated": max(overlaps, default=0.0) ** 2,
        "echoes": min(sum(sum(word in each for each in recent) > 1 for word in {*content}), 3),
    }


def _content(said: Sequence[str]) -> list[str]:
    return [stem(word) for word in said if word not in _FUNCTION_WORDS]
