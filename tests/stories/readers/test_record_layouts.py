"""Corpora that are published as rows, lists or chats, each read as the stories that it holds."""

import io
import json
import random

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.feather
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from basics.errors import UserError
from stories.readers import read
from stories.story import Story
from tests.stories.readers.layouts import (
    KEYS,
    KEYS_TEXT,
    RAIN,
    RAIN_TEXT,
    as_csv,
    as_lines,
    corpora,
    in_paragraphs,
    on_one_line,
    paragraphs,
    seeded,
)
from tests.stories.readers.test_round_trip import bare, read_back


def turns(prompt, story, role="role", text="content", names=("user", "assistant")):
    said = ["Be brief.", prompt, story]
    return [{role: name, text: each} for name, each in zip(("system", *names), said, strict=True)]


CHATS = {
    "messages": lambda p, s: {"messages": turns(p, s)},
    "sharegpt": lambda p, s: {"conversations": turns(p, s, "from", "value", ("human", "gpt"))},
    "bare turns": turns,
    "typed content": lambda p, s: {"messages": turns(p, [{"type": "text", "text": s}])},
    "alternating": lambda p, s: {"conversations": [p, s]},
    "exchanges": lambda p, s: {"conversation": [{"human": p, "assistant": s}]},
    "trl": lambda p, s: {"prompt": turns(p, s)[:2], "completion": turns(p, s)[2:]},
    "alpaca": lambda p, s: {"instruction": p[:4], "input": p[5:], "output": s},
}


@pytest.mark.parametrize("form", CHATS)
@settings(seeded, max_examples=6)
@given(corpora(), st.sampled_from(["a.jsonl", "a.json", "a.csv"]))
def test_chats(form, stories, name):
    expected = [Story(prompt=f"Tell of {s.title}.", sentences=s.sentences) for s in stories]
    chats = [CHATS[form](story.prompt, story.text) for story in expected]
    if name == "a.csv":
        rows = [chat if isinstance(chat, dict) else {"chat": chat} for chat in chats]
        cells = [[np.array(c) if isinstance(c, list) else c for c in row.values()] for row in rows]
        content = as_csv([rows[0], *cells])
    else:
        content = as_lines(chats) if name == "a.jsonl" else json.dumps(chats, indent=1)
    assert read_back(name, content.encode()) == expected


def test_each_story_in_a_longer_chat_has_its_own_prompt(reading):
    chat = [*turns("Hi.", "Hello!"), *turns("Keys?", KEYS_TEXT), *turns("Rain?", RAIN_TEXT)]
    talk, keys, rain, unanswered = reading("a.jsonl", as_lines([chat, chat[:2]]))
    assert (talk.reason, unanswered.reason) == ("not a story", "no text")
    assert keys.story == Story(prompt="Keys?", sentences=KEYS) and rain.story.prompt == "Rain?"


def test_a_key_that_is_also_a_role_makes_no_chat(told):
    records = [
        {"model": "gpt2", "user": "ann", "text": KEYS_TEXT},
        {"from": "Bo", "text": RAIN_TEXT},
    ]
    assert told("a.json", json.dumps(records)) == [KEYS, RAIN]


def test_a_turn_by_anyone_else_is_neither_prompt_nor_story(reading):
    chat = turns("Keys?", KEYS_TEXT, names=("User.", "ASSISTANT"))
    [found] = reading(
        "a.jsonl", as_lines([{"messages": [{"role": "judge", "content": "7"}, *chat]}])
    )
    assert found.story == Story(prompt="Keys?", sentences=KEYS)


@pytest.mark.parametrize("form", ["stream", "feather"])
@settings(seeded, max_examples=6)
@given(corpora())
def test_arrow(form, stories):
    table, sink = pyarrow.Table.from_pylist([s.model_dump() for s in stories]), io.BytesIO()
    if form == "feather":
        pyarrow.feather.write_feather(table, sink)
    else:
        with pyarrow.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table, max_chunksize=2)
    assert read_back("a.arrow", sink.getvalue()) == stories
    with pytest.raises(UserError, match="truncated or damaged Arrow"):
        read_back("a.arrow", sink.getvalue()[:-40])


@seeded
@given(corpora())
def test_a_numpy_array_in_a_cell(stories):
    cells = [[s.id, s.title, np.array(s.sentences, dtype=object)] for s in stories]
    assert read_back("a.csv", as_csv([["id", "title", "sentences"], *cells]).encode()) == stories


def test_arrays_within_an_array(reading):
    events = np.empty(2, dtype=object)
    events[:] = [np.array([verb, "Mia", "list"], dtype=object) for verb in ("lost", "found")]
    [found] = reading("a.csv", as_csv([["sentences", "events"], [np.array(KEYS[:2]), events]]))
    assert list(map(str, found.story.events)) == ["Mia | lost | list", "Mia | found | list"]


@pytest.mark.parametrize("orient", ["list", "columns", "split", "index", "values", "table"])
@settings(seeded, max_examples=6)
@given(corpora(), st.booleans())
def test_each_orient_of_a_data_frame(orient, stories, joined):
    texts = [story.text if joined or orient == "values" else story.sentences for story in stories]
    frame = pd.DataFrame({"id": [s.id for s in stories], "title": [s.title for s in stories]})
    frame["text"] = texts
    text = json.dumps(frame.to_dict("list")) if orient == "list" else frame.to_json(orient=orient)
    assert read_back("a.json", text.encode()) == stories


