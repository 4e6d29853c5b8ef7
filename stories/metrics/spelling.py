"""Notice two files that spell the same words differently, which overlap would count as errors."""

from collections import Counter
from collections.abc import Iterator, Sequence

from basics.terminal import warn
from stories.readers import StoryText
from stories.readers.normalisation import is_tokenised

_MARKS = {"quotes": ('"', "“", "``", "«"), "apostrophes": ("'", "’")}


def warn_of_other_spelling(stories: Sequence[StoryText], others: Sequence[StoryText]) -> None:
    """Text is scored as it stands, so that the figures can be compared with published ones."""
    if stories and others and (found := list(_differences(stories, others))):
        warn(
            f"{stories[0].file} and {others[0].file} are written differently: {'; '.join(found)}. "
            "The same words then count as different ones, so write both files the same way."
        )


def _differences(*files: Sequence[StoryText]) -> Iterator[str]:
    first, second = (sum(is_tokenised(story.text) for story in f) / len(f) for f in files)
    if abs(first - second) > 0.5:
        yield f"only the {'first' if first > second else 'second'} is tokenised, as in `did n't .`"
    for name, marks in _MARKS.items():
        a, b = (_commonest(marks, file) for file in files)
        if a and b and a != b:
            yield f"the first has {a} for {name} and the second {b}"


def _commonest(marks: Sequence[str], stories: Sequence[StoryText]) -> str | None:
    counts = Counter({mark: sum(mark in story.text for story in stories) for mark in marks})
    return counts.most_common(1)[0][0] if counts.total() else None
