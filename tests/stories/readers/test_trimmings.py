"""What surrounds a story in a file stays out of it, and costs no story."""

import json

import pytest

from stories.readers import Found

TOLD = ["Ida oiled the gate.", "It still squeaked.", "She gave up."]
STORY = " ".join(TOLD)


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.mark.parametrize(
    "heading",
    ["Title: The gate", "**Title:** The gate", 'Title: "The gate"', "# The gate", "**The gate**"],
)
@pytest.mark.parametrize("mark", ["\n\n* * *\n\n", "\n---\n", "\n\n#\n\n", " * * * ", "\n⁂\n"])
def test_a_title_line_and_a_scene_mark_are_not_text(reading, heading, mark):
    [found] = reading("a.jsonl", lines(f"{heading}\n\n{TOLD[0]} {TOLD[1]}{mark}{TOLD[2]}"))
    assert (found.story.title, found.story.sentences) == ("The gate", TOLD)


def test_the_same_holds_in_a_list_of_sentences_and_in_plain_text(reading):
    listed = {"sentences": ["Title: The gate", *TOLD[:2], "***", TOLD[2]]}
    for name, text in {"a.jsonl": lines(listed), "a.txt": f"Title: The gate\n\n{STORY}"}.items():
        [found] = reading(name, text)
        assert (found.story.title, found.story.sentences) == ("The gate", TOLD)


def test_html_is_undone_unless_the_story_speaks_of_it(told):
    text = "Ida said &quot;no&quot; <i>twice</i>. She typed <b> at AT&T."
    assert told("a.jsonl", lines(text)) == [['Ida said "no" twice.', "She typed <b> at AT&T."]]


@pytest.mark.parametrize("columns", [None, "story=tale"])
@pytest.mark.parametrize("name", ["premise", "Plot", "scenario"])
def test_a_premise_is_a_prompt(reading, name, columns):
    text = f"{name},{'tale' if columns else 'text'}\nA gate annoys.,{STORY}\n"
    [found] = reading("a.csv", text, columns)
    assert (found.story.prompt, found.story.sentences) == ("A gate annoys.", TOLD)


def test_a_plot_alone_is_the_story_and_other_prose_is_pointed_out(reading):
    [found] = reading("a.csv", f"title,plot\nThe gate,{STORY}\n")
    assert (found.story.prompt, found.story.sentences) == (None, TOLD)
    [found] = reading("b.csv", f"brief,text\nA gate annoys.,{STORY}\n")
    assert "--columns prompt=brief" in found.assumed


@pytest.mark.parametrize("field", ["instruction", "prompt", "title", "id"])
def test_settings_beside_a_story_do_not_cost_it(told, field):
    assert told("a.jsonl", lines({"story": STORY, field: {"words": ["gate"]}})) == [TOLD]


@pytest.mark.parametrize("label", ["average", "Total.", "Mean of all ratings", "sum: 12"])
def test_a_row_of_totals_is_no_story(told, label):
    text = f"story,rating\n{STORY},4\n{STORY},2\n{label},3\n"
    assert told("a.csv", text) == [TOLD, TOLD, "not a story"]


def test_a_file_is_tokenised_as_a_whole(told):
    text = "Ida ran , and fell . She got up .\nBo sat , then he slept\nWho came ?\n"
    assert told("a.txt", text, "story=line")[1:] == [["Bo sat, then he slept"], ["Who came?"]]


@pytest.mark.parametrize("stop", ["", "."])
def test_a_list_of_pictures_with_headings_of_its_own_is_no_story(reading, stop):
    pictures = (
        f"ILLUSTRATIONS\n\nPLATES IN COLOUR\n\nIda oiled the gate{stop}\nBo fed the hens{stop}"
    )
    tales = f"THE GATE\n\n{STORY}\n\n\n\nHENS\n\nBo fed the hens. They were not grateful."
    book = f"*** START OF THE PROJECT GUTENBERG EBOOK X ***\n\nTALES\n\n{pictures}\n\n\n\n{tales}"
    rows = reading("a.txt", book)
    assert [row.story.title for row in rows if isinstance(row, Found)] == ["THE GATE", "HENS"]


def test_a_short_story_in_a_chat_with_a_long_one_is_kept(told):
    turns = [("user", "One."), ("assistant", f"{STORY} " * 4), ("assistant", f"{STORY} " * 20)]
    chat = {"messages": [{"role": role, "content": text} for role, text in turns]}
    assert told("a.jsonl", lines(chat)) == [TOLD * 4, TOLD * 20]
