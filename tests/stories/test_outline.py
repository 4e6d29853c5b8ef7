import json

import pytest

from basics.errors import UserError
from stories import sample
from stories.annotation import Annotator
from stories.corpus import Corpus
from stories.outline import flashbacks_of, parse_outline
from stories.readers import read, read_rows
from stories.readers.outlines import read_outline
from stories.sentences import split
from stories.windows import windows

EVENTS = ["Ann finds a key", "Flashback: Her father hid it", "She opens 2 doors"]
TEXT = (
    'Ann dug in the garden. Her spade hit a key.\n\n"Look, Bo! It is his. I know it," she said.'
    "\n\nBo shrugged. He went inside."
)


@pytest.mark.parametrize(
    "typed",
    [
        "Ann finds a key\nFlashback: Her father hid it\n\nShe opens 2 doors\n",
        "# Key\r\n- Ann finds a key\r\n- flashback - Her father hid it\r\n* She opens 2 doors",
        "Plan:\n1. Ann finds\n a key\n2) *Flashback:* Her father hid it\n(3) She opens 2 doors",
        "• Ann finds a key\n---\n• [Flashback] Her father hid it\nEvent 3: She opens 2 doors",
        "1. Ann finds a key 2. Flashback: Her father hid it 3. She opens 2 doors",
        "Ann finds a key; Flashback: Her father hid it; She opens 2 doors",
        "Key\n===\n1.Ann finds a\nkey\nAct 2:\n**2.** Her father hid it (flashback)\n"
        "● She opens 2 doors",
        "Title: Key\nAnn finds a key\nFlashback:\nHer father hid it\nShe opens 2 doors",
        "## I. Ann finds a key\n## II. Flashback: Her father hid it\n## III. She opens 2 doors",
        json.dumps(EVENTS),
        json.dumps({"plans": [{"outline": EVENTS}], "seed": 1}),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_outline_reads_the_same_however_it_is_typed(typed, encoding, tmp_path):
    (file := tmp_path / "outline.txt").write_bytes(typed.encode(encoding))
    assert read_outline(file) == EVENTS


def test_flashbacks_are_counted_in_events():
    assert parse_outline("- Flashback to 1990: Bo hid it\n- Ann digs\n  - at night") == [
        "Flashback: Bo hid it (1990)",
        "Ann digs; at night",
    ]
    assert flashbacks_of(parse_outline(EVENTS, [3, 2])) == [2, 3]
    assert parse_outline("3 pigs build houses\n-5 degrees is cold") == [
        "3 pigs build houses",
        "-5 degrees is cold",
    ]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("", "empty"),
        ("- \n2.\nFlashback:", "empty"),
        ("An event\n" * 101, "limit of 100 events"),
        (["word " * 200], "Event 1 .* 500 characters"),
        ([{"event": "x"}], "list of texts"),
    ],
)
def test_a_bad_outline_is_refused_by_its_cause(given, cause):
    with pytest.raises(UserError, match=cause):
        parse_outline(given)


def test_a_speech_stays_whole():
    assert split("\"Go. Now! Run,\" he said. She ran. 'No. Wait.' It was the dogs' day. Yes.") == [
        '"Go. Now! Run," he said.',
        "She ran.",
        "'No. Wait.'",
        "It was the dogs' day.",
        "Yes.",
    ]
    assert len(split('He said, "Go. It was never closed. She left.')) == 3


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", json.dumps({"story": TEXT})),
        ("a.jsonl", json.dumps({"story": TEXT.replace("\n\n", "\n")})),
        ("a.jsonl", json.dumps({"story": TEXT.split("\n\n")})),
        ("a.jsonl", json.dumps({"text": TEXT, "sentences": split(TEXT)})),
        ("a.jsonl", json.dumps({"story": TEXT.replace("\n\n", "\n\n* * *\n\n")})),
        ("a.jsonl", json.dumps({"messages": [{"role": "assistant", "content": TEXT}]})),
        ("a.csv", 'story\r\n"' + TEXT.replace('"', '""').replace("\n", "\r\n") + '"\r\n'),
        ("a.md", "# The key\n\n" + TEXT.replace("in the ", "in the\n")),
        ("a.txt", TEXT.replace("in the ", "in the\n").replace("\n\n", "\n    ")),
    ],
)
def test_paragraphs_survive_each_reader(name, content, tmp_path):
    (tmp_path / name).write_text(content)
    [found] = read([tmp_path])
    assert found.story.text == TEXT and len(found.story.sentences) == 5


def test_a_sentence_on_each_line_makes_no_paragraphs(tmp_path):
    (tmp_path / "a.jsonl").write_text(json.dumps({"story": "Ann dug.\nShe hit a key.\nBo left."}))
    [found] = read([tmp_path])
    assert found.story.text == "Ann dug. She hit a key. Bo left."


def test_a_table_may_hold_outlines_alone(tmp_path):
    (file := tmp_path / "a.csv").write_text(
        'outline,words,flashbacks\n"Ann finds a key\nHer father hid it\nShe opens 2 doors",90,2\n'
    )
    [found] = read_rows([file])
    assert (found.row.outline, found.row.words) == (EVENTS, 90)


@pytest.fixture(scope="module")
def prose():
    return [found.story for found in read([sample.PROSE])]


def test_the_prose_sample_is_as_the_manual_says(prose):
    assert len({story.text for story in prose}) == 600
    assert sum(bool(story.flashbacks) for story in prose) == 300
    for story in prose:
        assert story.title and 150 <= len(story.text.split()) <= 250
        assert list(story.passages) == list(range(1, len(story.outline) + 1))
        assert 4 <= len(story.outline) <= 6 and "\n\n".join(story.passages.values()) == story.text


def test_a_window_keeps_its_paragraphs_and_its_own_events(prose):
    [story] = Annotator()(prose[:1])
    for window in (found := windows(story, 90)):
        assert window.text in story.text and split(window.text) == window.sentences
        assert list(window.passages) == list(range(1, len(window.outline) + 1))
    assert (found[0].outline[0], found[-1].outline[-1]) == (story.outline[0], story.outline[-1])


def test_prepare_keeps_or_makes_outlines(analepsis, prose, endpoint, tmp_path):
    rows = [{"title": s.title, "story": s.text, "outline": "\n".join(s.outline)} for s in prose[:2]]
    del rows[1]["outline"]
    (file := tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    endpoint.answer = lambda _: "Sure!\n\nAnn finds the key. And more."

    def prepared(name, *options):
        analepsis("prepare", file, "--split", "1:0:0", "--out", tmp_path / name, *options)
        return Corpus(tmp_path / name).train

    given, made = prepared("events")
    assert [given.text, made.text] == [story.text for story in prose[:2]]
    assert given.outline == prose[0].outline and not given.is_outline_made
    assert sum(a == b for a, b in zip(given.tells, prose[0].tells, strict=True)) > 0.7 * len(
        given.tells
    )
    assert made.is_outline_made and len(made.passages) == len(made.outline) == 5
    for event, passage in zip(made.outline, made.passages.values(), strict=True):
        assert event.rstrip(".").split()[-1].lower() in passage.lower()
    assert prepared("none", "--outlines", "none")[1].outline is None
    asked = prepared("model", "--outlines", "m", "--endpoint", endpoint.url)[1]
    assert {event.removeprefix("Flashback: ") for event in asked.outline} == {"Ann finds the key."}
