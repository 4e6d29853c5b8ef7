import json
from itertools import pairwise

import networkx as nx
import numpy as np
import pytest

import analepsis as api
from planners.graphplan.lexicon import Lexicon
from planners.graphplan.topics import Topics
from rl.trainer.logger import read_lines
from stories.story import Event, Sketch

TITLES = ["The lost dog", "Baking a cake", "Rain on the roof", "Late for the train"]


@pytest.fixture(scope="module")
def graph_run(tmp_path_factory, quick):
    """The planner alone at first, and then its writer by resuming."""
    out = tmp_path_factory.mktemp("graphplan") / "run"
    api.graphplan(out=out, writer={"steps": 0}, planner={"width": 32}, recipe="smoke", ray=False)
    with pytest.raises(api.UserError, match="a planner and no writer"):
        api.load(out).write("The lost dog")
    api.graphplan(out=out, resume=True, writer={"steps": 2}, batch_size=2, **{"lambda": 0.4})
    return api.graphplan(out=out, resume=True, steps=4)


@pytest.fixture(scope="module")
def model(graph_run):
    return api.load(graph_run)


def is_exclusive(model, phrases):
    numbers = [model.event_graphs.lexicon.numbers[phrase] for phrase in phrases]
    return model.event_graphs.pair_scores(numbers)[1].any()


@pytest.mark.parametrize("options", [{}, {"start": "random"}, {"walk": True}, {"temperature": 0}])
@pytest.mark.parametrize("length", [1, 5, 9])
def test_a_plan_follows_one_graph_with_no_repeat_and_no_exclusive_pair(model, options, length):
    for plan in model.plan(TITLES, length=length, seed=0, **options):
        graph = model.graph(plan.topic)
        assert len(set(plan.phrases)) == len(plan.phrases) == length
        assert all(graph.has_edge(*pair) for pair in pairwise(plan.phrases))
        assert not is_exclusive(model, plan.phrases)


def test_one_seed_gives_one_plan_in_any_batch_and_other_seeds_give_others(model):
    assert model.plan(TITLES, seed=3) == [model.plan(title, seed=3) for title in TITLES]
    assert len({tuple(model.plan(TITLES[0], seed=seed).phrases) for seed in range(12)}) > 2


@pytest.mark.parametrize("places", [[0], [4], [1, 4], [0, 1, 2, 3, 4]])
def test_pins_stay_where_they_are_put(model, places):
    other = model.plan(TITLES[1], seed=0)
    pins = [other.words[place] if place in places else None for place in range(5)]
    plan = model.plan(TITLES[0], phrases=pins, seed=0)
    assert [plan.phrases[place] for place in places] == [other.phrases[place] for place in places]


def test_next_scores_add_up_to_the_plans_and_no_choice_is_excluded(model):
    plan = model.plan(TITLES[0], seed=0)
    total = 0
    for place, phrase in enumerate(plan.phrases):
        answer = model.next(TITLES[0], plan.phrases[:place])
        scores = {choice.phrase: choice.score for choice in answer.choices}
        assert list(scores.values()) == sorted(scores.values(), reverse=True)
        assert not any(is_exclusive(model, [*plan.phrases[:place], p]) for p in scores)
        assert all(is_exclusive(model, [*plan.phrases[:place], p]) for p in answer.excluded)
        total += scores[phrase]
    assert total == pytest.approx(plan.score, abs=1e-5)


@pytest.mark.parametrize("beam", [1, 8])
def test_with_a_length_every_choice_can_be_finished_whatever_the_seed(model, beam, monkeypatch):
    monkeypatch.setattr(model, "settings", model.settings.model_copy(update={"beam": beam}))
    plan, dead_ends = model.plan(TITLES[0], length=7, seed=0), []
    for place in range(1, 7):
        so_far = plan.phrases[:place]
        offered = [choice.phrase for choice in model.next(TITLES[0], so_far, length=7).choices]
        assert plan.phrases[place] in offered
        for seed, phrase in enumerate(offered):
            branch = model.plan(TITLES[0], phrases=[*so_far, phrase], length=7, seed=seed).phrases
            assert branch[: place + 1] == [*so_far, phrase] and len(set(branch)) == 7
            assert not is_exclusive(model, branch)
        unfiltered = (choice.phrase for choice in model.next(TITLES[0], so_far).choices)
        dead_ends += [[*so_far, phrase] for phrase in unfiltered if phrase not in offered]
    assert dead_ends
    for phrases in dead_ends:
        with pytest.raises(api.UserError, match="No graph has a path"):
            model.plan(TITLES[0], phrases=phrases, length=7)


def test_next_says_when_nothing_can_be_finished(model):
    so_far = model.plan(TITLES[0], seed=0).phrases[:2]
    answer = model.next(TITLES[0], so_far, length=100)
    assert not answer.choices and "leads to a plan of 100" in answer.warning
    with pytest.raises(api.UserError, match="length must be from 3"):
        model.next(TITLES[0], so_far, length=2)


