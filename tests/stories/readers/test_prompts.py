"""Prompts without stories, and the columns that rewards read."""

import json

import pandas
import pytest

from basics.errors import UserError
from stories.corpus import Corpus
from stories.prompt import Prompt
from stories.readers import FoundPrompt, read_rows
from stories.readers.prompts import read_inputs

ROWS = [
    {"prompt": "A kite gets away,\nand “nobody” minds.", "genre": "fable", "words": 120},
    {"prompt": "Soup, but cold.", "genre": "farce", "words": 80},
    {"prompt": "Tea for two", "genre": "007", "words": 60},
]
WRITERS = {
    "a.csv": lambda table, path: table.to_csv(path, index=False),
    "a.tsv": lambda table, path: table.to_csv(path, index=False, sep="\t"),
    "a.xlsx": lambda table, path: table.to_excel(path, index=False),
    "a.parquet": lambda table, path: table.to_parquet(path),
    "a.feather": lambda table, path: table.to_feather(path),
    "a.jsonl": lambda table, path: table.to_json(path, orient="records", lines=True),
    **{
        f"{orient}.json": lambda table, path, orient=orient: table.to_json(path, orient=orient)
        for orient in ("records", "columns", "index", "split")
    },
}


def rows_of(tmp_path, *objects, columns=None):
    (path := tmp_path / "a.jsonl").write_text("".join(json.dumps(o) + "\n" for o in objects))
    return list(read_rows([path], columns))


@pytest.mark.parametrize("name", WRITERS)
def test_every_table_gives_its_prompts_verbatim_with_their_columns(tmp_path, name):
    WRITERS[name](pandas.DataFrame(ROWS), path := tmp_path / name)
    for prompts in ([found.row for found in read_rows([path])], read_inputs(path)):
        assert [
            {"prompt": p.text, **p.columns}.items() >= row.items()
            for p, row in zip(prompts, ROWS, strict=True)
        ] == [True] * 3


@pytest.mark.parametrize("key", ["prompt", "messages"])
def test_messages_stay_messages(tmp_path, key):
    turns = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "A cat."}]
    [found] = rows_of(tmp_path, {key: turns, "n": 1})
    assert found.row == Prompt(text="A cat.", messages=turns, columns={"n": 1})


def test_a_story_keeps_its_system_message_and_its_other_columns(tmp_path):
    turns = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "A cat."}]
    chat = {"messages": [*turns, {"role": "assistant", "content": "It sat. It left."}], "n": 1}
    [found] = rows_of(tmp_path, chat)
    assert (found.row.messages, found.row.columns) == (turns, {"n": 1})
    [again] = rows_of(tmp_path, found.row.model_dump())
    assert again.row == found.row
    [asked] = rows_of(tmp_path, chat, columns="story=none")
    assert asked.row.messages == turns


def test_a_key_that_may_be_the_story_is_not_passed_over_in_silence(tmp_path):
    row = {"prompt": "A cat.", "tale": "It sat on the mat. Then it left."}
    [skipped] = rows_of(tmp_path, row)
    assert "story=KEY" in skipped.detail and "story=none" in skipped.detail
    [found] = rows_of(tmp_path, row, columns="story=none")
    assert isinstance(found, FoundPrompt) and found.row.columns == {"tale": row["tale"]}


def test_prepare_keeps_prompts_that_differ_only_in_a_sign_or_a_column(analepsis, tmp_path):
    rows = [{"prompt": p, "n": n} for p in ("2+2", "2*2", "A cat.", "A dog.") for n in (1, 2, 2)]
    rows_of(tmp_path, *rows)
    assert analepsis("prepare", tmp_path / "a.jsonl", "--out", tmp_path / "data").status == 0
    corpus = Corpus(tmp_path / "data")
    kept = [*corpus.train, *corpus.valid, *corpus.test]
    assert sorted((p.text, p.columns["n"]) for p in kept) == sorted(
        {tuple(r.values()) for r in rows}
    )
    assert [found.row for found in read_rows([tmp_path / "data"])] == kept


def test_inputs_are_lines_unless_a_header_names_them_and_no_row_is_lost(tmp_path):
    (tmp_path / "a.csv").write_text("Ann ran, fast.\n\nBo sang, badly.\n")
    assert read_inputs(tmp_path / "a.csv") == ["Ann ran, fast.", "Bo sang, badly."]
    rows_of(tmp_path, {"prompt": "A cat."}, {"prompt": ""})
    with pytest.raises(UserError, match="line 2: The prompt is empty"):
        read_inputs(tmp_path / "a.jsonl")


@pytest.mark.parametrize(("name", "header"), [("prompts.csv", "prompt\n"), ("prompts.txt", "")])
def test_a_prompt_loses_terminal_colours_and_keeps_its_own_spelling(tmp_path, name, header):
    (file := tmp_path / name).write_text(f"{header}\x1b[32mTell of Zoë’s café.\x1b[0m\n")
    [found] = read_inputs(file, None)
    assert getattr(found, "text", found) == "Tell of Zoë’s café."
