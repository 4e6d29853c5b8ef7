import itertools
import json

import pytest
import torch
from torch.nn.functional import normalize

from stories import sample
from stories.alignment import load_aligner
from stories.alignment.plan import WEIGHTS, Problem, out_of_place, passage_gains, transport_plan
from stories.readers import read
from stories.sentences import split
from stories.story import Story


@pytest.fixture(scope="module")
def valid():
    return [found.story for found in read([sample.PROSE / "valid.jsonl"])][:8]


def told(text, *outline):
    [found] = load_aligner().align([Story(sentences=split(text), outline=list(outline))])
    return found


def test_the_plan_is_the_weighted_mean_of_all_divisions():
    torch.manual_seed(0)
    events, sentences = normalize(torch.randn(3, 8)), normalize(torch.randn(5, 8))
    problem = Problem(events, sentences, torch.rand(3, 5), torch.rand(5) + 1, torch.zeros(5))
    gains = passage_gains(problem, 1.0, WEIGHTS, torch.zeros(3, 5))
    wanted = torch.zeros(3, 5)
    for order in itertools.permutations(range(3)):
        for a, b in itertools.combinations_with_replacement(range(6), 2):
            passages = list(zip(order, (0, a, b), (a, b, 5), strict=True))
            weight = (
                sum(gains[each] for each in passages) + WEIGHTS.moved * out_of_place(order)
            ).exp()
            for event, start, end in passages:
                wanted[event, start:end] += weight
    torch.testing.assert_close(transport_plan(problem), wanted / wanted.sum(0), atol=0.01, rtol=0)


@pytest.mark.parametrize("moves", [False, True])
def test_sentences_find_their_events_even_out_of_order(valid, moves):
    asked = [s.model_copy(update={"outline": s.outline[moves:] + s.outline[:moves]}) for s in valid]
    right = [
        found is not None and new.outline[found - 1] == old.outline[real - 1]
        for old, new in zip(valid, load_aligner().aligned(asked), strict=True)
        for found, real in zip(new.tells, old.tells, strict=True)
    ]
    assert sum(right) > 0.8 * len(right)


@pytest.mark.parametrize(
    "text",
    ["Ann saves Bo.", "Bo fell into the river. Ann dived in and pulled him out. He thanked her."],
)
def test_similar_words_do_not_deliver_an_event(text):
    assert told(text, "Ann saves Bo").delivered[0] > 0.5
    for false in ("Bo saves Ann", "Ann fails to save Bo", "Ann sells her car to Bo"):
        assert told(text, false).delivered[0] < 0.5


def test_an_unrelated_story_tells_nothing():
    found = told("The soup was cold. He sent it back.", "A dragon burns the town", "The king flees")
    assert found.tells == [None, None] and max(found.delivered) < 0.1


def test_a_result_does_not_depend_on_the_batch(valid):
    together, [alone] = load_aligner().align(valid), load_aligner().align(valid[3:4])
    assert alone.tells == together[3].tells
    assert alone.delivered == pytest.approx(together[3].delivered, abs=0.03)


def test_a_long_story_is_aligned_in_coarser_steps(valid):
    outline = [event for story in valid * 2 for event in story.outline][:40]
    long = Story(sentences=[s for story in valid * 2 for s in story.sentences], outline=outline)
    [plan] = load_aligner().plans([long])
    assert len(long.sentences) > 200 and plan.sum(0) == pytest.approx(1, abs=1e-4)


def test_the_command_reads_any_source(analepsis, valid, tmp_path):
    story = valid[0]
    rows = [{"text": story.text, "outline": story.outline}, {"text": "", "outline": ["It rains"]}]
    (file := tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    first, empty = map(json.loads, analepsis("align", file, "--json").out.splitlines())
    assert list(first) == ["tells", "delivered"] and len(first["tells"]) == len(story.sentences)
    assert empty["delivered"] == [0] and not any(empty["tells"])

    (text := tmp_path / "story.txt").write_text(story.text)
    (outline := tmp_path / "outline.txt").write_text("\n".join(story.outline))
    assert json.loads(analepsis("align", text, "--outline", outline, "--json").out) == first
    assert story.outline[1] in analepsis("align", text, "--outline", outline).out
    assert analepsis("align", text).refused("line 1 has no outline")
    wrong = "sentence-transformers/all-MiniLM-L6-v2"
    assert analepsis("align", file, "--entailer", wrong).refused("no model of entailment")


def test_score_and_compare_measure_prose_against_its_outline(
    analepsis, valid, tiny_critic, tmp_path
):
    def saved(name, text):
        rows = [{"outline": s.outline, "words": 200, "text": text(s)} for s in valid]
        (tmp_path / name).write_text("\n".join(map(json.dumps, rows)))
        return tmp_path / name

    real = saved("real.jsonl", lambda story: story.text)
    copied = saved("copied.jsonl", lambda story: f"{story.outline[0].rstrip('.')}. " * 4)
    figures = json.loads(analepsis("score", real, "--json", "--critic-limit", 0).out)
    assert figures["events_told"] > 75 and figures["events_in_order"] > 95
    assert figures["length_error"] < 20 and figures["copied_4"] < 5 > figures["repeated_4"]
    found = json.loads(analepsis("compare", real, copied, "--json", "--critic", tiny_critic).out)
    assert found["metrics"]["delivery"]["a_wins"] == 1
    for key in ("length_error", "copied_4", "repeated_4"):
        assert found["metrics"][key]["a_wins"] == 1 and found["metrics"][key]["difference"] > 30