def test_one_sentence_is_written_between_kept_ones(model):
    plan = model.plan(TITLES[0], length=3, seed=0)
    for options in ({"plan": plan}, {"length": 3}):
        story = model.write(TITLES[0], sentences=["It  began.", None, "It ended."], **options)
        assert story.sentences[::2] == ["It  began.", "It ended."] and story.sentences[1]


def test_an_impossible_pin_is_refused_with_the_reason(model):
    with pytest.raises(api.UserError, match=r"no phrase 'opeen'.*nearest known phrases are opened"):
        model.plan("Doors", phrases=["opeen"], length=3)
    phrases = model.event_graphs.lexicon.phrases
    first, second = np.argwhere(model.event_graphs.pair_scores(range(len(phrases)))[1])[0]
    with pytest.raises(api.UserError, match=r"mutually exclusive.*nearest known phrases"):
        model.plan("Doors", phrases=[phrases[first], None, phrases[second]])
    with pytest.raises(api.UserError, match="pinned twice"):
        model.plan("Doors", phrases=["open", None, "opened"])
    with pytest.raises(api.UserError, match="No graph has a path of 100"):
        model.plan("Doors", length=100)


def test_a_title_with_no_known_word_is_said_to_be_so(model):
    assert "No word" in model.plan("Xyzzy plugh").warning
    assert model.plan("The lost dog").warning is None and model.next("Xyzzy").warning
    with pytest.warns(UserWarning, match="No word"):
        model.write("Xyzzy", length=1)


def test_the_lexicon_knows_irregular_verbs_and_no_names(model):
    lexicon = model.event_graphs.lexicon
    assert lexicon.phrase_of(Event(arg0="She", verb="had left", arg1="her keys")) == "leav"
    assert lexicon.phrase_of(Event(verb="woke up")) == "wake(up)"
    assert lexicon.phrase_of(Event(verb="frobnicated")) is None
    assert lexicon.show("wake(up)") == "woke(up)" and lexicon.find("wakes up") == "wake(up)"
    assert [lexicon.find(lexicon.show(phrase)) for phrase in lexicon.phrases] == lexicon.phrases
    assert (lexicon.find("had left"), lexicon.find("didn't understand")) == (
        "leav",
        "(not)understand",
    )
    assert not lexicon.terms_of("Bianca and she") and lexicon.terms_of("dogs")
    assert lexicon.verbs_used(["leav", "be", None, "run"], ["He left.", "", "", "No."]) == [1, 0]


def test_the_writer_trains_with_both_noises_and_writes_a_sentence_a_phrase(graph_run, model):
    lines = read_lines(graph_run / "metrics.jsonl")
    assert len(lines) == 4 and model.decay == 0.4
    assert lines[-1]["valid/ppl"] < lines[0]["valid/ppl"]
    assert 0 < np.mean([line["data/masked"] for line in lines]) < 1
    plan = model.plan("The <EOT> dog", length=3, seed=1)
    story = model.write("The <EOT> dog", length=3, seed=1)
    assert story.phrases == plan.phrases and len(story.sentences) == 3
    plan.phrases[1] = None
    assert model.write("The dog", plan).phrases[::2] == plan.phrases[::2]


def test_the_commands(analepsis, graph_run, trained_run, model, tmp_path):
    plan = model.plan(TITLES[0], seed=0)
    pin = f"-1={plan.words[-1]}"
    result = analepsis("generate", graph_run, TITLES[0], "--pin", pin, "--json")
    [story] = json.loads(result.out)["stories"]
    assert list(story) == [
        "text",
        "title",
        "sentences",
        "phrases",
        "unwritten",
        "finish_reason",
        "words",
    ]
    assert (story["phrases"][4], story["words"][4]) == (plan.phrases[4], plan.words[4])
    assert plan.words[1] in analepsis("next", graph_run, TITLES[0], plan.phrases[0]).out

    analepsis("graph", graph_run, TITLES[0], "--out", tmp_path / "dog.graphml")
    marked = nx.get_node_attributes(nx.read_graphml(tmp_path / "dog.graphml"), "plan")
    assert sorted(marked, key=marked.get) == plan.phrases
    analepsis("graph", graph_run, "A $5 dog$^", "--out", tmp_path / "dog.png")
    assert (tmp_path / "dog.png").read_bytes().startswith(b"\x89PNG")

    assert analepsis("graph", graph_run, "Dog", "--out", tmp_path / "dog.png").refused("exists")
    assert analepsis("generate", graph_run, "Dog", "--flashback", 2).refused("--flashback")
    assert analepsis("generate", graph_run, "Dog", "--pin", "6=ran").refused("from 1 to 5")
    assert analepsis("next", trained_run, "Dog").refused("holds a bpot model")
    assert analepsis("train", "--out", graph_run, "--resume").refused("is a graphplan run")


