"""Sheets for judges, and their tally. Every answer here is made up by the test."""

import csv
import io
import json
import re
import subprocess
import sys
import zipfile
from collections import Counter
from datetime import datetime
from pathlib import Path

import openpyxl
import pytest
import typer
from typer.testing import CliRunner

from basics.errors import UserError
from stories.human_eval.commands import sheet, tally
from stories.human_eval.tally import cohens_kappa, sign_test

app = typer.Typer()
app.command()(sheet)
app.command()(tally)

ASKED = ["after", "before"]
TWO = "alpha=alpha.jsonl beta=beta.jsonl"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save("alpha.jsonl", [record(n, "sang", order=ASKED) for n in range(6)])
    save("beta.jsonl", [record(n, "slept", order=ASKED) for n in reversed(range(6))])


def record(number, verb, **more):
    sentences = [f"Door {number} opened.", f"The café cat {verb}; twice.", "It ended, at last."]
    return {"sentences": sentences, **more}


def save(name, records):
    Path(name).write_text("".join(json.dumps(each) + "\n" for each in records))


def run(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)


def cells(name):
    if name.endswith(".xlsx"):
        rows = openpyxl.load_workbook(name)["Items"].iter_rows(values_only=True)
        return [[cell or "" for cell in row] for row in rows]
    return list(csv.reader(io.StringIO(Path(name).read_text("utf-8-sig"))))


def table(name):
    rows = cells(name)
    header, *body = rows[[row[0] for row in rows].index("code") :]
    return [dict(zip(header, row, strict=True)) for row in body]


def hand_in(name, rows, delimiter=",", encoding="utf-8"):
    grid = [list(rows[0]), *(list(row.values()) for row in rows)]
    if name.endswith(".xlsx"):
        book = openpyxl.Workbook()
        for row in grid:
            book.active.append(row)
        book.save(name)
    else:
        with Path(name).open("w", encoding=encoding, newline="") as file:
            csv.writer(file, delimiter=delimiter).writerows(grid)


def filled(verdicts, name="s.csv"):
    """For each door, W if alpha is better, L if worse, T for a tie and a dot for no answer."""
    rows = table(name)
    for row in rows:
        verdict, is_alpha = verdicts[int(row["input"].split()[2])], "sang" in row["story"]
        if verdict != ".":
            row["overall rank"] = 2 if verdict == ("L" if is_alpha else "W") else 1
            row["order 1-2"], row["order 2-3"] = "after" if is_alpha else "before", "before"
    return rows


def results(*sheets):
    return json.loads(run(f"tally s.key.json {' '.join(sheets)} --json").stdout)


@pytest.fixture
def study():
    run(f"sheet {TWO} --out s.csv --criteria overall --seed 1")


@pytest.mark.parametrize(
    ("wins", "losses", "p"),
    [(8, 2, 112 / 1024), (2, 8, 112 / 1024), (6, 0, 2 / 64), (5, 5, 1), (0, 0, 1)],
)
def test_sign_test_matches_worked_values(wins, losses, p):
    assert sign_test(wins, losses) == pytest.approx(p)


def test_sign_test_of_a_large_study_nears_the_normal_curve():
    assert sign_test(1044, 956) == pytest.approx(0.0517, abs=2e-4)  # z = 43.5 / sqrt(500)


def test_kappa_matches_worked_values():
    # They agree on 0.7, and would by chance on 0.5 * 0.6 + 0.5 * 0.4.
    assert cohens_kappa(20 * ["yy"] + 5 * ["yn"] + 10 * ["ny"] + 15 * ["nn"]) == pytest.approx(0.4)
    assert cohens_kappa(["yn", "ny"]) == -1
    assert cohens_kappa(["yy", "yy"]) is None


@pytest.mark.parametrize("last", [2, 3])
def test_tied_ranks_share_their_places_and_diversity_is_in_bits(last):
    save("gamma.jsonl", [record(n, "hid") for n in range(6)])
    run(f"sheet {TWO} gamma=gamma.jsonl --out s.csv --criteria overall")
    rows = table("s.csv")
    for row in rows:
        row["overall rank"] = last if "hid" in row["story"] else 1
        row["order 1-2"], row["order 2-3"] = "before", "av"[int(row["input"].split()[2]) % 2]
    hand_in("a.csv", rows)
    found = results("a.csv")
    assert [own["mean"] for own in found["criteria"]["overall"]["systems"].values()] == [
        1.5,
        1.5,
        3,
    ]
    assert found["order"]["alpha"]["diversity"] == 1.5


