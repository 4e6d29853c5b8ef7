"""What each format means, and which rows are skipped."""

import json

import openpyxl
import pytest

from stories.readers import Found, Skipped, read
from stories.story import Event, Story

KEYS = ["Mia lost her keys.", "She looked all day.", "They were in the door."]
RAIN = ["It rained, and Tom stayed in.", "He read a book.", "He fell asleep."]
KEYS_TEXT, RAIN_TEXT = " ".join(KEYS), " ".join(RAIN)


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


def stories(*paths, columns=None):
    return [getattr(result, "story", result) for result in read(paths, columns)]


def outcomes(path):
    """Each result's line, with its sentences or the reason it has none."""
    return [
        (result.line, result.story.sentences if isinstance(result, Found) else result.reason)
        for result in read([path])
    ]


def test_bad_rows_are_skipped_with_their_lines(write):
    path = write(
        "a.csv",
        "id,sentence1,sentence2,sentence3\n"
        '1,"Mia lost\nher keys.",She looked all day.,They were in the door.\n'
        ",,,\n"
        "2,,,\n"
        "3,It rained, and Tom stayed in.,He read a book.,He fell asleep.\n"
        "4,It rained.,,He fell asleep.\n"
        "id,sentence1,sentence2,sentence3\n"
        "5,It rained.,He slept.,\n"
        "6,It rained.,He sl",
    )
    assert outcomes(path) == [
        (2, KEYS),
        (5, "no text"),
        (6, "ragged row"),
        (7, "missing sentence"),
        (8, "not a story"),
        (9, ["It rained.", "He slept."]),
        (10, "ragged row"),
    ]


def test_an_unclosed_quote_does_not_swallow_the_rows_after_it(write):
    path = write("a.csv", f'title,story\nA,"Oh dear.\nB,{KEYS_TEXT}\nC,"{RAIN_TEXT}"\n')
    assert outcomes(path) == [(2, "ragged row"), (3, KEYS), (4, RAIN)]


def test_headerless_rows_may_differ_in_length_but_not_split_a_sentence(write):
    rows = [KEYS, KEYS, [*KEYS, "She laughed."], KEYS[:2], RAIN]
    path = write("a.csv", "\n".join(map(",".join, rows)))
    assert [outcome for _, outcome in outcomes(path)] == [*rows[:4], "ragged row"]


@pytest.mark.parametrize("header", ["story\n", ""])
def test_one_column_needs_no_quotes(write, header):
    path = write("a.csv", f'{header}{RAIN_TEXT}\n"Run," she said. He ran.\n')
    assert [s.sentences for s in stories(path)] == [RAIN, ['"Run," she said.', "He ran."]]


def test_a_spreadsheets_unicode_text_is_a_table(write):
    path = write("a.txt", f"Title\tText\r\nKeys\t{KEYS_TEXT}\r\n".encode("utf-16-le"))
    assert stories(path) == [Story(title="Keys", sentences=KEYS)]


def test_prose_that_lists_the_word_story_is_no_table(write):
    path = write("a.txt", "She liked its plot, story, and\nending. She read it twice.\n")
    assert outcomes(path) == [(1, ["She liked its plot, story, and ending.", "She read it twice."])]


def test_an_unknown_header_over_one_column_of_prose(write):
    path = write("a.csv", f"author,tale,order\nAnn,{KEYS_TEXT},1\n")
    assert stories(path) == [Story(sentences=KEYS)]


def test_a_headerless_prompt_and_story(write):
    path = write("a.csv", f"Write about keys.,{KEYS_TEXT}\n")
    assert stories(path) == [Story(prompt="Write about keys.", sentences=KEYS)]


@pytest.mark.parametrize(
    "columns",
    ["title=Name,sentences=a+b+c", "title=1, sentences=2-4", "sentences=2+3+4,title=name"],
)
def test_columns_by_name_or_number(write, columns):
    path = write("a.csv", "name,a,b,c\nKeys," + ",".join(KEYS))
    assert stories(path, columns=columns) == [Story(title="Keys", sentences=KEYS)]


def test_columns_name_the_keys_of_objects_too(write):
    path = write("a.jsonl", json.dumps({"title": "Keys", "tale": KEYS_TEXT}) + '\n{"x": 1}')
    first, second = stories(path, columns="tale")
    assert first == Story(title="Keys", sentences=KEYS)
    assert second.reason == "no text"


