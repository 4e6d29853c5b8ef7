"""What `prepare` shows of a corpus, so that a misread one is noticed before it is trained on."""

import base64
import json

import pytest

from stories.preparation import Sources, gather

TEXTS = [f"Mia lost {count} keys. She looked all day. They were in the door." for count in range(4)]


def warnings_about(folder, content):
    (folder / "a.txt").write_text(content)
    with gather(Sources([folder / "a.txt"])) as gathered:
        return gathered.report.preview.as_dict()["warnings"]


def test_prepare_shows_the_first_story_the_spread_and_what_it_assumed(analepsis, tmp_path):
    file = tmp_path / "a.csv"
    file.write_text("id,title,text\na,Keys,Al ran.\na,Keys,He fell.\nb,Rain,It rained. A. lot.\n")
    result = analepsis("prepare", file, "--out", tmp_path / "out")
    assert result.err.splitlines()[:6] == [
        f"The first story, from {file}:2:",
        "  Title: Keys",
        "  1. Al ran.",
        "  2. He fell.",
        "Sentences per story: fewest 2, median 2, most 2.",
        f"{file}: Rows that share an id are read as one story. "
        "--columns id=none keeps each row apart.",
    ]
    reading = json.loads((tmp_path / "out/report.json").read_text())["reading"]
    assert reading["sentences"] == {"least": 2, "median": 2, "most": 2} and not reading["warnings"]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("\n".join(text[:16] for text in TEXTS), "4 of 4 stories have one sentence"),
        ("\n".join(f"<|tale|> {text}" for text in TEXTS), "Markup recurs: '<|tale|>' in 4 of 4"),
        ("\n".join(f"[INST] Go. [/INST] {text}" for text in TEXTS), "'[INST]' in 4"),
        ("\n".join(f"{text}\\nIt ended." for text in TEXTS), "Markup recurs"),
        (
            "книга лежала дома. мама читала.".encode("cp1251").decode("cp1252"),
            "bytes that are not text",
        ),
        ("\n".join([*TEXTS, base64.b64encode(bytes(range(90))).decode()]), "1 of 5 stories hold"),
        ("\n".join([*TEXTS, "It\ufffds late. Go home."]), "a.txt:5"),
    ],
    ids=lambda value: value[:12],
)
def test_a_sign_of_misreading_gets_a_warning(tmp_path, content, expected):
    [warning] = warnings_about(tmp_path, content)
    assert expected in warning


def test_good_stories_get_none(tmp_path, stories):
    texts = [*(story.text for story in stories), '[MALE] typed <b> once. Zoë said "no".']
    assert warnings_about(tmp_path, "\n".join(texts)) == []
