"""Bad files are refused with the file, the cause and the fix."""

import gzip
import random
import shlex
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from basics.errors import UserError
from stories.readers import limits, read

STORY = b"Mia lost her keys. She looked all day."
LONG = b"a" * (limits.RECORD_CHARACTERS.most + 1)

BAD_FILES = {
    "empty.csv": (b" \n", "is empty"),
    "header.csv": (b"title,story\n", "no rows"),
    "numbers.csv": (b"a,b\n1,2\n", "--columns story="),
    "list.json": (b"[]", "empty list"),
    "noise.txt": (random.Random(0).randbytes(2000), "binary"),
    "zeros.csv": (bytes(2000), "binary"),
    "cut.csv": (b'title,story\nKeys,"Mia lost', "line 2: a quote opens"),
    "cut.json": (b'[\n"Mia ran.",\n"She f', "line 3: the JSON is broken or truncated"),
    "cut.csv.gz": (gzip.compress(STORY * 9)[:-9], "truncated"),
    "cut.xlsx": (b"PK\x03\x04 and no more", "truncated"),
    "cut.parquet": (b"PAR1 and no more", "truncated"),
    "half.wp_target": (STORY, "Put half.wp_source beside it"),
    "bomb.txt.gz": (gzip.compress(b"\n" * 20_000_000), "200 times its size"),
    "line.txt": (LONG, "limit of 2,000,000 characters"),
    "line.jsonl": (b'"' + LONG, "limit of 2,000,000 characters"),
    "cell.csv": (b'story\n"' + (b"a" * 999 + b"\n") * 2001, "limit of 2,000,000 characters"),
    "item.json": (b'["' + LONG * 3 + b'"]', "limit of 2,000,000 characters"),
    "cut_item.json": (b'["' + LONG * 3, "line 1: the JSON is broken or truncated"),
    "story.txt": (STORY * 6000, "line 1: the story is past the limit of 200,000 characters"),
    "sentences.txt": (b"Go. " * 10_001, "limit of 10,000 sentences"),
    "wide.csv": (b"a," * 20_001, "limit of 20,000 columns"),
    "deep.jsonl": (b"[" * 40 + b"]" * 40, "limit of 32 levels"),
    "deeper.json": (b"[" * 100_000, "limit of 32 levels"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_is_named_with_the_cause(tmp_path, name):
    content, cause = BAD_FILES[name]
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError) as error:
        list(read([tmp_path / name]))
    assert name in str(error.value) and cause in str(error.value)


CAFE = '"Zoë’s café was shut. She left."\n'.encode()
ASCII = b'"' + STORY * 20 + b'"\n'


@pytest.mark.parametrize("name", ["a.txt", "a.csv", "a.jsonl", "a.json"])
@pytest.mark.parametrize("stray", [b"\x92", b"\x81"])
@pytest.mark.parametrize(
    ("before", "after"),
    [(CAFE + ASCII * 400, b""), (b"", ASCII * 400 + CAFE)],
    ids=["after", "before"],
)
def test_a_stray_byte_in_utf_8_is_refused(tmp_path, name, stray, before, after):
    content = before + b'"It' + stray + b's late. Go."\n' + after
    if name == "a.json":
        content = b"[" + content.replace(b"\n", b",\n") + b'"End."]'
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=rf"{name}.*UTF-8.*Windows-1252"):
        list(read([tmp_path / name]))


def test_a_missing_path_is_refused_before_anything_is_read(tmp_path):
    (tmp_path / "a.txt").write_bytes(STORY)
    with pytest.raises(UserError, match=r"b\.txt does not exist"):
        read([tmp_path / "a.txt", tmp_path / "b.txt"])


def test_an_unreadable_file(tmp_path, monkeypatch):
    def refuse(path, *_):
        raise PermissionError(13, "Permission denied", str(path))

    (tmp_path / "a.txt").write_bytes(STORY)
    monkeypatch.setattr(Path, "open", refuse)
    with pytest.raises(UserError, match=r"a\.txt: Permission denied"):
        list(read([tmp_path]))


def test_a_folder_without_stories(tmp_path):
    with pytest.raises(UserError, match="holds no stories"):
        list(read([tmp_path]))


def test_halves_of_unequal_length_give_no_story_the_wrong_prompt(tmp_path):
    (tmp_path / "a.wp_source").write_bytes(b"One .\nTwo .\n")
    (tmp_path / "a.wp_target").write_bytes(STORY)
    with pytest.raises(UserError, match="do not pair up"):
        next(read([tmp_path]))


@pytest.mark.parametrize("header", [b"", b"first draft,final\n", b"story,text\n"])
def test_an_ambiguous_table_shows_columns_that_work(tmp_path, header):
    path = tmp_path / "a.csv"
    path.write_bytes(header + STORY + b",Tom ran. He fell.\n")
    with pytest.raises(UserError, match="cannot tell") as error:
        list(read([path]))
    [columns] = shlex.split(str(error.value).partition("--columns")[2])
    assert [found.story.text for found in read([path], columns)] == [STORY.decode()]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ("story=tael", "no column 'tael'.*Did you mean 'tale'"),
        ("story=3", "no column '3'"),
        ("titel=name", "Did you mean 'title'"),
        ("name,tale", "FIELD=COLUMN"),
    ],
)
def test_wrong_columns(tmp_path, columns, message):
    (tmp_path / "a.csv").write_bytes(b"name,tale\nKeys," + STORY)
    with pytest.raises(UserError, match=message):
        list(read([tmp_path / "a.csv"], columns))


PIECES = [*'\n\n,,;\t"[]{}: 1\0', STORY.decode(), "Go on.", "story", "sentence1", "sentence2"]
PIECES += ['"story":', '"events":', '"order":', '"x"', "null", "<EOT>", "<EOL>", "events"]


@settings(
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=300,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    text=st.lists(st.sampled_from(PIECES), max_size=30).map("".join),
    name=st.sampled_from(["a.csv", "a.txt", "a.json", "a.jsonl"]),
)
def test_a_jumbled_file_is_read_or_refused_but_never_crashes(tmp_path, text, name):
    (tmp_path / name).write_text(text)
    try:
        results = list(read([tmp_path / name]))
    except UserError as error:
        assert name in str(error)  # noqa: PT017
    else:
        assert all(result.line >= 1 for result in results)