def test_a_corpus_without_titles_uses_its_openings_and_says_so(analepsis, stories, tmp_path):
    lines = (story.model_dump_json(exclude={"title"}) + "\n" for story in stories[:30])
    (tmp_path / "in.jsonl").write_text("".join(lines))
    settings = ["writer.steps=0", "planner.width=8"]
    result = analepsis(
        "graphplan", "--data", tmp_path / "in.jsonl", "--out", tmp_path / "run", *settings
    )
    assert result.status == 0 and "their opening sentences stand in" in result.err


def test_an_unknown_event_scores_neutrally_and_not_best(model, stories):
    story, event_graphs = stories[0], model.event_graphs
    unknown = Sketch(events=[Event(verb="frobnicated")] * 5, order=story.order)
    scores, clashes = event_graphs.score_sketch(story.title, unknown, 0.5)
    neutral = event_graphs.measures["neutral_event"] + event_graphs.measures["neutral_input"]
    assert scores[1:] == pytest.approx([neutral] * 4) and not clashes
    assert sum(event_graphs.score_sketch(story.title, story.sketch, 0.5)[0]) > sum(scores)


@pytest.mark.slow
def test_the_graph_reward_reaches_the_policy_and_follows_lambda(graph_run, quick, tmp_path):
    def first_step(name, **settings):
        run = api.train(out=tmp_path / name, **quick | {"steps": 1, "batch_size": 8} | settings)
        return read_lines(run / "metrics.jsonl")[0]

    plain, graph = first_step("plain"), first_step("graph", graph=graph_run)
    muted = first_step("muted", graph=graph_run, extra_rewards=[{"name": "graph", "weight": 0}])
    forgetful = first_step("forgetful", graph=graph_run, **{"lambda": 0})
    assert plain["gradient_norm"] == muted["gradient_norm"] != graph["gradient_norm"]
    assert "reward/graph" not in plain and forgetful["reward/graph"] != graph["reward/graph"]
    with pytest.raises(api.UserError, match="needs grpo or policy_gradient"):
        first_step("refused", graph=graph_run, objective="weighted")


def test_guided_sketches_score_no_lower_and_sometimes_higher(trained_run, model):
    bpot, openings = api.load(trained_run), ["The dog ran off.", "Ann baked a cake.", "It rained."]
    # A tiny model seldom writes a verb that the graph knows, unless it is made to.
    networks = bpot.model
    bias = networks.sketch_model.final_logits_bias[0]
    bias[networks.format.vocabulary.encode("ran took found left asked called opened")] = 30
    bias[networks.actions.end] = 60

    def merits(**options):
        sketches = bpot.plan(openings, seed=0, **options)
        judged = map(model.event_graphs.score_sketch, openings, sketches, [model.decay] * 3)
        return [(not clashes, sum(scores)) for scores, clashes in judged]

    plain, guided = merits(), merits(graph=model)
    assert all(g >= p for g, p in zip(guided, plain, strict=True)) and guided != plain


def test_a_story_is_continued_from_the_phrase_that_it_has_reached(model):
    story = model.write("The lost dog", sentences=["Ann  found her dog."], length=3, seed=0)
    assert (story.sentences[0], story.phrases[0]) == ("Ann  found her dog.", "find")
    assert len(model.write("The lost dog", sentences=["Zzz."] * 5).sentences) == 6


def test_evaluate_adds_the_plans_diversity(analepsis, graph_run):
    result = analepsis("evaluate", graph_run, "--data", graph_run / "data", "--limit", 3, "--json")
    figures = json.loads(result.out)
    assert figures["stories"] == 3 and 100 / 15 <= figures["plan_dist_1"] <= 100
    assert {"plan_dist_2", "ppl", "bleu_3", "faithfulness"} < figures["intervals"].keys()


def test_a_title_goes_to_the_topic_whose_stories_have_its_words():
    lose, weight, airport, flight = range(4)
    documents = [[lose, lose, weight]] * 40 + [[airport, flight, flight, flight]] * 10
    topics, main = Topics.fit(documents, terms=4, count=2, iterations=50, seed=0)
    assert topics.scores([lose]).argmax() == main[0] != main[-1]
    assert topics.scores([lose, airport, airport]).argmax() == main[-1]
    assert (Topics.from_arrays(topics.to_arrays()).term_scores == topics.term_scores).all()
    assert topics.about(main[-1])[0] == flight


def test_function_words_do_not_become_terms_by_way_of_a_stem(stories):
    hi = stories[0].model_copy(update={"title": "Hi hi"})
    assert Lexicon.learn([*stories, hi]).terms_of("His was in it") == []
