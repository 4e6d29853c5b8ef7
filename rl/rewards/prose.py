"""The bundled rewards for prose that follows an outline."""

import re
from collections.abc import Callable, Iterator
from itertools import chain
from operator import mul
from statistics import fmean

from torch import Tensor

from planners.critic.sense import load_sense
from planners.prose.tidying import story_text
from rl.config import Config
from rl.rewards.batch import RewardBatch
from stories.metrics.delivery import earnings
from stories.metrics.intervals import ngrams
from stories.outline import usual_events
from stories.story import Story, letters
from stories.words import content_roots, words

NEW_WORDS = 3
"""A sentence earns all its sense if it brings this many content words that its story lacked."""
_MARKUP = re.compile(r"^[-*+•#] |\*\*")


def outline(batch: RewardBatch) -> list[list[float]]:
    """For each event. A model that plans too few, and so has less to tell, earns less for each."""
    rewards = []
    for prompt, story in zip(batch.prompts, batch.stories, strict=True):
        wanted = len(prompt.outline or ()) or usual_events(story.words or 1)
        share = min(1, len(story.outline or ()) / wanted)
        rewards.append([share * earned for earned in earnings(story)])
    return rewards


def transport(batch: RewardBatch) -> Tensor:
    """Minus each sentence's part of the plan's total cost, which is BPOT's eq. 9."""
    return -(batch.plans * batch.costs).sum(1)


def sense(config: Config) -> Callable[[RewardBatch], list[list[float]]]:
    model = load_sense(config.device)
    return lambda batch: [
        list(map(mul, sound, substance(story)))
        for story, sound in zip(batch.stories, model.scores(batch.stories), strict=True)
    ]


def substance(story: Story) -> Iterator[float]:
    """Whether each sentence says something new. The safest way to make sense is "She nodded"."""
    said: set[str] = set()
    for own in map(content_roots, story.sentences):
        yield min(1, (1 + len(own - said)) / (1 + NEW_WORDS))
        said |= own


def clean(batch: RewardBatch) -> list[list[float]]:
    return list(map(_blemishes, batch.stories))


def _blemishes(story: Story) -> list[float]:
    """-1 for a remark, a heading, a list's item or a loose end, and else minus what it repeats."""
    said: set[tuple[str, ...]] = set()
    values = []
    for sentence in story.sentences:
        runs = ngrams(own := words(sentence), 4) or [tuple(own)]
        repeated = fmean(run in said or run in runs[:at] for at, run in enumerate(runs))
        kept = " ".join(chain(*story_text(sentence)))
        is_prose = kept and letters(kept) == letters(sentence) and not _MARKUP.search(sentence)
        values.append(-repeated if is_prose else -1.0)
        said.update(runs)
    return values
