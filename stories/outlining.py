"""Giving a corpus' stories an outline, and each sentence its place in it."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import TypeVar

from stories.outline import FLASHBACK, MAX_EVENT_CHARACTERS, usual_events
from stories.prompt import Row
from stories.story import Story

FEWEST_SENTENCES, FEWEST_WORDS = 6, 60
"""A shorter story is little more than an outline, so it gets one only on request."""

R = TypeVar("R", bound=Row)
Summariser = Callable[[Sequence[Story]], list[str]]
"""Says in one sentence what happens in each of these passages."""


def with_outlines(
    stories: Sequence[Story], summarise: Summariser | None, however_short: bool = False
) -> list[Story]:
    """A given outline is aligned with its story. Without `summarise`, no other is made."""
    done = list(stories)
    if given := [at for at, story in enumerate(done) if story.outline and not story.tells]:
        from stories.alignment import load_aligner

        for at, plan in zip(given, load_aligner().plans([done[at] for at in given]), strict=True):
            done[at] = done[at].model_copy(update={"tells": (plan.argmax(0) + 1).tolist()})
    divided = {at: _passages(s) for at, s in enumerate(done) if _lacks_outline(s, however_short)}
    if not (summarise and divided):
        return done
    events = iter(summarise([done[at].part(*own) for at, all in divided.items() for own in all]))
    for at, passages in divided.items():
        story = done[at]
        outline = [
            FLASHBACK * _goes_back(story, *own) + next(events)[:MAX_EVENT_CHARACTERS]
            for own in passages
        ]
        tells = [n for n, own in enumerate(passages, start=1) for _ in range(*own)]
        made = {"outline": outline, "tells": tells, "is_outline_made": True}
        done[at] = story.model_copy(update=made)
    return done


def without_made_outline(row: R) -> R:
    """For a model that is asked for a story by its prompt, as its data says."""
    if not (isinstance(row, Story) and row.is_outline_made):
        return row
    return row.model_copy(update=dict.fromkeys(("outline", "tells", "is_outline_made")))


def main_events(passages: Sequence[Story]) -> list[str]:
    """Of each passage's own events, the one that has most of what the passage is about."""
    from stories.words import content_roots, main_verb

    def main_event(passage: Story) -> str:
        counts = Counter(root for each in passage.sentences for root in content_roots(each))
        ranked = []
        for sentence, event in zip(passage.sentences, passage.events or (), strict=True):
            said = " ".join(f"{event.arg0} {event.verb} {event.arg1}".split()[:20])
            is_whole = bool(event.arg0 and main_verb(event.verb)), '"' not in sentence
            weight = sorted((counts[root] for root in content_roots(said)), reverse=True)
            ranked.append((is_whole, sum(weight[:5]), said or sentence))
        best = max(ranked)[-1]
        return best[0].upper() + best[1:].rstrip(".,") + "."

    return list(map(main_event, passages))


def _lacks_outline(story: Story, however_short: bool) -> bool:
    """A chat is left as it is, since it already says how its story is asked for."""
    is_prose = len(story.sentences) >= FEWEST_SENTENCES and len(story.text.split()) >= FEWEST_WORDS
    return (is_prose or however_short) and not (story.outline or story.messages)


def _passages(story: Story) -> list[tuple[int, int]]:
    """Parts of about equal length, which start at a paragraph where one is near."""
    before = list(accumulate(len(sentence.split()) for sentence in story.sentences))
    count = min(usual_events(before[-1]), len(before) // 2) or 1
    size, is_break = before[-1] / count, story.paragraph_starts
    cuts = {
        1 + min(range(len(is_break)), key=lambda j: abs(before[j] / size - n) - 0.4 * is_break[j])
        for n in range(1, count)
    }
    return list(pairwise([0, *sorted(cuts), len(before)]))


def _goes_back(story: Story, start: int, end: int) -> bool:
    """One `had` is only an aside, so half of the passage must be told that way."""
    earlier = sum(event.verb.split()[:1] == ["had"] for event in (story.events or [])[start:end])
    return (
        "after" in (story.order or [])[max(0, start - 1) : start + 1] and 2 * earlier >= end - start
    )