def test_story_cloze_ends_with_the_right_ending(write):
    path = write(
        "a.csv",
        "InputStoryid,InputSentence1,InputSentence2,"
        "RandomFifthSentenceQuiz1,RandomFifthSentenceQuiz2,AnswerRightEnding\n"
        f"x1,{KEYS[0]},{KEYS[1]},She flew away.,{KEYS[2]},2\n",
    )
    assert stories(path) == [Story(id="x1", sentences=KEYS)]


def test_lists_that_pandas_wrote_into_cells(write):
    path = write("a.csv", f"sentences,order\n\"{KEYS}\",\"['after', 'vague']\"\n")
    assert stories(path) == [Story(sentences=KEYS, order=["after", "vague"])]


def test_a_workbooks_notes_are_not_stories_and_its_numbers_are_text(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["These stories were collected in May."])
    sheet = book.create_sheet("Stories")
    for row in [["id", "title", "story", "notes"], [7.0, 1984, KEYS_TEXT + "_x000D_"]]:
        sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    notes, story = stories(tmp_path / "a.xlsx")
    assert notes.reason == "not a corpus"
    assert story == Story(id="7", title="1984", sentences=KEYS)


def test_bad_json_lines_are_skipped_with_their_lines(write):
    records = [
        {"sentences": KEYS, "order": ["before", "later"]},
        {"sentences": KEYS, "order": ["before"]},
        {"sentences": KEYS, "events": [["lost", "Mia", "keys"]]},
        {"sentences": KEYS, "events": ["lost", "looked", "were"]},
        {"title": "Keys", "story": " "},
        7,
        {"sentences": [KEYS_TEXT], "rating": {"stars": 5}},
    ]
    path = write("a.jsonl", '{"story": "Cut\n\n' + "\n".join(map(json.dumps, records)))
    assert outcomes(path) == [
        (1, "broken JSON"),
        (3, "bad order label"),
        (4, "bad annotation"),
        (5, "bad annotation"),
        (6, "bad annotation"),
        (7, "no text"),
        (8, "not a story"),
        (9, [KEYS_TEXT]),
    ]


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
@pytest.mark.parametrize(
    "document", [{"story": KEYS}, [{"story": KEYS}], {"stories": [KEYS]}, {"a": [{"text": KEYS}]}]
)
def test_json_documents(write, name, document):
    assert stories(write(name, json.dumps(document, indent=1))) == [Story(sentences=KEYS)]


def test_events_settle_a_doubtful_sentence_boundary(write):
    record = {"story": "Tom got a B. Ann cheered.", "events": [["got", "Tom", "a B"], []]}
    [story] = stories(write("a.json", json.dumps([record])))
    assert story.sentences == ["Tom got a B.", "Ann cheered."]
    assert story.events == [Event(arg0="Tom", verb="got", arg1="a B"), Event()]


def test_text_is_normalised(write):
    text = "\x1b[1m“Cafe\u0301\u00a0 ti\u200bme\x00,” she\ud83d said."
    [story] = stories(write("a.jsonl", json.dumps({"story": text})))
    assert story.sentences == ['"Café time," she\ufffd said.']


def test_windows_1252_is_found_far_into_a_file(write):
    path = write("a.txt", f"{KEYS_TEXT * 20}\n".encode() * 300 + b"Zo\xeb didn\x92t go. She hid.")
    assert stories(path)[-1].sentences == ["Zoë didn't go.", "She hid."]


CAFE = "Zoë’s café was shut. She didn’t “wait” — it cost £5…\n"


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
@pytest.mark.parametrize(
    ("name", "text"),
    [("a.txt", CAFE * 3), ("a.csv", f"id;story\n1;{CAFE}"), ("a.json", f'["{CAFE[:-1]}"]\n')],
    ids=["txt", "csv", "json"],
)
def test_a_file_reads_the_same_however_it_was_saved(write, name, text, encoding, newline):
    clean = stories(write(name, text))
    assert clean[0].sentences[0] == "Zoë's café was shut."
    assert stories(write(name, text.replace("\n", newline).encode(encoding))) == clean


@pytest.mark.parametrize("padding", range(4))
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_character_across_the_end_of_the_sample_does_not_change_the_encoding(
    write, encoding, padding
):
    text = f"A{'a' * padding} {'😀' * 50_000}. It ended.\n" * 2
    found = stories(write("a.txt", text.encode(encoding)))
    assert [story.text for story in found] == text.splitlines()


PROMPT = "[ WP ] You ca n't sleep ."
TOKENISED = (
    "`` I 'm up , '' he said ( twice ) . <newline> <newline> “ It ’ s $ 5 ! ” She did n't pay ."
)
UNDONE = Story(
    prompt="[WP] You can't sleep.",
    sentences=['"I\'m up," he said (twice).', '"It\'s $5!"', "She didn't pay."],
    verbatim='"I\'m up," he said (twice).\n\n"It\'s $5!" She didn\'t pay.',
)


