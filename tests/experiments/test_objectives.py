import json

import pytest

from experiments import guidance, objectives, tables
from experiments.options import RESULTS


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
def test_both_commands_run_and_do_nothing_twice(
    trained_run, graph_run, tiny_critic, tmp_path, monkeypatch
):
    rows = {
        name: {"objective": name, "steps": 1, "batch_size": 2} for name in ("supervised", "grpo")
    }
    rows["grpo"]["samples"] = 2
    changes = {"START": str(trained_run), "OPENINGS": 2, "ROWS": rows}
    changes["CRITICS"] = dict.fromkeys(objectives.CRITICS, str(tiny_critic))
    for name, value in changes.items():
        monkeypatch.setattr(objectives, name, value)
    given = list(
        map(str, ["--data", graph_run / "data", "--work", tmp_path, "--results", tmp_path])
    )
    objectives.main(["supervised", "grpo:1", *given])
    found = json.loads((tmp_path / "objectives.json").read_text())["rows"]
    assert found["grpo"]["1"]["steps"] == 1 and "second_critic" in found["supervised"]["0"]
    monkeypatch.setattr(objectives, "trained", None)
    objectives.main(["supervised", "grpo:1", *given])

    monkeypatch.setitem(guidance.SIZES, "cpu", 2)
    guidance.main([*given, "--planner", str(graph_run), "--model", str(trained_run)])
    assert "| unguided |" in tables.filled("<!-- guidance guidance -->\n<!-- end -->", tmp_path)
