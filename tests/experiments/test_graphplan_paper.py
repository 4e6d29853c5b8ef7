import csv
import json
import math
import time
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import analepsis as api
from basics.errors import UserError
from experiments.figures import paired
from experiments.graphplan_paper import __main__ as command
from experiments.graphplan_paper import chains, plans, questions, sizes
from experiments.graphplan_paper.classifier import Classifier, Item
from experiments.graphplan_paper.cloze import events_alone
from experiments.graphplan_paper.masked_lm import MaskedLM
from experiments.graphplan_paper.reward import rewards
from experiments.graphplan_paper.rnn_writer import Outline, RnnWriter
from experiments.graphplan_paper.s2s import S2SPlanner
from experiments.graphplan_paper.seq2seq import Example, Seq2Seq
from experiments.graphplan_paper.trainer import fit
from experiments.work import Work
from planners.graphplan.event_graphs import EventGraphs
from planners.graphplan.settings import PlannerSettings, WriterSettings
from rl.trainer.logger import read_lines
from stories.story import Story

CPU = torch.device("cpu")


def schedule(epochs=1, batch_size=32, learning_rate=0.02, checks=2):
    return sizes.Schedule(**locals())


def recurrent(dropout=0.0, **training):
    return sizes.Recurrent(embedding=24, width=32, dropout=dropout, schedule=schedule(**training))


@pytest.fixture(scope="module")
def event_graphs(stories):
    settings = PlannerSettings(width=16, epochs=1, topics=3, lda_iterations=5)
    return EventGraphs.build(stories[::3], stories[1::9], settings, seed=0)


def test_a_stopped_training_ends_as_an_unbroken_one_does_and_at_its_best_check(tmp_path):
    examples = [Example([n % 5 + 1], [n % 3 + 1, 2], [1.0, 1.0]) for n in range(20)]

    def train(name, values):
        torch.manual_seed(0)
        network, values, seen = Seq2Seq(None, 6, recurrent(dropout=0.3)), iter(values), []

        def validate():
            seen.append(network.bias.clone())
            return next(values)

        steps = schedule(epochs=2, batch_size=8, checks=3)
        curve = fit(network, examples, network.loss, validate, steps, tmp_path / name)
        return curve, network.bias, seen

    curve, kept, seen = train("whole", [3.0, 1.0, 2.0])
    assert torch.equal(kept, seen[1]) and not torch.equal(kept, seen[2])
    with pytest.raises(StopIteration):
        train("broken", [3.0])
    resumed_curve, resumed, resumed_seen = train("broken", [1.0, 2.0])
    assert resumed_curve == curve and torch.equal(resumed, kept)
    assert torch.equal(resumed_seen[-1], seen[-1])


def test_work_is_done_once_its_time_adds_up_and_other_settings_are_refused(tmp_path):
    work = Work(tmp_path)
    assert work.once("stage", lambda: (1, 2)) == work.once("stage", lambda: 1 / 0) == [1, 2]
    for _ in range(2):
        with work.timed():
            until = time.process_time() + 0.2
            while time.process_time() < until:
                pass
    assert work.cpu_seconds >= 0.4
    work.claim({"size": 1})
    with pytest.raises(UserError, match="other size"):
        work.claim({"size": 2})


def test_padding_does_not_change_the_seq2seq_loss_and_weights_do():
    network = Seq2Seq(None, 9, recurrent())
    short, long = Example([1], [2], [3.0]), Example([3, 4, 5], [6, 7, 8], [0.0, 1.0, 1.0])
    apart = (3 * network.loss([short]) + 2 * network.loss([long])) / 5
    assert network.loss([short, long]).item() == pytest.approx(apart.item(), abs=1e-5)


def test_eq_4_as_printed_favours_the_incoherent_phrase_and_our_reading_does_not():
    # Below the diagonal is the order that the story does not have.
    f_event = np.array([[0.01, 0.8, 0.2], [0.01, 0.01, 0.2], [0.01, 0.01, 0.01]])
    f_input = np.array([0.9, 0.5, 0.1])
    scorer = SimpleNamespace(
        lexicon=SimpleNamespace(numbers={"a": 0, "b": 1, "c": 2}),
        measures={"neutral_input": -1, "neutral_event": -1},
        embed_titles=list,
        relevance=lambda _, chain: np.log(f_input[chain])[None],
        pair_scores=lambda chain: (np.log(f_event[np.ix_(chain, chain)]), None),
    )
    others = np.array([0.4, 0.4, 0.2])
    ours, printed = f_input * others, np.log(f_input) * np.log(others)
    assert rewards(scorer, "", "abc", "coherent") == pytest.approx(ours / ours.mean())
    assert rewards(scorer, "", "abc", "printed") == pytest.approx(printed / printed.mean())
    assert (ours.argmin(), printed.argmax()) == (2, 2)
    assert rewards(scorer, "", "a", "printed") == pytest.approx([1])


