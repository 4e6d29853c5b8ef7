"""Stories written in each format, as people save it, read back as the same records."""

import csv
import gzip
import io
import json
import tempfile
import textwrap
from pathlib import Path

import openpyxl
import pyarrow
import pyarrow.parquet
from hypothesis import given, settings
from hypothesis import strategies as st

from stories.readers import read
from stories.readers.normalisation import clean
from stories.story import ORDERS, Event, Story

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=30)

WORDS = ["ran", "home,", "didn't", "café", '"so"', ";", "<after>", "<mask>", "</s>", "Mr. Lee", "|"]
words = st.lists(st.sampled_from(WORDS), min_size=1, max_size=5).map(" ".join)
sentences = st.builds(
    "{} {} again{}".format,
    st.sampled_from(["Mia", "Zoë", "The dog", "Dr. J. Shaw", '"Go," he said and']),
    words,
    st.sampled_from(".!?"),
)
titles = st.sampled_from(["Lost keys", "Mia's café", "Up, up", "<mask>", 'The "end"'])


@st.composite
def corpora(draw):
    length = draw(st.integers(3, 5))
    texts = st.lists(sentences, min_size=length, max_size=length)
    return [
        Story(id=f"a{number}", title=draw(titles), sentences=draw(texts))
        for number in range(draw(st.integers(2, 4)))
    ]


@st.composite
def annotated(draw):
    story = draw(corpora())[0]
    count = len(story.sentences)
    story.events = [Event(arg0=draw(words), verb="ran", arg1=draw(words)) for _ in range(count)]
    story.order = [draw(st.sampled_from(ORDERS)) for _ in range(count - 1)]
    return story


@st.composite
def savers(draw):
    """A way to turn text into bytes."""
    encoding = draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"]))
    newline = draw(st.sampled_from(["\n", "\r\n", "\r"]))
    apostrophe = draw(st.sampled_from("'’"))
    pack = draw(st.sampled_from([bytes, gzip.compress]))
    return lambda text: pack(text.replace("\n", newline).replace("'", apostrophe).encode(encoding))


def read_back(name, content):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, name)
        path.write_bytes(content)
        return [getattr(result, "story", result) for result in read([path])]


def table(stories, numbered):
    if not numbered:
        return [["id", " Title", "STORY"], *([s.id, s.title, s.text] for s in stories)]
    names = [f"Sentence {number + 1}" for number in range(len(stories[0].sentences))]
    return [["storyid", "story_title", *names], *([s.id, s.title, *s.sentences] for s in stories)]


def bare(stories):
    return [Story(sentences=story.sentences) for story in stories]


@seeded
@given(corpora(), st.booleans(), st.booleans(), st.booleans(), st.sampled_from(",;\t"), savers())
def test_delimited(stories, numbered, header, titled, delimiter, save):
    rows = table(stories, numbered)[0 if header else 1 :]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator="\n")
    writer.writerows([["My stories"], [], *rows, ["", ""]] if titled else rows)
    assert read_back("a.csv", save(text.getvalue())) == stories


@settings(seeded, max_examples=10)
@given(corpora(), st.booleans(), st.booleans())
def test_xlsx(stories, numbered, header):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for row in table(stories, numbered)[0 if header else 1 :]:
        book.active.append(row)
    book.save(content)
    assert read_back("a.xlsx", content.getvalue()) == stories


@settings(seeded, max_examples=10)
@given(st.lists(annotated(), min_size=1, max_size=3))
def test_parquet(stories):
    content = io.BytesIO()
    records = [story.model_dump() for story in stories]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), content)
    assert read_back("a.parquet", content.getvalue()) == stories


@seeded
@given(st.lists(annotated(), min_size=1, max_size=3), savers())
def test_our_own_records(stories, save):
    text = "".join(story.model_dump_json() + "\n" for story in stories)
    assert read_back("a.jsonl", save(text)) == stories


@seeded
@given(annotated(), st.booleans(), st.sampled_from([None, 2]), savers())
def test_han_et_al(story, joined, indent, save):
    record = {
        "id": story.id,
        "title": story.title,
        "story": story.text if joined else story.sentences,
        "events": [[event.verb, event.arg0, event.arg1] for event in story.events],
        "relations": [label.upper() for label in story.order],
    }
    assert read_back("a.json", save(json.dumps([record] * 2, indent=indent))) == [story] * 2


@seeded
@given(corpora(), st.booleans(), st.booleans(), st.sampled_from(["a.json", "a"]))
def test_json_strings_and_lists(stories, joined, lines, name):
    items = [story.text if joined else story.sentences for story in stories]
    text = "\n".join(map(json.dumps, items)) if lines else json.dumps(items)
    assert read_back("a.jsonl" if lines else name, text.encode()) == bare(stories)


@seeded
@given(corpora(), st.sampled_from(["line", "wrapped", "sentence a line"]), savers())
def test_plain_text(stories, form, save):
    text = {
        "line": "\n".join(story.text for story in stories),
        "wrapped": "\n\n".join(textwrap.fill(story.text, 40) for story in stories),
        "sentence a line": "\n\n".join("\n".join(story.sentences) for story in stories),
    }[form]
    found = read_back("a.txt", save(text))
    if form != "line":  # Where every line ends a sentence, it may as well be a paragraph.
        found = [story.model_copy(update={"verbatim": None}) for story in found]
    assert found == bare(stories)


@settings(seeded, max_examples=200)
@given(st.text(st.characters()))
def test_cleaning_twice_changes_nothing_and_leaves_valid_unicode(text):
    assert clean(clean(text)).encode() == clean(text).encode()
