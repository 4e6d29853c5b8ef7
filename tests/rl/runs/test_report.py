import json
import math
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
import yaml

from basics.errors import UserError
from rl.runs.report import write_report
from rl.runs.report.curves import POINTS, combine
from rl.runs.report.experiments import group_runs
from rl.runs.report.records import Series, read_runs

MARKUP = r'<img src="http://127.0.0.1:9/x"><script>document.title = "ran"</script> $\oops{$'
SAMPLE = {
    "input": "Mia was locked out.",
    "sentences": ["Mia was locked out.", "She knocked.", "She had lost her keys."],
    "events": [
        {"arg0": "Mia", "verb": verb, "arg1": ""} for verb in ("was", "knocked", "had lost")
    ],
    "order": ["before", "after"],
}
PLAN = {"gold": ["One.", "Two.", "Three."], "transport": [[0.4, 0.1], [0.15, 0.35]]}


def journal(path, lines):
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))


def usual(step):
    return {"loss/story": 4 / step, "reward/mean": -1.0, "time/step": 0.5}


@pytest.fixture
def make_run(tmp_path):
    def make(name, made=4, metrics=usual, samples=(SAMPLE,), best=20.0, kind="bpot", **config):
        run = tmp_path / name
        (run / "model").mkdir(parents=True)
        config = {"steps": made, "batch_size": 8, "seed": 0} | config
        (run / "config.yaml").write_text(yaml.safe_dump(config))
        (run / "run.json").write_text(json.dumps({"format": 1, "kind": kind, "data": "d"}))
        manifest = {"format": 1, "kind": kind, "config": config, "metrics": {"valid/ppl": best}}
        (run / "model" / "manifest.json").write_text(json.dumps(manifest))
        if made:
            journal(run / "metrics.jsonl", ({"step": n} | metrics(n) for n in range(1, made + 1)))
            journal(run / "samples.jsonl", ({"step": made} | sample for sample in samples))
        return run

    return make


@pytest.fixture
def report(tmp_path):
    def write(*runs):
        write_report(runs, tmp_path / "report.html")
        return (tmp_path / "report.html").read_text()

    return write


def charts(page):
    return re.findall(r'role="img" aria-label="(\S+) by step', page)


def test_the_keys_that_there_are_get_drawn(make_run, report):
    more = {"reward/graph": 1, "ot/diagonal": 0.5, "ot/plan_entropy": 0.8, "valid/ppl": 9}
    page = report(make_run("a", metrics=lambda step: usual(step) | more | {"data/cut": 0}))
    assert set(charts(page)) == {"loss/story", "reward/mean", "throughput", "time/step", *more}
    assert "throughput by step: a goes from 16 to 16" in page


def test_seeds_and_placements_form_one_group(make_run, report):
    runs = [
        make_run("ot-0", best=10.0, epochs=2),
        make_run("ot-1", best=14.0, epochs=2.0, seed=1, learners=2, checkpoint_every=7),
        make_run("plain", best=30.0, reward="story", threads=1, gradient_accumulation=2),
    ]
    groups = group_runs(read_runs(runs))
    assert [group.name for group in groups] == ["ot-*", "plain"]
    assert [group.differences for group in groups] == [{"reward": "ot"}, {"reward": "story"}]
    assert "12.00 ± 2.83" in report(*runs)


def test_other_data_at_the_same_path_is_another_group(make_run):
    runs = [make_run("a"), make_run("b")]
    (runs[1] / "run.json").write_text(json.dumps({"format": 1, "kind": "bpot", "data": "e"}))
    assert [g.differences for g in group_runs(read_runs(runs))] == [
        {"data hash": "d"},
        {"data hash": "e"},
    ]


def test_runs_of_one_name_are_told_apart_and_none_counts_twice(make_run):
    first, second = make_run("x/run"), make_run("y/run")
    assert [run.name for run in read_runs([first, second, first / "model"])] == ["x/run", "y/run"]


def test_a_shorter_run_counts_only_where_it_has_steps():
    short = Series(np.array([1.0, 3.0]), np.array([0.0, 2.0]))
    curve = combine([short, Series(np.arange(1.0, 5.0), np.full(4, 4.0))])
    assert curve.mean.tolist() == [2, 2.5, 3, 4]
    assert curve.whole.tolist() == [True, True, True, False]
    assert curve.spread[[0, 3]] == pytest.approx([math.sqrt(8), 0])


def test_a_long_run_is_thinned(make_run, report):
    run = make_run("long", made=100_000, metrics=lambda step: {"loss/story": step % 2})
    curve = combine([read_runs([run])[0].series["loss/story"]])
    assert curve.mean == pytest.approx([0.5] * POINTS)
    assert len(report(run)) < 100_000


def test_a_run_in_progress_with_torn_lines(make_run, report):
    run = make_run("a", steps=50)
    shutil.rmtree(run / "model")
    for name in ("metrics.jsonl", "samples.jsonl"):
        with (run / name).open("ab") as file:
            file.write('{"step": 5, "input": "é'.encode()[:-1])
    page = report(run)
    assert "at step 4 of 50" in page and "no validated model" in page and "She knocked." in page
    assert "Damaged" not in page