def test_s2s_learns_each_titles_chain_and_sampling_repeats_nothing(event_graphs, tmp_path):
    a, b, c, d, e = event_graphs.lexicon.phrases[:5]
    wanted = {"red": [a, a, b, a, c], "blue": [e, d, c, b, a]}
    train = [Story(title=title, sentences=["."], phrases=own) for title, own in wanted.items()]
    size = sizes.PlansSize(titles=2, least_count=1, network=recurrent(epochs=80))
    planner = S2SPlanner(event_graphs, train, size, CPU)
    planner.learn(train, train, None, tmp_path / "s2s")
    assert planner.plan(list(wanted)) == list(wanted.values())
    assert all(len(set(chain)) == 5 for chain in planner.plan(["red", "", "unheard"], 0.3))


def test_the_rnn_writes_back_stories_that_it_learned_by_heart(event_graphs, stories, tmp_path):
    lexicon, train = event_graphs.lexicon, [stories[0].beginning(2), stories[3].beginning(1)]
    size = sizes.StoriesSize(titles=2, tokens=400, valid_stories=2, network=recurrent(epochs=120))
    writer = RnnWriter(lexicon, train * 2, size, CPU)
    requests = [
        Outline(text=story.title, cues=[p and lexicon.spell(p) for p in lexicon.phrases_of(story)])
        for story in train
    ]
    assert list(map(len, writer.write(requests))) == [2, 1]
    writer.learn(train, train, WriterSettings(mask=0, mask_all=0), tmp_path / "rnn")
    assert writer.write(requests) == [story.sentences for story in train]


def test_overlap_is_held_against_other_titles_only_and_differences_are_paired():
    real = [Story(sentences=["."], phrases=list(own)) for own in ("abx", "cdx", "efx")]
    values = plans.by_title([list("abx"), list("xxa"), list("ghi")], real)
    assert values["shared_own"].tolist() == [3, 1, 0]
    assert values["shared_other"].tolist() == [1, 1.5, 0]
    assert values["repeats"].tolist() == [0, 100, 0]
    spread = np.array([0.0, 50, 100])
    lead = paired({"a": {"m": spread + 1}, "b": {"m": spread}}, "a")["a minus b"]["m"]
    assert (lead.low, lead.value, lead.high) == (1, 1, 1)


def test_graph_chains_are_as_many_as_asked_valid_and_more_coherent_when_searched(event_graphs):
    model = SimpleNamespace(event_graphs=event_graphs, settings=PlannerSettings(), decay=0.5)
    coherence = {}
    for walk in (True, False):
        found = chains.from_graphs(model, 70, walk)
        paths = [[event_graphs.lexicon.numbers[phrase] for phrase in chain] for chain in found]
        assert len(paths) == 70 and len({path[0] for path in paths}) > 20
        for path in paths:
            assert len(set(path)) == 5 and not event_graphs.pair_scores(path)[1].any()
            assert any(
                all(g.has_edge(*pair) for pair in pairwise(path)) for g in event_graphs.graphs
            )
        coherence[walk] = np.mean([np.diag(event_graphs.pair_scores(p)[0], 1) for p in paths])
    assert coherence[False] > coherence[True]


def test_the_masked_model_prefers_the_ending_that_its_context_had(event_graphs, tmp_path):
    first, second = event_graphs.lexicon.phrases[:5], event_graphs.lexicon.phrases[5:10]
    size = sizes.ChainsSize(phrases=10, width=16, layers=1, schedule=schedule(epochs=60))
    torch.manual_seed(0)
    model = MaskedLM(event_graphs.lexicon, size)
    model.learn([first, second] * 16, [first, second], tmp_path / "lm", seed=0)
    asked = [[chain[:4], first[4:], second[4:]] for chain in (first, second)]
    gains = model.features([*asked, [[], [], ["unheard(of)"]]])[..., -1]
    assert events_alone(gains[:2], [0, 1]) == 100
    assert events_alone(gains[2:], [0]) == 50


def test_the_classifier_ignores_the_endings_order_and_padding_and_can_use_events(tmp_path):
    torch.manual_seed(0)
    texts = [[torch.randn(n % 4 + length, 6) for length in (5, 1, 2)] for n in range(96)]
    items = [Item(own, torch.eye(2)[n % 2, :, None], n % 2) for n, own in enumerate(texts)]
    size = sizes.ClassifierSize(width=8, schedule=schedule(epochs=15, learning_rate=0.05))
    classifier = Classifier(items[0], size)
    classifier.learn(items[:64], items[64:80], tmp_path / "classifier", seed=0)
    assert all(classifier.is_right(items[80:]))
    story, first, second = texts[0]
    swapped = Item([story, second, first], items[0].events.flip(0), 1)
    assert torch.allclose(classifier(items[:4])[0], classifier([swapped])[0].flip(0), atol=1e-4)


