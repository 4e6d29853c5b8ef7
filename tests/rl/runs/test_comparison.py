import json
import random
from pathlib import Path

import pytest

from rl.runs.held_out import default_data
from stories.metrics.comparison import differences
from stories.metrics.measures import Prediction, metrics_of


def drawn(seed, lift=0.0):
    """Each input has a difficulty that both systems share, and that pairing must cancel."""
    chance, words = random.Random(seed), list("abcdefghijklmnop")
    return metrics_of(
        [
            Prediction(
                " ".join(chance.choices(words, k=chance.randint(6, 14))),
                verbs_used=[chance.random() < 0.8 for _ in range(4)],
                critic=number % 10 + chance.gauss(lift, 0.5),
            )
            for number in range(60)
        ]
    )


def test_about_one_difference_in_twenty_is_found_by_chance_and_a_planted_one_is(monkeypatch):
    monkeypatch.setattr("stories.metrics.intervals.RESAMPLES", 2)
    found = [d for n in range(60) for d in differences(drawn(n), drawn(1000 + n)).values()]
    assert 0.02 < sum(difference.is_clear for difference in found) / len(found) < 0.08
    planted = differences(drawn(0), drawn(1, lift=0.4))["critic"]
    assert 0 < planted.low < 0.4 < planted.high and planted.b_wins > 0.6 > planted.a_wins


def write(path, stories):
    path.write_text("".join(json.dumps({"sentences": told}) + "\n" for told in stories))
    return path


def test_two_files_are_compared_and_shown_side_by_side(analepsis, stories, tmp_path):
    told = [story.sentences for story in stories[:12]]
    good = write(tmp_path / "good.jsonl", told)
    bad = write(tmp_path / "bad.jsonl", [[s[0], s[1], s[1], "<b>End</b>."] for s in told])
    found = json.loads(analepsis("compare", bad, good, "--json", "--save", tmp_path / "c.json").out)
    critic = found["metrics"]["critic"]
    assert found["count"] == 12 and critic["low"] > 0 and critic["b_wins"] == 1
    assert critic["difference"] == pytest.approx(critic["b"] - critic["a"])
    assert found["metrics"]["repeat_3"]["b_wins"] > 0.8  # Fewer repeats win.
    assert "no difference to see" in analepsis("compare", good, good).out

    assert analepsis("report", tmp_path / "c.json", "--out", tmp_path / "page.html").status == 0
    page = (tmp_path / "page.html").read_text()
    assert page.count('class="pair"') == 12 and "B is better" in page and "<b>End" not in page
    fewer = write(tmp_path / "fewer.jsonl", told[:3])
    assert analepsis("compare", good, fewer).refused("12 stories", "has 3")
    assert "too few" in analepsis("compare", fewer, fewer).out


def test_models_get_the_same_inputs_and_seeds(analepsis, trained_run, stories, tmp_path):
    data = write(tmp_path / "data.jsonl", [story.sentences[:2] for story in stories[:5]])
    options = "--data", data, "--json", "--flashback-share", 1
    same = json.loads(analepsis("compare", trained_run, trained_run, *options).out)
    assert same["count"] == 5 and {m["difference"] for m in same["metrics"].values()} == {0}
    assert same["metrics"]["labeller_after_accuracy"]["count"] == 5

    saved = tmp_path / "saved.json"
    assert analepsis("compare", trained_run, data, "--save", saved).status == 0
    pairs = json.loads(saved.read_text())["pairs"]
    assert [p["a"]["sentences"][0] for p in pairs] == [p["b"]["sentences"][0] for p in pairs]


def test_the_default_data_is_that_of_either_model(trained_run):
    bundled = Path("starter-sft")
    assert default_data(bundled, trained_run) == (trained_run / "data").resolve()
    assert default_data(bundled, bundled) is None


def test_a_file_is_measured_as_the_model_that_it_is_compared_with(
    analepsis, trained_run, stories, tmp_path
):
    """The model takes openings, so the file's titles and first sentences count for neither."""
    told = [story.sentences[:2] for story in stories[:5]]
    rows = [{"title": "A day", "sentences": own, "order": ["after"]} for own in told]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    found = json.loads(analepsis("compare", tmp_path / "a.jsonl", trained_run, "--json").out)
    words = sum(len(own[1].split()) for own in told) / 5
    assert found["metrics"]["length"]["a"] == pytest.approx(words)
    assert found["metrics"]["labeller_after_accuracy"]["count"] == 5


@pytest.mark.parametrize("a", [[1, 1, 1, 1, 0], [1] * 5, [1, 0, 1, 0, 1]])
def test_the_interval_of_two_shares_stays_within_a_hundred_points(a):
    first, second = (
        metrics_of([Prediction("a", verbs_used=[used]) for used in own])
        for own in (a, [1 - used for used in a])
    )
    found = differences(first, second)["faithfulness"]
    assert -100 <= found.low <= found.difference < 0 < found.high <= 100


def test_files_are_paired_by_their_inputs(analepsis, stories, tmp_path):
    def titled(name, told):
        rows = (json.dumps({"title": s.title, "sentences": s.sentences}) for s in told)
        (tmp_path / name).write_text("\n".join(rows))
        return tmp_path / name

    a, b = titled("a.jsonl", stories[:6]), titled("b.jsonl", stories[5::-1])
    length = json.loads(analepsis("compare", a, b, "--json", "--limit", 5).out)["metrics"]["length"]
    assert (length["difference"], length["low"], length["high"]) == (0, 0, 0)
    assert analepsis("compare", a, titled("c.jsonl", stories[1:7])).refused("different inputs")


def test_a_model_gains_nothing_by_writing_the_sentence_that_another_is_given(
    analepsis, trained_run, graph_run, tmp_path
):
    analepsis("compare", trained_run, graph_run, "--limit", 2, "--save", tmp_path / "c.json")
    found = json.loads((tmp_path / "c.json").read_text())
    words = [len(" ".join(pair["b"]["sentences"][1:]).split()) for pair in found["pairs"]]
    assert found["metrics"]["length"]["b"] == sum(words) / 2
