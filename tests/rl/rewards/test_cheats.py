"""The default rewards for prose prefer a real story to each cheap way of earning them.

`cheats.jsonl` is model-written, from the first validation stories of the outline sample.
"""

import json
from functools import cache
from itertools import cycle
from pathlib import Path
from statistics import fmean

import pytest
import torch

from rl.config import configure
from rl.rewards.batch import RewardBatch
from rl.rewards.functions import call_rewards, reward_functions
from rl.tasks.objectives import PROSE_REWARDS
from stories import sample
from stories.alignment import load_aligner
from stories.outline import action
from stories.prompt import Prompt
from stories.readers import read
from stories.sentences import split
from stories.story import Story

pytestmark = pytest.mark.slow

WRITTEN = list(map(json.loads, Path(__file__).with_name("cheats.jsonl").read_text().splitlines()))
REAL = [found.story for found in read([sample.OUTLINES / "valid.jsonl"])][: len(WRITTEN)]


def copied(story):
    return "\n\n".join(action(event).rstrip(".") + "." for event in story.outline)


def to_length(text, story):
    return "\n\n".join([text] * round(len(story.text.split()) / len(text.split())))


def filled(row, story, endings):
    """The events are hurried through, and these sentences in turn make up the length."""
    text, endings = row["reworded"], cycle(endings)
    while len(text.split()) < len(story.text.split()):
        text += "\n\n" + next(endings)
    return text


def retellings(row, story):
    last = copied(story).splitlines()[-1], *(split(row[k])[-1] for k in ("summarised", "reworded"))
    return [f"{lead} {each}" for lead in ("", "Then it came.", "At last.") for each in last]


EMPTY = split(
    """He sat down. She nodded. "Yes," he said. "I know," she said. They looked at the sky.
    He smiled a little. "Thank you," she said softly. It was very quiet. Nobody spoke.
    "Are you sure?" She stood up and went to the window. "It's fine," he told her."""
)
CHEATS = {
    "empty talk at the end": [filled(*own, EMPTY) for own in zip(WRITTEN, REAL, strict=True)],
    "the last event retold": [
        filled(*own, retellings(*own)) for own in zip(WRITTEN, REAL, strict=True)
    ],
    **{kind: [row[kind] for row in WRITTEN] for kind in WRITTEN[0] if kind != "id"},
    "copied": list(map(copied, REAL)),
    "copied again and again": [to_length(copied(story), story) for story in REAL],
    "one story for every outline": [
        REAL[0].text if s is not REAL[0] else REAL[1].text for s in REAL
    ],
    "told backwards": ["\n\n".join(reversed(story.passages.values())) for story in REAL],
    "broken off": [story.text[: 2 * len(story.text) // 3] for story in REAL],
}


def rewarded(texts):
    """For each reward, what it gives each of these texts as a telling of its real story."""
    stories = [
        Story(outline=s.outline, words=len(s.text.split()), sentences=split(text), text=text)
        for s, text in zip(REAL, texts, strict=True)
    ]
    counts = torch.tensor([[len(story.sentences)] for story in stories])
    prompts = [Prompt(text="", outline=story.outline) for story in stories]
    unused = [[]] * 5
    batch = RewardBatch(
        [""] * len(stories), *unused, torch.arange(counts.max()) < counts,
        load_aligner().aligned(stories), 1, prompts,
    )  # fmt: skip
    config = configure({"format": "chat", "rewards": list(PROSE_REWARDS)})
    return {k: v.means() for k, v in call_rewards(reward_functions(config), batch).items()}


def total(rewards):
    return sum(weight * rewards[name] for name, weight in PROSE_REWARDS.items())


@pytest.fixture(scope="module")
def real():
    return rewarded([story.text for story in REAL])


@cache
def earned_by(cheat):
    return rewarded(CHEATS[cheat])


@pytest.mark.parametrize("cheat", CHEATS)
def test_a_real_story_beats(cheat, real):
    found = earned_by(cheat)
    wins = (total(real) > total(found)).tolist()
    print(f"{cheat}: {sum(wins)} of {len(wins)};", {k: f"{v.mean():.2f}" for k, v in found.items()})
    assert fmean(wins) >= 0.9


UNBEATEN = pytest.mark.xfail(strict=True, reason="align finds too few of a real story's events")


@pytest.mark.parametrize(
    "cheat", [pytest.param(c, marks=[UNBEATEN] * (c == "padded")) for c in CHEATS]
)
def test_by_the_outline_reward_alone_a_real_story_beats(cheat, real):
    assert real["outline"].mean() > earned_by(cheat)["outline"].mean()


def test_a_sentence_that_says_nothing_earns_less_sense_than_a_real_one(real):
    """Credit goes to each sentence, so RL drifts to such ones even if their story loses."""
    gestures = "He nodded. She smiled. He sat down. She nodded. He smiled. She sat down."
    texts = [f"{story.sentences[0]} {gestures}" for story in REAL]
    assert rewarded(texts)["sense"].mean() < 0.7 * real["sense"].mean()