def test_one_list_under_a_key_may_be_stories_or_one_storys_paragraphs(reading, told):
    text = json.dumps({"text": [KEYS_TEXT, RAIN_TEXT]})
    assert told("a.json", text) == [KEYS, RAIN]
    assert "--columns story=file" in reading("a.json", text)[0].assumed
    assert told("a.json", text, "story=file") == [KEYS + RAIN]
    assert told("a.json", json.dumps({"title": "Both", "text": [KEYS_TEXT, RAIN_TEXT]})) == [
        KEYS + RAIN
    ]


@seeded
@given(
    corpora(),
    st.sampled_from(["story_id", "document_id", "Story Name"]),
    st.sampled_from([None, "sentence_id", "position", "section"]),
    st.booleans(),
    st.sampled_from(["a.csv", "a.jsonl"]),
)
def test_rows_that_share_an_id_are_one_story(stories, key, numbered, by_sentence, name):
    rows = [
        {key: story.id, "title": story.title, "text": text} | ({numbered: at} if numbered else {})
        for story in stories
        for at, text in enumerate(story.sentences if by_sentence else paragraphs(story), start=9)
    ]
    if numbered:
        random.Random(0).shuffle(rows)
    text = as_csv([rows[0], *(row.values() for row in rows)]) if name == "a.csv" else as_lines(rows)
    found = sorted(read_back(name, text.encode()), key=lambda story: story.id)
    assert on_one_line(found) == stories if by_sentence else found == in_paragraphs(stories)


@pytest.mark.parametrize(
    ("header", "keys", "expected"),
    [
        ("section", [1, 2, 3], [KEYS + RAIN + KEYS]),
        ("section", ["1.0", "2.00E+00", "３"], [KEYS + RAIN + KEYS]),
        ("section", [1, 2, 1], [KEYS + RAIN, KEYS]),
        ("section", [4, 9, 2], [KEYS, RAIN, KEYS]),
        ("id", [1, 1, 2], [KEYS + RAIN, KEYS]),
        ("id", [1, 2, 1], [KEYS, RAIN, KEYS]),
        ("id", ["", "", ""], [KEYS, RAIN, KEYS]),
    ],
    ids=str,
)
def test_which_rows_are_joined(told, header, keys, expected):
    text = as_csv([[header, "text"], *zip(keys, [KEYS_TEXT, RAIN_TEXT, KEYS_TEXT], strict=True)])
    assert told("a.csv", text) == expected
    assert told("a.csv", text, "id=none") == [KEYS, RAIN, KEYS]


def test_a_row_without_text_does_not_hide_the_sections_under_it(told):
    text = as_csv([["section", "text"], ["(number)", ""], [1, KEYS_TEXT], [2, RAIN_TEXT]])
    assert told("a.csv", text) == ["no text", KEYS + RAIN]


def test_a_section_repeated_for_each_question_is_told_once_and_a_refrain_twice(told):
    rows = [["a", KEYS_TEXT], ["a", KEYS_TEXT], ["a", "Knock!"], ["a", "Knock!"]]
    assert told("a.csv", as_csv([["story_name", "story_section"], *rows])) == [
        [*KEYS, "Knock!", "Knock!"]
    ]


@seeded
@given(corpora(), st.sampled_from(["****", "", "|", " ||| ", "###"]))
def test_sentences_joined_by_a_mark_or_by_nothing(stories, joiner):
    rows = [[story.id, story.title, joiner.join(story.sentences)] for story in stories]
    assert read_back("a.csv", as_csv([["id", "title", "story"], *rows]).encode()) == stories


@pytest.mark.parametrize("option", ["sentences", "story"])
@pytest.mark.parametrize("ending", [RAIN, RAIN_TEXT])
@pytest.mark.parametrize("name", ["a.jsonl", "a.csv"])
def test_chosen_columns_may_mix_sentences_text_and_lists(told, option, ending, name):
    row = {"premise": KEYS[0], "turn": KEYS[1], "ending": ending}
    text = as_lines([row]) if name == "a.jsonl" else as_csv([row, row.values()])
    assert told(name, text, f"{option}=premise+turn+ending") == [KEYS[:2] + RAIN]


@seeded
@given(corpora(), st.booleans(), st.booleans(), st.sampled_from(["a.json", "a.jsonl"]))
def test_a_list_of_one_story_or_of_its_paragraphs(stories, whole, keyed, name):
    items = [[story.text] if whole else paragraphs(story) for story in stories]
    items = [{"text": item} for item in items] if keyed else items
    text = as_lines(items) if name == "a.jsonl" else json.dumps(items)
    assert read_back(name, text.encode()) == (list if whole else in_paragraphs)(bare(stories))


@pytest.mark.parametrize("header", ["sentence_id,scene", "sentence_id,paragraph_id"])
def test_sentence_numbers_that_start_again_keep_the_storys_order(tmp_path, header):
    rows = [f'a,{n % 3},{n // 3},"{text}"' for n, text in enumerate(KEYS + RAIN)]
    (tmp_path / "a.csv").write_text("\n".join([f"story_id,{header},text", *rows]))
    assert [found.story.sentences for found in read([tmp_path / "a.csv"])] == [KEYS + RAIN]
