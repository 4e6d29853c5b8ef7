"""The layouts in which corpora are published, each read as the stories that it holds."""

import csv
import io
import json
import random
import textwrap
import time

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.feather
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from basics.errors import UserError
from stories.readers import Found, read
from stories.story import Story
from tests.stories.readers.test_round_trip import bare, read_back, savers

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


def as_csv(rows):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


def as_lines(items):
    return "".join(json.dumps(item) + "\n" for item in items)


def only_stories(results):
    return [result for result in results if isinstance(result, Story)]


@pytest.fixture
def reading(tmp_path):
    def results(name, text, columns=None):
        (tmp_path / name).write_text(text)
        return list(read([tmp_path / name], columns))

    return results


@pytest.fixture
def told(reading):
    """Each story's sentences, or the reason why there is none."""
    return lambda *arguments: [
        row.story.sentences if isinstance(row, Found) else row.reason for row in reading(*arguments)
    ]


AROUND = [
    ("", "\n<|endoftext|>\n"),
    ("", "<|endoftext|>"),
    ("<|startoftext|>", "<|endoftext|>\n"),
    ("<|begin_of_text|>\n", "\n\n"),
    ("", "\n<EOS>\n"),
    ("<s> ", " </s>\n"),
    ("[BOS] ", "\n"),
    ("", "\n\n-----\n\n"),
    ("", "\n@@@\n"),
    ("", "\n<story_break>\n"),
]


@pytest.mark.parametrize(("start", "end"), AROUND, ids=repr)
@settings(seeded, max_examples=6)
@given(corpora(), st.sampled_from(["\n", "\n\n"]), savers())
def test_a_marker_parts_stories_of_several_paragraphs(start, end, stories, gap, save):
    text = "".join(start + gap.join(paragraphs(story)) + end for story in stories)
    assert read_back("a.txt", save(text)) == bare(stories)


@seeded
@given(
    corpora(),
    st.sampled_from([("<sos> ", " <eos>"), ("<|startoftext|>", "<|endoftext|>"), ("<s>", "</s>")]),
    st.sampled_from([" ", " <nl> ", " <newline> <newline> ", "<br />", " </s> ", " [SEP] "]),
    st.sampled_from(["a.txt", "a.csv", "a.jsonl"]),
)
def test_no_marker_stays_in_the_text(stories, around, between, name):
    texts = [between.join(story.sentences).join(around) for story in stories]
    content = {
        "a.txt": "\n".join(texts),
        "a.csv": as_csv([["text"], *zip(texts)]),
        "a.jsonl": as_lines({"text": text} for text in texts),
    }[name]
    assert read_back(name, content.encode()) == bare(stories)


def test_a_rule_under_a_title_parts_nothing(reading):
    found = reading("a.txt", f"Keys\n====\n{KEYS_TEXT}\n\nRain\n====\n{RAIN_TEXT}\n")
    assert [(row.story.title, row.story.sentences) for row in found] == [
        ("Keys", KEYS),
        ("Rain", RAIN),
    ]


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


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", '// mine\n{{"data": [{{"text": "{}",}}, "{}", ],}}'),
        ("a.jsonl", '// mine\n{{"text": "{}", "url": "//a, ]"}}\n{{"text": "{}",}}'),
        ("a.json", '```json\n["{}", "{}"]\n```'),
        ("a.csv", '```csv\nsection,text\n3,"{}"\n7,"{}"\n```\n'),
        ("a.txt", "```\n{}\n{}\n```\n"),
    ],
)
def test_what_typing_and_pasting_leave_in_a_file(told, name, text):
    assert told(name, text.format(KEYS_TEXT, RAIN_TEXT)) == [KEYS, RAIN]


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
@given(corpora(), st.sampled_from(["", "# Tales\n\nThree of them.\n\n"]), savers())
def test_markdown_with_a_story_under_each_heading(stories, above, save):
    def section(number, story):
        first, second = paragraphs(story)
        marked = first.replace("Mia", "**Mia**").replace("kite", "[kite](a.html)")
        wrapped = textwrap.fill(second.replace("42 ", "42\0"), 30).replace("\0", " ")
        return f"## {number}. {story.title}\n\n![A picture](a.png)\n\n{marked}\n\n> {wrapped}\n\n"

    text = above + "".join(section(*each) for each in enumerate(stories, start=1))
    results = read_back("a.md", save(text + "## Licence\n\nShare it freely. Name us.\n"))
    assert only_stories(results) == titled(stories)
    assert len(results) == len(stories) + 1 + bool(above)


@pytest.mark.parametrize(
    "text",
    [
        "# Keys\n\n##\n{}\n\n##\n{}\n\n##\n{}\n\n##\n* Licence: free.\n* Text: A. Name\n",
        "---\ntitle: 'Keys'\ntags: [a]\n---\n\n{}\n\n{}\n\n```\nx = 1\n```\n\n{}\n",
        "Keys\n====\n\n*by Ann Lee*\n\n## Chapter 1: Oh\n\n{} {}\n\n## Chapter 2\n\n{}\n\nThe End",
        "# Keys\n\n1. {}\n2. {}\n3. {}\n\n<!-- a note -->\n",
    ],
    ids=["pages", "metadata", "chapters", "list"],
)
def test_markdown_with_one_story(reading, text):
    [found] = reading("a.md", text.format(*KEYS))
    assert found.story == Story(title="Keys", sentences=KEYS)