def write_questions(path, stories):
    with path.open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow([questions.ID, *questions.CONTEXT, *questions.ENDINGS, questions.ANSWER])
        for number, (story, other) in enumerate(pairwise(s for s in stories if s.sentences[4:])):
            endings = [story.sentences[4], other.sentences[4]][:: -1 if number % 2 else 1]
            rows.writerow([f"q{number}", *story.sentences[:4], *endings, number % 2 + 1])


def test_answers_are_read_from_one_and_a_leak_is_found_whatever_its_case(stories, tmp_path):
    path = tmp_path / "cloze_test_val__spring2016.csv"
    write_questions(path, stories[:4])
    asked = questions.read_questions(questions.find_file(tmp_path, "val"))
    assert [q.endings[q.answer] for q in asked] == [story.sentences[4] for story in stories[:3]]
    shouted = Story(sentences=[sentence.upper() for sentence in stories[0].sentences])
    found = questions.leaks(asked, [shouted, stories[1].beginning(2)])
    assert (found["whole_context"], found["two_or_more_sentences"], found["same_id"]) == (1, 2, 0)
    with pytest.raises(UserError, match="cloze_test_2016"):
        questions.find_file(tmp_path, "test")
    path.write_text("InputStoryid\nq\n")
    with pytest.raises(UserError, match="question 1 lacks InputSentence1"):
        questions.read_questions(path)


@pytest.mark.slow
def test_the_three_commands_write_their_tables_and_the_same_again(
    stories, quick, tmp_path, monkeypatch
):
    run = api.graphplan(out=tmp_path / "run", planner={"width": 16, "epochs": 1}, **quick)
    write_questions(tmp_path / "cloze_val_2016.csv", stories[:21])
    write_questions(tmp_path / "cloze_test_2016.csv", stories[21:32])
    tiny = sizes.Size(
        plans=sizes.PlansSize(titles=6, least_count=2, network=recurrent()),
        stories=sizes.StoriesSize(titles=3, tokens=400, valid_stories=4, network=recurrent()),
        cloze=sizes.ClozeSize(
            masked_lm=sizes.ChainsSize(phrases=50, width=8, layers=1, schedule=schedule()),
            classifier=sizes.ClassifierSize(
                encoder=str(run / "model/writer"), width=8, schedule=schedule()
            ),
        ),
    )
    monkeypatch.setitem(sizes.SIZES, "cpu", tiny)
    work = tmp_path / "work"

    def table(name):
        folders = {"data": run / "data", "planner": run, "work": work}
        folders |= {"cloze": tmp_path, "results": tmp_path}
        command.main([name, *(f"--{key}={path}" for key, path in folders.items())])
        return json.loads((tmp_path / f"graphplan_{name}.json").read_text())

    with pytest.raises(UserError, match="Run `plans`"):
        table("stories")
    tables = {name: table(name) for name in ("plans", "stories", "cloze")}
    checkpoints = {path: path.stat().st_mtime_ns for path in work.rglob("*.pt")}
    for name, first in tables.items():
        again = table(name)
        assert (again["rows"], again["notes"]) == (first["rows"], first["notes"])
        assert again["cpu_seconds"] >= first["cpu_seconds"] > 0
        for figure in (figure for row in first["rows"].values() for figure in row.values()):
            if name == "cloze":
                assert len(figure["seeds"]) == 3 and all(map(math.isfinite, figure["seeds"]))
            else:
                assert figure["low"] <= figure["value"] <= figure["high"]
    assert checkpoints == {path: path.stat().st_mtime_ns for path in work.rglob("*.pt")}
    assert [len(each["rows"]) for each in tables.values()] == [9, 10, 4]

    twin = read_lines(work / "stories/unplanned/metrics.jsonl")
    assert [line["data/masked"] for line in twin] == [1] * quick["steps"]
    assert "faithfulness" not in tables["stories"]["rows"]["GPT-2"]
    planned = json.loads((work / "plans/plans.json").read_text())["GraphPlan"]
    for system in ("graphplan-gpt-2", "graphplan-rnn"):
        written = [Story(**line) for line in read_lines(work / f"stories/{system}.jsonl")]
        assert [story.phrases for story in written] == planned[:3]
        assert all(len(story.sentences) == 5 for story in written)