def test_damage_within_a_journal_is_told(make_run, report):
    run = make_run("a", samples=[SAMPLE, {"sentences": 3}])
    (run / "metrics.jsonl").write_text('\0\0\n[]\n{"step": 4, "loss/story": 1}\n')
    page = report(run)
    assert "metrics.jsonl are left out: 2" in page and "sentences cannot be read" in page


def test_values_that_are_not_finite_are_left_out_and_told(make_run, report):
    def metrics(step):
        story = [1.0, math.nan, 1e308, None][step - 1]
        return {"loss/story": story, "loss/ot": math.inf, "time/step": 0}

    broken = SAMPLE | PLAN | {"transport": [[math.nan] * 2] * 2}
    page = report(make_run("a", metrics=metrics, best=None, samples=[broken]), make_run("b"))
    assert "loss/story (3, from step 2)" in page and "20.00 (1 of 2 runs)" in page
    assert "loss/ot" not in charts(page) and not re.search(r"\b(nan|inf)\b", page)


def test_only_the_latest_samples_show(make_run, report):
    run = make_run("a", samples=[{"step": 2, "sentences": ["An early try."]}, SAMPLE])
    page = report(run)
    assert "An early try." not in page and "hold no transport plan" in page


def test_each_kind_of_sample(make_run, report):
    pretraining = {
        "events": SAMPLE["events"],
        "order": ["before"] * 2,
        "gold_order": SAMPLE["order"],
    }
    phrases = {"input": "Lost keys", "phrases": ["(not)open", None], "sentences": ["A.", "B."]}
    page = report(
        make_run("pre", kind="pretrain", samples=[pretraining]),
        make_run("graph", kind="graphplan", samples=[phrases]),
        make_run("no-plan", samples=[SAMPLE | {"events": None, "transport": None}]),
    )
    assert "predicted before, but the story has after" in page
    assert "<h3>Lost keys</h3>" in page and "(not)open" in page and "None" not in page


def test_a_planner_alone_has_a_table_and_no_curves(make_run, report):
    page = report(make_run("a", made=0, kind="graphplan", writer={"steps": 0}))
    assert "trains no writer" in page and "20.00" in page and not charts(page)


def test_a_model_stands_for_its_run_or_for_itself(make_run, report, tmp_path):
    run = make_run("a")
    assert report(run / "model") == report(run)
    page = report((run / "model").rename(tmp_path / "moved"))
    assert "a model without its run" in page and "20.00" in page


def test_what_is_no_run_is_refused(make_run, report, tmp_path):
    run = make_run("runs/a")
    mistakes = {
        tmp_path / "nowhere": "does not exist",
        tmp_path: "is not a run, which is a folder with config.yaml",
        run / "config.yaml": "is not a run",
        run.parent: "holds some",
    }
    for path, words in mistakes.items():
        with pytest.raises(UserError, match=words):
            report(run, path)
    assert not (tmp_path / "report.html").exists()


def test_only_an_earlier_report_is_replaced(make_run, report, tmp_path):
    first, second = make_run("first"), make_run("second")
    assert report(first) != report(second)
    config = (first / "config.yaml").read_text()
    for out, words in {
        first / "config.yaml": "is not a report",
        first: "is a folder",
        first / "config.yaml" / "report.html": "Cannot write",
    }.items():
        with pytest.raises(UserError, match=words):
            write_report([first], out)
    assert (first / "config.yaml").read_text() == config


def test_it_needs_neither_torch_nor_ray():
    code = "import sys, rl.runs.report; sys.exit(bool({'torch', 'ray'} & sys.modules.keys()))"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_in_a_phone_browser(make_run, report, tmp_path, browser):
    sample = SAMPLE | PLAN | {"input": MARKUP, "gold": ["One.", MARKUP, "w" * 200]}
    report(
        make_run("<i>$a$", samples=[sample], metrics=lambda n: usual(n) | {f"reward/{MARKUP}": n}),
        make_run("b", model=MARKUP),
    )
    with browser.new_context(viewport={"width": 360, "height": 740}) as context:
        page, requests = context.new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "report.html").as_uri())

        assert requests == [page.url]
        assert page.locator("script, img").count() == 0
        assert page.locator("#samples h3").inner_text() == MARKUP
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        assert page.locator(".chart svg").first.bounding_box()["width"] > 250
        flashbacks = page.locator("#samples details[open] .flashback .sentence")
        assert flashbacks.all_inner_texts() == ["She had lost her keys."]
        rows = [row.split() for row in page.locator(".heat tr").all_inner_texts()]
        assert rows == [
            ["Event", "2", "3"],
            ["2.", "Mia", "knocked", "80", "20"],
            ["3.", "Mia", "had", "lost", "30", "70"],
        ]