@pytest.mark.parametrize("name", ["s.csv", "s.xlsx"])
def test_two_judges_give_the_figures_worked_by_hand(name):
    run(f"sheet {TWO} --out {name} --criteria overall")
    hand_in("one.xlsx", filled("WWWWTL", name))
    hand_in("two.csv", filled("WWTLT.", name))
    found = results("one.xlsx", "two.csv")
    [pair] = found["criteria"]["overall"]["pairs"]
    assert (pair["win"], pair["tie"], pair["loss"]) == (50, 25, 25)
    assert (pair["items_won"], pair["items_tied"], pair["items_lost"]) == (3, 2, 1)
    assert pair["p"] == 10 / 16
    assert found["criteria"]["overall"]["systems"]["alpha"]["mean"] == 1.375
    assert found["order"] == {
        "alpha": {"accuracy": 100, "after_accuracy": 100, "diversity": 1, "labels": 22},
        "beta": {"accuracy": 50, "after_accuracy": 0, "diversity": 0, "labels": 22},
    }
    # On five shared items they agree on 3/5, and would by chance on (4 * 2 + 1 * 2) / 25.
    kappas = [(each["on"], each["kappa"], each["answers"]) for each in found["agreement"]]
    assert kappas == [("overall", 0.333, 5), ("order", 1, 20)]
    printed = run("tally s.key.json one.xlsx two.csv").stdout
    assert re.search(r"overall +alpha vs beta +50.0 +25.0 +25.0 +3/2/1 +0.625", printed)


def test_more_judges_of_the_same_items_do_not_shrink_p(study):
    for name in "abc":
        hand_in(f"{name}.csv", filled("WWWWWW"))
    assert results("a.csv", "b.csv", "c.csv")["criteria"]["overall"]["pairs"][0]["p"] == 2 / 64


def test_a_higher_rating_wins_and_a_half_marked_item_has_no_mean():
    save("gamma.jsonl", [record(n, "hid") for n in range(6)])
    run(f"sheet {TWO} gamma=gamma.jsonl --out s.csv --criteria coherence --rate coherence")
    rows = table("s.csv")
    for row in rows:
        unread = "hid" in row["story"] and "Door 0" in row["story"]
        row["coherence rating"] = "" if unread else 5 if "sang" in row["story"] else 2
    hand_in("a.csv", rows)
    found = results("a.csv")["criteria"]["coherence"]
    assert found["systems"]["alpha"] == {"mean": 5, "mean_as_written": 5, "items": 5}
    assert [pair["items_won"] for pair in found["pairs"]] == [6, 5, 0]


def test_stories_are_matched_by_input_and_shuffled_by_the_seed():
    save("alpha.jsonl", [record(n, "sang") for n in range(200)])
    save("beta.jsonl", [record(n, "slept") for n in reversed(range(200))])
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        run(f"sheet {TWO} --out {name}.csv --seed {seed} --limit 100")
    rows = table("a.csv")
    assert len(rows) == 200 and rows == table("b.csv")
    assert {row["input"] for row in rows} != {row["input"] for row in table("c.csv")}
    assert all(row["input"].removeprefix("Input: ") in row["story"] for row in rows)
    assert 35 < Counter(row["code"][-1] for row in rows if "sang" in row["story"])["A"] < 65


def test_nothing_on_the_sheet_tells_the_systems_apart():
    text = "door {} opened . the café cat did n't say `` no '' . it ended , at last ."
    Path("beta.txt").write_text("\n".join(text.format(n) for n in range(6)), "utf-8")
    same = ["The café  cat didn’t say “no”.", "It ended, at last."]
    save(
        "alpha.jsonl",
        [{"sentences": [f"Door {n} opened.", *same], "order": ASKED} for n in range(6)],
    )
    run("sheet ours=alpha.jsonl theirs=beta.txt --out s.xlsx --seed 987654")
    rows = cells("s.xlsx")[1:]
    assert [row[1:] for row in rows[::2]] == [row[1:] for row in rows[1::2]]
    assert all(row[-2:] == ["", ""] for row in rows)
    with zipfile.ZipFile("s.xlsx") as book:
        assert not re.search(
            rb"ours|theirs|jsonl|beta|987654", b"".join(map(book.read, book.namelist()))
        )


