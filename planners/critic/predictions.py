"""Adding the critic's scores to the stories that `score`, `evaluate` and `compare` measure."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from basics.errors import UserError
from basics.terminal import warn
from planners.critic.weights import CriticWeights
from stories.metrics.intervals import Figure
from stories.metrics.measures import Prediction

WORDS = 10_000
"""Unless told otherwise, `score` and `evaluate` rate as many stories as hold this many words."""


def with_critic(
    predictions: Sequence[Prediction], name: str | None, limit: int | None, real: bool = True
) -> list[Prediction]:
    """Rate at most `limit` of the stories, evenly spread, and with `real` their references too."""
    rated, places = list(predictions), [n for n, each in enumerate(predictions) if each.story]
    if limit is None:
        words = fmean([len(predictions[n].text.split()) for n in places] or [0])
        limit = max(1, round(WORDS / max(words, 1)))
    count = min(limit, len(places))
    if not (places := [places[n * len(places) // count] for n in range(count)]):
        return rated
    CriticWeights.read(name)  # A wrong name is an error, unlike a reader that cannot be fetched.
    from planners.critic.model import load_critic

    try:
        critic = load_critic(name)
    except UserError as error:  # The other metrics need no download.
        warn(f"The critic is left out. {error}")
        return rated
    wanted = [(n, "critic", predictions[n].story) for n in places]
    wanted += [(n, "real_critic", predictions[n].real) for n in places if real and rated[n].real]
    ratings = critic.rate_with_progress([story for _, _, story in wanted if story])
    for (place, field, _), rating in zip(wanted, ratings, strict=True):
        rated[place] = replace(rated[place], **{field: rating.critic})  # type: ignore[arg-type]
    return rated


def with_scale(figures: Mapping[str, Figure], name: str | None) -> dict[str, Figure]:
    """Without references, the real stories that the critic was fitted with give the scale."""
    if "critic" not in figures:
        return dict(figures)
    return {"critic": figures["critic"], "critic_real": CriticWeights.read(name).real, **figures}
