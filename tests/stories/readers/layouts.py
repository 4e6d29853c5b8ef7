"""Stories for the tests of layouts, and ways to write them down."""

import csv
import io
import json

from hypothesis import settings
from hypothesis import strategies as st

from stories.story import Story

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=20)


KEYS = ["Mia lost her keys.", "She looked all day.", "They were in the door."]


RAIN = ["It rained, and Tom stayed in.", "He read a book.", "He fell asleep."]


KEYS_TEXT, RAIN_TEXT = " ".join(KEYS), " ".join(RAIN)


sentences = st.builds(
    "{} {} {}{}".format,
    st.sampled_from(["Mia", "Zoë", "The old dog", "Dr. Shaw"]),
    st.sampled_from(["didn't see", "ran to", "found, at last,", 'said "no" to']),
    st.sampled_from(["the café", "a red kite", "Mr. Lee's boat", "42 geese"]),
    st.sampled_from(".!?"),
)


@st.composite
def corpora(draw):
    texts = st.lists(sentences, min_size=4, max_size=6, unique=True)
    titles = st.sampled_from(["Lost Keys", "Mia's Café", "Up, Up", "The 2nd Goose"])
    return [
        Story(id=f"tale-{number}", title=draw(titles), sentences=draw(texts))
        for number in range(draw(st.integers(2, 4)))
    ]


def titled(stories):
    return [Story(title=story.title, sentences=story.sentences) for story in stories]


def paragraphs(story):
    return [" ".join(story.sentences[:2]), " ".join(story.sentences[2:])]


def in_paragraphs(stories):
    """The stories as they are read when their `paragraphs` are set apart."""
    texts = ("\n\n".join(filter(None, paragraphs(story))) for story in stories)
    return [
        story.model_copy(update={"verbatim": text if "\n" in text else None})
        for story, text in zip(stories, texts, strict=True)
    ]


def on_one_line(stories):
    """For layouts with a sentence on each line, where only dialogue makes those paragraphs."""
    assert all('"' in story.text for story in stories if story.verbatim)
    return [story.model_copy(update={"verbatim": None}) for story in stories]


def as_csv(rows):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


def as_lines(items):
    return "".join(json.dumps(item) + "\n" for item in items)


def only_stories(results):
    return [result for result in results if isinstance(result, Story)]