@pytest.mark.parametrize("name", ["s.csv", "s.xlsx"])
def test_cells_stay_text(name):
    texts = ["=1+1 a", "+1 b", "-1 c", "@A1", "\t=d", "\r=e", "1/2", "007", "TRUE", "f;=1+1"]
    texts += ["g\x00\x0b\x1f\ufffe\ud800", "h_x000D_"]
    save("a.jsonl", [{"title": text, "text": f"{text} Words."} for text in texts])
    run(f"sheet a=a.jsonl b=a.jsonl --out {name}")
    assert {"Input: 1/2", "Input: 007", "Input: =1+1 a"} < {row["input"] for row in table(name)}
    for cell in (cell for row in cells(name) for cell in row if cell):
        assert re.match(r"[A-Za-z]{2}|\[", cell)
        assert not re.search("[\x00-\x09\x0b-\x1f\ufffe]", cell)
    if name == "s.csv":
        assert b";=" not in Path(name).read_bytes()
    else:
        with zipfile.ZipFile(name) as book:
            assert b"<f>" not in book.read("xl/worksheets/sheet2.xml")


def test_titles_that_recur_and_files_that_name_no_inputs_are_aligned():
    titles = ["Rain", "Snow", "Rain"]
    save(
        "a.jsonl", [{"title": t, "text": f"Cat {n}.", "phrases": []} for n, t in enumerate(titles)]
    )
    save("b.jsonl", [{"stories": [{"text": f"Dog {n}."}], "seed": 1} for n in range(3)])
    run("sheet a=a.jsonl b=b.jsonl --out s.csv")
    found = {(row["item"], row["input"], row["story"][-2]) for row in table("s.csv")}
    assert sorted(each[1:] for each in found) == sorted(
        (f"Input: {title}", str(n)) for n, title in enumerate(titles)
    )


def test_plans_are_shown_in_a_form_that_every_system_has():
    save("a.jsonl", [{"plans": [{"phrases": ["leav"], "words": ["leave"]}], "seed": 1}])
    save("b.jsonl", [{"plans": [{"phrases": ["arriv"]}], "seed": 1}])
    Path("titles.txt").write_text("Trains\n")
    run("sheet a=a.jsonl b=b.jsonl --inputs titles.txt --out s.csv")
    run("sheet a=a.jsonl b=a.jsonl --inputs titles.txt --out t.csv")
    assert {row["plan"] for row in table("s.csv")} == {"[1] leav", "[1] arriv"}
    assert {row["plan"] for row in table("t.csv")} == {"[1] leave"}
    assert list(table("s.csv")[0])[4:] == ["relevance rank", "coherence rank"]
    with pytest.raises(UserError, match="holds plans and alpha"):
        run("sheet a=a.jsonl b=alpha.jsonl --out u.csv")


def test_other_inputs_are_refused_unless_the_common_ones_are_wanted():
    save("beta.jsonl", [record(n, "slept") for n in (0, 1, 2, 3, 9)])
    with pytest.raises(UserError, match=r"beta.jsonl has 1 of 5 .*'Door 9 opened.' at line 5"):
        run(f"sheet {TWO} --out s.csv")
    run(f"sheet {TWO} --out s.csv --common")
    assert len(table("s.csv")) == 8


def test_titled_stories_are_not_paired_with_stories_from_other_openings():
    save("gold.jsonl", [record(n, "hid", title=f"Cat {n}") for n in range(10, 16)])
    with pytest.raises(UserError, match="share no titles, prompts or opening"):
        run("sheet gold=gold.jsonl alpha=alpha.jsonl --out s.csv")


