"""Corpora that are published as running text, each read as the stories that it holds."""

import json
import textwrap
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from basics.errors import UserError
from stories.readers import read
from tests.stories.readers.layouts import (
    KEYS,
    KEYS_TEXT,
    RAIN,
    RAIN_TEXT,
    as_csv,
    as_lines,
    corpora,
    in_paragraphs,
    only_stories,
    paragraphs,
    seeded,
    titled,
)
from tests.stories.readers.test_round_trip import bare, read_back, savers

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
    assert read_back("a.txt", save(text)) == in_paragraphs(bare(stories))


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
    assert only_stories(results) == in_paragraphs(titled(stories))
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
    assert (found.story.title, found.story.sentences) == ("Keys", KEYS)
    assert found.story.paragraph_starts == [False, "Chapter" in text]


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
    assert only_stories(results) == in_paragraphs(titled(stories))


@pytest.mark.parametrize("numbers", [("CHAPTER I.", "CHAPTER II."), ("1", "2"), ("Part one", "II")])
@pytest.mark.parametrize("wrap", [str, book])
def test_a_file_of_numbered_sections_is_one_story(reading, told, numbers, wrap):
    text = wrap(f"{numbers[0]}\n\n{KEYS_TEXT}\n\n\n{numbers[1]}\n\n{RAIN_TEXT}\n")
    [found] = reading("a.txt", text)
    assert found.story.sentences == KEYS + RAIN and "--columns story=heading" in found.assumed
    assert told("a.txt", text, "story=heading") == [KEYS, RAIN]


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


def test_prose_inside_html_in_markdown_is_read(tmp_path):
    blocks = "# Keys", KEYS[0], f"<p>{KEYS[1]}</p>", "<!-- Mend this. -->", f"<br>\n{KEYS[2]}"
    (tmp_path / "a.md").write_text("\n\n".join(blocks))
    assert [found.story.sentences for found in read([tmp_path / "a.md"])] == [KEYS]