def test_the_writing_prompts_pair_is_read_once_however_it_is_named(write, tmp_path):
    source, target = write("a.wp_source", PROMPT + "\n"), write("a.wp_target", TOKENISED + "\n")
    for paths in [source], [target], [source, target], [tmp_path]:
        assert stories(*paths) == [UNDONE]


def test_tokenisation_is_undone_in_a_table_too(write):
    assert stories(write("a.csv", f'prompt,story\n{PROMPT},"{TOKENISED}"\n')) == [UNDONE]


def test_plan_and_write(write):
    line = (
        "mia 's keys  <EOT> lost\tkeys\t#\thid <EOL>  </s> mia lost them . </s> she did n't hide !"
    )
    story, skipped = stories(write("a.txt", f"{line}\nno marks\n{line}\n"))[:2]
    assert story == Story(title="mia's keys", sentences=["mia lost them.", "she didn't hide!"])
    assert (skipped.reason, skipped.line) == ("not a story", 2)


def test_a_stray_blank_line_does_not_join_the_stories_around_it(write):
    path = write("a.txt", f"{KEYS_TEXT}\n{RAIN_TEXT}\n\n{KEYS_TEXT}\n")
    assert outcomes(path) == [(1, KEYS), (2, RAIN), (4, KEYS)]


@pytest.mark.parametrize("gap", ["\n", "\n\n\n"])
def test_a_title_belongs_to_the_paragraph_under_it(write, gap):
    path = write("a.txt", f"Keys{gap}{KEYS_TEXT}\n\n# Rain!{gap}{RAIN_TEXT}\n")
    assert stories(path) == [
        Story(title="Keys", sentences=KEYS),
        Story(title="Rain!", sentences=RAIN),
    ]


def test_spaces_around_delimiters(write):
    path = write("a.csv", f'Keys, {KEYS[0]}, {KEYS[1]}, "{KEYS[2]}" \n')
    assert stories(path) == [Story(title="Keys", sentences=KEYS)]


def test_the_marks_of_other_formats_stay_text_in_a_table(write):
    text = "She typed <EOT> ; then <EOL> and <newline> too."
    assert stories(write("a.csv", f"story\n{text}\n{text}\n")) == [Story(sentences=[text])] * 2


def test_columns_can_say_that_a_file_is_one_story(write):
    path = write("a.txt", f"{KEYS_TEXT}\n\n{RAIN_TEXT}\n")
    assert stories(path, columns="story=file") == [
        Story(sentences=KEYS + RAIN, verbatim=f"{KEYS_TEXT}\n\n{RAIN_TEXT}")
    ]


def test_a_folder_has_a_story_a_text_file_and_reports_the_rest(write, tmp_path):
    write("10.txt", f"{KEYS_TEXT}\n\n{RAIN_TEXT}\n")
    write("2.txt", f"Lost keys\n\n{KEYS_TEXT}\n")
    write("more/a.jsonl", json.dumps(RAIN))
    others = {"README.md": RAIN_TEXT, "a.png": "x", "b.txt": "", "c.csv": "n,stars\n1,5\n"}
    for name, content in others.items():
        write(name, content)
    results = stories(tmp_path)
    assert [result for result in results if isinstance(result, Story)] == [
        Story(title="Lost keys", sentences=KEYS),
        Story(sentences=KEYS + RAIN, verbatim=f"{KEYS_TEXT}\n\n{RAIN_TEXT}"),
        Story(sentences=RAIN),
    ]
    skipped = {(result.file, result.reason) for result in results if isinstance(result, Skipped)}
    assert skipped == {(str(tmp_path / name), "not a corpus") for name in others}


def test_a_prepared_folder_reads_as_its_three_parts(write, tmp_path):
    write("train.jsonl", json.dumps({"sentences": KEYS}))
    write("valid.jsonl", "")
    write("test.jsonl", json.dumps({"sentences": RAIN}))
    write("report.json", '{"stories": 2}')
    assert stories(tmp_path) == [Story(sentences=KEYS), Story(sentences=RAIN)]


def test_a_json_list_longer_than_the_readers_buffer(write):
    texts = [[f"Story {number} is {'long ' * 20_000}indeed."] for number in range(50)]
    assert [story.sentences for story in stories(write("a.json", json.dumps(texts)))] == texts