def test_markdown_with_no_headings_is_read_as_plain_text_is(told):
    assert told("a.md", f"- *{KEYS_TEXT}*\n- {RAIN_TEXT}\n") == [KEYS, RAIN]


def book(body):
    return (
        "The Project Gutenberg eBook of Tales\n\nYou may copy this. It is free.\n\nTitle: Tales\n\n"
        f"*** START OF THE PROJECT GUTENBERG EBOOK TALES ***\n\n\n\nProduced by A. Name.\n\n{body}"
        "\n\n*** END OF THE PROJECT GUTENBERG EBOOK TALES ***\n\n\n\nLICENCE\n\nRead it. Keep it.\n"
    )


@seeded
@given(corpora(), st.sampled_from(["\n\n", "\n\n\n\n\n"]), st.booleans(), st.booleans(), savers())
def test_a_book_of_titled_stories(stories, gap, capitals, gutenberg, save):
    for story in stories:
        story.title = story.title.upper() if capitals else story.title
    contents = f"TALES\n\nBy A. Name{gap}CONTENTS\n\n" + "\n".join(f"  {s.title}" for s in stories)
    tales = [
        "\n\n".join(
            [story.title, "[Illustration: A goose]", *map(textwrap.fill, paragraphs(story))]
        )
        for story in stories
    ]
    body = gap.join([contents, *tales]).replace("Mia ", "_Mia_ ")
    results = read_back("a.txt", save(book(body) if gutenberg else body))
    assert only_stories(results) == titled(stories)


@pytest.mark.parametrize("numbers", [("CHAPTER I.", "CHAPTER II."), ("1", "2"), ("Part one", "II")])
@pytest.mark.parametrize("wrap", [str, book])
def test_a_file_of_numbered_sections_is_one_story(reading, told, numbers, wrap):
    text = wrap(f"{numbers[0]}\n\n{KEYS_TEXT}\n\n\n{numbers[1]}\n\n{RAIN_TEXT}\n")
    [found] = reading("a.txt", text)
    assert found.story.sentences == KEYS + RAIN and "--columns story=heading" in found.assumed
    assert told("a.txt", text, "story=heading") == [KEYS, RAIN]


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
    assert sorted(read_back(name, text.encode()), key=lambda story: story.id) == stories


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


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            'He left."Why?" she said."Stay."Then he came.',
            'He left.|"Why?" she said.|"Stay."|Then he came.',
        ),
        ("See www.shop.Example today. It costs 3.50 in the U.S.A. now.", None),
        ("[MALE]\xa0's\xa0dog\xa0ran\xa0.", "[MALE]'s dog ran."),
        ("It was f****ing cold. So **very** cold.", None),
        (
            "[MALE] 's dog ran , fast ! it met [FEMALE] !",
            "[MALE]'s dog ran, fast!|it met [FEMALE]!",
        ),
        ('[MALE] said , " go home . " she went .', '[MALE] said, "go home."|she went.'),
    ],
)
def test_text_is_mended_only_where_it_is_broken(told, text, expected):
    [found] = told("a.jsonl", json.dumps({"text": text}))
    assert "|".join(found) == expected if expected else " ".join(found) == text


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
    assert read_back(name, text.encode()) == bare(stories)


PIECES = ["<s>", " </s>", "<nl> ", "['", "\\'", "a.B", '." ', " .", "*", "# a\n", "[a](", "\n", " "]


@pytest.mark.parametrize("piece", PIECES, ids=repr)
@pytest.mark.parametrize("name", ["a.txt", "a.csv"])
def test_repetitive_text_takes_linear_time(reading, piece, name):
    start = time.process_time()
    try:
        assert reading(name, f"text\n['Go {piece * (40_000 // len(piece))} on.\n")
    except UserError as error:
        assert name in str(error)  # noqa: PT017
    assert time.process_time() - start < 4


@pytest.mark.parametrize("header", ["sentence_id,scene", "sentence_id,paragraph_id"])
def test_sentence_numbers_that_start_again_keep_the_storys_order(tmp_path, header):
    rows = [f'a,{n % 3},{n // 3},"{text}"' for n, text in enumerate(KEYS + RAIN)]
    (tmp_path / "a.csv").write_text("\n".join([f"story_id,{header},text", *rows]))
    assert [found.story.sentences for found in read([tmp_path / "a.csv"])] == [KEYS + RAIN]


def test_prose_inside_html_in_markdown_is_read(tmp_path):
    blocks = "# Keys", KEYS[0], f"<p>{KEYS[1]}</p>", "<!-- Mend this. -->", f"<br>\n{KEYS[2]}"
    (tmp_path / "a.md").write_text("\n\n".join(blocks))
    assert [found.story.sentences for found in read([tmp_path / "a.md"])] == [KEYS]