def test_flashbacks_picks_the_items_and_no_order_drops_the_labels():
    save("a.jsonl", [record(0, "hid", order=ASKED), record(1, "hid", order=["before"] * 2)])
    run("sheet a=a.jsonl b=a.jsonl --out s.csv --flashbacks --no-order")
    rows = table("s.csv")
    assert {row["input"] for row in rows} == {"Input: Door 0 opened."}
    assert "order 1-2" not in rows[0]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("a=alpha.jsonl --out s.csv", "from 2 to 26"),
        ("alpha.jsonl beta.jsonl --out s.csv", "not NAME=FILE"),
        ("a=alpha.jsonl a=beta.jsonl --out s.csv", "own name"),
        ("a=alpha.jsonl b=none.jsonl --out s.csv", "none.jsonl"),
        ("a=alpha.jsonl b=old.csv --out s.csv", "list them in --inputs"),
        ("a=old.csv b=old.csv --inputs alpha.jsonl --out s.csv", "answers 1 inputs"),
        (f"{TWO} --out s.ods", "xlsx or .csv"),
        (f"{TWO} --out old.csv", "already exists"),
        (f"{TWO} --out s.csv --key old.csv", "already exists"),
        (f"{TWO} --out s.csv --key s.csv", "same file"),
        (f"{TWO} --out s.csv --criteria =1", "cannot take"),
        (f"{TWO} --out s.csv --rate coherance", "Did you mean 'coherence'"),
    ],
)
def test_a_refused_sheet_writes_nothing(line, message):
    Path("old.csv").write_text("story\nIt was kept.\n")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    with pytest.raises(UserError, match=message):
        run(f"sheet {line}")
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    ("name", "delimiter", "encoding"),
    [
        ("b.csv", ";", "cp1252"),
        ("b.txt", "\t", "utf-16"),
        ("b.csv", ",", "utf-8-sig"),
        ("b.xlsx", "", ""),
    ],
)
def test_sheets_are_read_as_people_save_them(study, name, delimiter, encoding):
    rows = filled("WWLT.W")
    hand_in("a.csv", rows)
    untidy = []
    for at, row in enumerate(sorted(rows, key=lambda row: row["story"])):
        rank = row["overall rank"]
        row["overall rank"] = rank and [f"{rank}.0", f" {rank},0\xa0", float(rank)][at % 3]
        row["order 1-2"], row["order 2-3"] = f" {row['order 1-2'].upper()}", row["order 2-3"][:1]
        untidy.append({"My notes": "hm; 3", **{f" {k.title()}": row[k] for k in reversed(row)}})
    hand_in(name, untidy, delimiter, encoding)
    assert results(name) | {"judges": 0} == results("a.csv") | {"judges": 0}


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
def test_every_bad_cell_is_named(study, name):
    rows = filled("WWWWWW")
    rows[0]["overall rank"], rows[1]["overall rank"] = 3, datetime(2024, 1, 2)
    rows[2]["order 2-3"], rows[3]["code"], rows[5]["code"] = "later", "", rows[4]["code"]
    hand_in(name, rows)
    with pytest.raises(UserError) as error:
        results(name)
    assert all(line.startswith(name) for line in str(error.value).splitlines())
    places = re.findall(r"row (\d+), column (\w)", str(error.value))
    assert places == [("2", "E"), ("3", "E"), ("4", "G"), ("5", "A"), ("7", "A")]


def test_wrong_files_are_refused(study):
    run(f"sheet {TWO} --out other.csv --criteria overall --seed 1 --limit 5")
    hand_in("a.csv", filled("WWWWWW"))
    hand_in("cut.csv", [dict(list(row.items())[:-1]) for row in filled("WWWWWW")])
    Path("broken.xlsx").write_bytes(b"PK\x03\x04 and no more")
    for line, message in {
        "other.key.json a.csv": "belongs to another key",
        "a.csv s.key.json": "a.csv is not a key",
        "s.key.json s.csv": "has no answers",
        "s.key.json a.csv ./a.csv": "given twice",
        "s.key.json cut.csv": "no columns headed 'order 2-3'",
        "s.key.json alpha.jsonl": "no row of headings",
        "s.key.json broken.xlsx": "is damaged",
    }.items():
        with pytest.raises(UserError, match=message):
            run(f"tally {line}")


def test_the_commands_import_little_until_they_run():
    code = "import sys, stories.human_eval.commands; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parents[3])
    assert not {b"numpy", b"openpyxl", b"pydantic", b"torch", b"ray"} & set(loaded.split())
