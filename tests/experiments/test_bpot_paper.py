import json

import pytest

import analepsis as api
from experiments import tables
from experiments.bpot_paper import __main__ as command
from experiments.bpot_paper import objectives, sizes
from experiments.options import RESULTS

TINY = sizes.Size(
    model="tiny",
    shared={"ray": False, "valid_size": 1, "batch_size": 2, "samples": 2},
    warm={"steps": 2},
    pretraining={"steps": 1},
    run={"steps": 1},
    stories=3,
    flashback_stories=2,
    openings=2,
)


def test_the_page_shows_the_stored_results():
    page = tables.PAGE.read_text("utf-8")
    assert tables.filled(page) == page, "run python -m experiments.tables"
    shown = {found[2] for found in tables.BLOCK.finditer(page)}
    assert shown == {file.stem for file in RESULTS.glob("*.json")}


def test_a_difference_is_held_against_the_spread_of_all_repeated_rows():
    # Their spread is 1, so one run is told from three at 2.776 * sqrt(4 / 3) = 3.205.
    groups = [[1, 2, 3], [11, 12, 13]]
    assert tables.exceeds_noise([5.3], groups[0], [*groups, [5.3]])
    assert not tables.exceeds_noise([5.1], groups[0], [*groups, [5.1]])


@pytest.mark.slow
def test_both_commands_run_and_do_nothing_twice(tmp_path, monkeypatch):
    monkeypatch.setitem(sizes.SIZES, "cpu", TINY)
    monkeypatch.setattr(objectives, "SEEDS", 2)
    small = {"epochs": 1, "lda_iterations": 5, "width": 16}
    graph = api.graphplan(out=tmp_path / "graph", planner=small, writer={"steps": 0})
    given = [
        "--data",
        graph / "data",
        "--planner",
        graph,
        "--work",
        tmp_path,
        "--results",
        tmp_path,
    ]
    given = list(map(str, given))
    command.main(["objectives", *given])
    first = json.loads((tmp_path / "bpot_objectives.json").read_text())
    assert len(first["rows"]["weighted"]) == 2 and "test" not in first["rows"]["anchor=0.2"][0]

    monkeypatch.setattr(objectives, "_judged", None)
    command.main(["objectives", *given])
    assert json.loads((tmp_path / "bpot_objectives.json").read_text())["rows"] == first["rows"]
    command.main(["guidance", *given, "--model", str(tmp_path / "objectives/warm")])
    page = "".join(f"<!-- bpot_{n} {n} -->\n<!-- end -->" for n in ("objectives", "guidance"))
    assert all(row in tables.filled(page, tmp_path) for row in ("| `eta=0` |", "| unguided |"))
