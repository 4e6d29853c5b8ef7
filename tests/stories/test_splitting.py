import json

import openpyxl
import pytest

from basics.errors import UserError
from stories.preparation import Sources, gather
from stories.story import Story


def tale(number):
    return f"Ida counted {number} hens. Then she went home."


def parts_of(path, **options):
    with gather(Sources([path], **options)) as gathered:
        gathered.spool.seek(0)
        return list(
            zip(map(Story.model_validate_json, gathered.spool), gathered.parts, strict=True)
        )


def table(path, header, rows):
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
    return path


@pytest.mark.parametrize("count", [1, 2, 3, 5, 12])
def test_a_small_corpus_has_stories_in_every_part_that_it_can(tmp_path, count):
    file = table(tmp_path / "a.csv", "story", [[tale(n)] for n in range(count)])
    for seed in range(20):
        found = {part for _, part in parts_of(file, seed=seed)}
        assert found == set(["train", "valid", "test"][:count])
    assert "test" not in {part for _, part in parts_of(file, split="9:1:0")}


def test_stories_that_share_a_prompt_share_a_part(tmp_path):
    rows = [[f"Hens of farm {n % 12}.", tale(n)] for n in range(60)]
    found = parts_of(table(tmp_path / "a.csv", "prompt,story", rows))
    assert len({(story.prompt, part) for story, part in found}) == 12
    assert len({part for _, part in found}) == 3


@pytest.mark.parametrize("others", [0, 4])
def test_a_prompt_that_most_stories_have_leaves_them_for_training(tmp_path, others):
    rows = [["Write." if n >= others else f"Farm {n}.", tale(n)] for n in range(40)]
    for seed in range(30):
        found = parts_of(table(tmp_path / "a.csv", "prompt,story", rows), seed=seed)
        parts = [part for _, part in found]
        assert len(set(parts)) == 3 and parts.count("train") >= 28


def as_column(folder, parts):
    rows = [[n, told, name] for name, own in parts.items() for n, told in enumerate(own)]
    return table(folder / "a.csv", "id,text,Split", rows)


def as_lists(folder, parts):
    (folder / "a.json").write_text(json.dumps(parts))
    return folder / "a.json"


def as_objects(folder, parts):
    return as_lists(folder, {name: [{"text": t} for t in own] for name, own in parts.items()})


def as_sheets(folder, parts):
    book = openpyxl.Workbook()
    for name, own in parts.items():
        sheet = book.create_sheet(name)
        for row in ["story", *own]:
            sheet.append([row])
    book.save(folder / "a.xlsx")
    return folder / "a.xlsx"


@pytest.mark.parametrize("save", [as_column, as_lists, as_objects, as_sheets])
def test_a_split_inside_one_file_is_kept_unless_another_is_asked_for(tmp_path, save):
    file = save(tmp_path, {"test": [tale(0), tale(1)], "Train": [tale(2)], "dev": [tale(3)]})
    found = [(story.text, part) for story, part in parts_of(file)]
    assert found == list(zip(map(tale, range(4)), ["test", "test", "train", "valid"], strict=True))
    assert {part for _, part in parts_of(file, split="1:0:0")} == {"train"}


def test_a_split_that_has_no_known_name_is_refused_only_beside_others(tmp_path):
    file = as_column(tmp_path, {"train": [tale(0)], "test": [tale(1)], "holdout": [tale(2)]})
    with pytest.raises(UserError, match="line 4: the split 'holdout'"):
        parts_of(file)
    assert len(parts_of(file, columns="split=none,id=none")) == 3
    folds = table(tmp_path / "b.csv", "text,split", [[tale(n), n] for n in range(3)])
    assert len({part for _, part in parts_of(folds)}) == 3


@pytest.mark.parametrize("instructions", [2, 3])
def test_a_few_instructions_do_not_take_a_third_of_the_stories(stories, tmp_path, instructions):
    rows = [{"prompt": f"Tale {n % instructions}!", "story": s.text} for n, s in enumerate(stories)]
    (tmp_path / "a.json").write_text(json.dumps(rows))
    with gather(Sources([tmp_path / "a.json"])) as gathered:
        assert gathered.parts.count("train") > 0.85 * len(rows) and len(set(gathered.parts)) == 3
