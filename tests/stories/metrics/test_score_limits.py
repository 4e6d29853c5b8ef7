"""`score` on files that are very large, or that are spelled in two ways."""

import json
import tracemalloc

import pytest

from basics.errors import UserError
from stories.metrics.overlap import rouge_l
from stories.metrics.predictions import predictions_of
from stories.readers import read_texts

TEXT = 'Al didn\'t go. He said, "No." We left.'


def test_rouge_of_the_longest_story_needs_little_memory():
    words = [f"w{number % 997}" for number in range(40_000)]
    tracemalloc.start()
    try:
        value = rouge_l([(" ".join(words), " ".join(words[::4]))]).figure().value
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()
    assert value == pytest.approx(40)


@pytest.mark.parametrize(
    ("name", "form"),
    [("a.txt", "{}"), ("a.jsonl", '{{"text": "{}"}}'), ("a.json", '["{}"]'), ("a.csv", "text\n{}")],
)
@pytest.mark.parametrize(
    ("words", "times", "limit"),
    [
        ("on and ", 30_000, "200,000 characters"),
        ("Go. ", 10_001, "10,000 sentences"),
        ("on and ", 300_000, "2,000,000 characters"),
    ],
    ids=["story", "sentences", "line"],
)
def test_the_limits_hold_for_text_that_is_scored(tmp_path, name, form, words, times, limit):
    (tmp_path / name).write_text(form.format(words * times))
    with pytest.raises(UserError, match=f"limit of {limit}"):
        read_texts(tmp_path / name)


@pytest.mark.parametrize(
    ("reference", "expected"),
    [
        ('Al did n\'t go . He said , " No . " We left .', "only the second is tokenised"),
        ("Al didn't go. He said, “No.” We left.", 'the first has " for quotes and the second “'),
        ('Al didn’t go. He said, "No." We left.', "' for apostrophes and the second ’"),
        ("Bo stayed at home. He slept.", None),
    ],
)
def test_another_spelling_of_the_same_words_is_named(tmp_path, capsys, reference, expected):
    (tmp_path / "a.txt").write_text(TEXT)
    (tmp_path / "b.txt").write_text(reference)
    predictions_of(read_texts(tmp_path / "a.txt", tmp_path / "b.txt"), skip_opening=False)
    warning = capsys.readouterr().err
    assert expected in warning if expected else not warning


def test_a_systems_rows_are_never_joined_and_its_chats_give_their_last_reply(tmp_path):
    chat = [{"role": "assistant", "content": text} for text in (TEXT, "Bo hid. We left.")]
    rows = [{"id": 1, "text": "Al ran."}, {"id": 1, "text": ["He fell. Oh."]}, {"messages": chat}]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    found = [story.after_opening for story in read_texts(tmp_path / "a.jsonl")]
    assert found == ["", "Oh.", "We left."]


@pytest.mark.slow
def test_the_longest_story_is_scored_against_a_reference(analepsis, stories, tmp_path):
    text = (" ".join(story.text for story in stories) * 3)[:190_000]
    (tmp_path / "a.txt").write_text(text)
    result = analepsis("score", tmp_path / "a.txt", "--references", tmp_path / "a.txt", "--json")
    assert len(text) == 190_000 and json.loads(result.out)["rouge_l"] == 100
