import pytest

from stories.readers import given_parts


def parts_of(folder, names, *paths):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("Al ran. He fell.")
    parts = given_parts([folder / path for path in paths] or [folder])
    return {part: [str(p.relative_to(folder)) for p in paths] for part, paths in parts.items()}


@pytest.mark.parametrize(
    "names",
    [
        [f"data/{part}-00000-of-00001-0af3.parquet" for part in ("train", "validation", "test")],
        ["roc_train.csv", "roc_val.csv", "roc_test.csv"],
        ["TalesV2-train.txt", "TalesV2-valid.txt", "TalesV2-test.txt"],
        ["roc.train", "roc.dev", "roc.test"],
        ["talesTrain.jsonl.gz", "cloze_test_val.csv", "test2016.csv"],
        ["train_test_split/train.csv", "train_test_split/eval.csv", "train_test_split/test.csv"],
    ],
    ids=lambda names: names[0],
)
def test_files_that_are_named_for_their_parts(tmp_path, names):
    expected = {part: [name] for part, name in zip(("train", "valid", "test"), names, strict=True)}
    assert parts_of(tmp_path, [*names, "README.md", "train.py"]) == expected
    assert parts_of(tmp_path, names, *names) == expected


def test_a_folder_names_the_part_of_all_its_files(tmp_path):
    names = ["tales/train/the_test.txt", "tales/train/night_train.txt", "tales/test/a.txt"]
    assert parts_of(tmp_path, names) == {"train": ["tales/train"], "test": ["tales/test"]}


@pytest.mark.parametrize(
    "names",
    [
        ["night_train.txt", "the_test.txt", "fox.txt", "goose.txt"],
        ["training_wheels.txt", "contest.txt", "valley.txt"],
        ["train-00000-of-00002.parquet", "train-00001-of-00002.parquet"],
    ],
    ids=lambda names: names[0],
)
def test_what_is_no_split(tmp_path, names):
    assert parts_of(tmp_path, names) == {}


def test_no_file_that_the_user_names_is_left_out(tmp_path, capsys):
    names = ["a_train.csv", "a_test.csv", "more.csv"]
    assert parts_of(tmp_path, names, *names)["train"] == ["a_train.csv", "more.csv"]
    assert "Added to train: more.csv" in capsys.readouterr().err


def test_other_kinds_of_file_do_not_hide_a_split(tmp_path):
    names = ["roc_train.csv", "roc_test.csv", "words.txt", "counts.json"]
    assert parts_of(tmp_path, names) == {"train": names[:1], "test": names[1:2]}


def test_a_file_beside_the_held_out_ones_is_for_training(tmp_path):
    names = ["stories.csv", "valid.csv", "test.csv"]
    expected = {"train": names[:1], "valid": names[1:2], "test": names[2:]}
    assert parts_of(tmp_path, names) == expected
    assert parts_of(tmp_path, ["train.csv"])["train"] == ["stories.csv", "train.csv"]
