import gzip
import json

import openpyxl
import pyarrow.parquet
import pytest

from basics.errors import UserError
from stories.metrics.predictions import predictions_of
from stories.readers import read_texts

# Tokenised, empty, repeated and curly: all that the corpus readers would change.
TEXTS = ["he did n't go . she , too .", "", "Zoë’s up! So am I.", "Zoë’s up! So am I."]
FLASHBACK = {
    "sentences": ["Mia opened her door.", "She had left her keys at work.", "She cried."],
    "events": [{"verb": "opened"}, {"verb": "had left"}, {"verb": "laughed"}],
    "order": ["after", "after"],
}


def lines(items):
    return "".join(json.dumps(item) + "\n" for item in items)


def generated(*texts):
    return {"stories": [{"text": text} for text in texts], "seed": 1}


@pytest.fixture
def file(tmp_path):
    def write(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


def read_predictions(path, references, skip_opening):
    return predictions_of(read_texts(path, references), skip_opening)


def texts(path, skip_opening=False):
    return [story.text for story in read_predictions(path, None, skip_opening)]


FORMATS = {
    "list.json": json.dumps(TEXTS, indent=1, ensure_ascii=False),
    "wrapped.json": json.dumps({"stories": [text or None for text in TEXTS]}),
    "records.jsonl": lines({"Story": text} for text in TEXTS),
    "generated.txt": lines(map(generated, TEXTS)),
    "lines.txt": "\n".join(TEXTS) + "\n\n",
    "test.wp_target": "\n".join(TEXTS),
    "marked.txt": "".join(f"title <EOT> a\tb <EOL> {text}\n" for text in TEXTS),
    "table.csv": "id;story\n" + "".join(f"{at};{text}\n" for at, text in enumerate(TEXTS)) + ";\n",
    "column.csv": "story\n" + "".join(f'"{text}"\n' for text in TEXTS),
}
SAVED = {
    "plain": str.encode,
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "gzip": lambda text: gzip.compress(text.encode()),
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("name", FORMATS)
def test_texts_are_read_as_they_stand(file, name, saved):
    assert texts(file(name, SAVED[saved](FORMATS[name]))) == TEXTS


@pytest.mark.parametrize(
    ("name", "content", "title", "prompt"),
    [
        ("a.jsonl", lines([{"prompt": "Keys?", "text": "Al ran. He fell."}]), None, "Keys?"),
        ("a.csv", "title,story\nKeys,Al ran. He fell.\n", "Keys", None),
        ("a.txt", "Keys <EOT> run <EOL> Al ran. He fell.\n", "Keys", None),
        ("a.wp_target", "Al ran. He fell.\n", None, "Keys?"),
    ],
    ids=["jsonl", "csv", "plan-and-write", "writing prompts"],
)
def test_a_text_comes_with_its_input_and_reference(file, name, content, title, prompt):
    file("a.wp_source", "Keys?\n")
    [story] = read_texts(file(name, content), references=file("b.txt", "Bo hid.\n"))
    assert (story.title, story.prompt, story.reference.text) == (title, prompt, "Bo hid.")
    assert story.sentences == ["Al ran.", "He fell."]


def test_parquet_is_read_as_it_stands(tmp_path):
    pyarrow.parquet.write_table(pyarrow.table({"text": TEXTS}), tmp_path / "a.parquet")
    assert texts(tmp_path / "a.parquet") == TEXTS


def test_a_workbook_is_read_as_a_corpus_with_a_warning(tmp_path, capsys):
    book = openpyxl.Workbook()
    for row in [["id", "story"], [1, "Al ran. He fell."], [2, None], [3, "Bo hid. We left."]]:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    assert texts(tmp_path / "a.xlsx", skip_opening=True) == ["He fell.", "", "We left."]
    assert "read as a corpus" in capsys.readouterr().err


def test_blank_lines_between_all_stories_only_separate_them(file):
    assert texts(file("a.txt", "One.\n\nTwo.\n\nThree.\n\n")) == ["One.", "Two.", "Three."]


def test_a_last_blank_line_is_a_story_if_it_has_a_reference(file, capsys):
    written = read_predictions(file("a.txt", "One.\n\n\n"), file("b.txt", "A.\nB.\n"), False)
    assert [(story.text, story.reference) for story in written] == [("One.", "A."), ("", "B.")]
    assert "1 of 2 stories, the first at line 2" in capsys.readouterr().err


def test_the_opening_ends_at_a_stop_before_a_space_or_with_the_first_sentence(file):
    items = ["It cost $1.50! We paid. Done.", {"sentences": ["Dr. Li ran.", "We hid."]}, "Alone."]
    path = file("a.json", json.dumps(items))
    written = read_predictions(path, path, skip_opening=True)
    assert [story.text for story in written] == ["We paid. Done.", "We hid.", ""]
    assert all(story.reference == story.text for story in written)


@pytest.mark.parametrize("inputs", [1, 2])
def test_the_stories_of_one_line_share_its_reference(file, inputs):
    path = file("a.json", lines([generated("a", "b"), generated("c")][:inputs]))
    written = read_predictions(path, file("b.json", json.dumps(["x", "y"][:inputs])), False)
    assert [story.text + story.reference for story in written] == ["ax", "bx", "cy"][: inputs + 1]


def test_an_empty_sentence_keeps_its_event_and_the_opening_counts_only_after_a_prompt(file):
    gap = FLASHBACK | {"sentences": ["Mia opened her door.", "", "She laughed."]}
    path = file("a.jsonl", lines([FLASHBACK, FLASHBACK | {"prompt": "Keys"}, gap, "No plan."]))
    written = read_predictions(path, None, False)
    used = [[True, False], [True, True, False], [False, True], None]
    assert [story.verbs_used for story in written] == used
    assert written[0].judged == ["after", "before"] and written[3].judged is None


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", '["a", "b", "c"]', "has 3 stories and .* has 2 references"),
        ("a.json", "[]", "holds no stories"),
        ("a.json", '["a", 7]', "line 2: 7 stands where text should be"),
        ("a.json", "[" * 5000, "limit of 32 levels"),
        ("a.jsonl", '{"text": "a"}\n{"text": }\n', "line 2 cannot be scored .broken JSON"),
        ("a.jsonl", lines([{"plans": [], "seed": 1}]), "without --plan-only"),
        ("a.jsonl", lines([{"text": "a", "story": "b"}]), "could be the story"),
        ("a.jsonl", lines([FLASHBACK | {"order": ["after"]}]), "3 sentences have 1 order"),
        ("a.csv", "id,story\n1,One.\n2,Two, three.\n", "line 3 cannot be scored"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_refused_and_never_scored_in_part(file, name, content, message):
    with pytest.raises(UserError, match=message):
        read_predictions(file(name, content), file("b.txt", "A.\nB.\n"), False)


def test_the_command_scores_what_generate_prints(analepsis, file):
    path = file("a.jsonl", lines([{"stories": [FLASHBACK] * 2, "seed": 0}]))
    gold = file("b.txt", "Another start. She had left her keys at work. She cried.")
    options = [str(path), "--references", str(gold), "--skip-opening"]
    found = json.loads(analepsis("score", *options, "--json").out)
    expected = {"stories": 2, "bleu_3": 100, "rouge_l": 100, "length": 9, "faithfulness": 50}
    assert found.items() >= (expected | {"labeller_after_accuracy": 50}).items()
    assert "not by people" in analepsis("score", *options).out


def test_an_opening_that_was_copied_from_the_reference_is_not_scored(analepsis, tmp_path):
    (told := tmp_path / "told.txt").write_text(
        "Ann ran home. Dogs bark.\nBo fell down. Cats nap.\n"
    )
    (real := tmp_path / "real.txt").write_text("Ann ran home. She slept.\nBo fell down. He wept.\n")
    command = "score", told, "--references", real, "--json"
    assert json.loads(analepsis(*command).out)["rouge_l"] == 0
    assert json.loads(analepsis(*command, "--keep-opening").out)["rouge_l"] == 60
