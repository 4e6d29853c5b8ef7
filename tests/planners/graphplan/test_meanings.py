"""A planner that has a sentence encoder, such as the bundled `starter-graph`."""

import json
import shutil
from pathlib import Path

import pytest
from huggingface_hub import try_to_load_from_cache

import analepsis as api
from planners.graphplan import wordings
from planners.graphplan.event_graphs import EventGraphs
from planners.graphplan.lexicon import Lexicon
from planners.graphplan.settings import PlannerSettings
from planners.models.manifest import BUNDLED
from stories.alignment.networks import ENCODER
from stories.story import Event, Story


@pytest.fixture(scope="module")
def planner():
    return api.load("starter-graph")


@pytest.mark.parametrize(
    ("title", "subject"),
    [("Grilled cheese", ["cheese", "sandwich"]), ("Odontalgia", ["dentist", "tooth", "pain"])],
)
def test_a_plan_is_on_its_title_even_if_the_corpus_lacks_its_words(planner, title, subject):
    plan = planner.plan(title, seed=0)
    assert len(plan.outline) == 5 and plan.warning is None
    assert any(word in " ".join(plan.outline) for word in subject), plan.outline


def test_a_plan_does_not_depend_on_the_other_titles(planner):
    titles = ["The lost dog", "A very long night at the airport", "Snow"]
    assert planner.plan(titles, seed=3)[2] == api.load("starter-graph").plan("Snow", seed=3)


def test_seeds_give_different_plots_and_not_only_different_openings(planner):
    ends = {tuple(planner.plan("The lost dog", seed=seed).phrases[2:]) for seed in range(10)}
    assert len(ends) >= 7


def test_what_next_offers_can_be_planned(planner):
    [first, *_] = planner.next("New glasses", length=4).choices
    assert planner.plan("New glasses", phrases=[first.phrase], length=4).phrases[0] == first.phrase


def test_its_lines_are_the_outline_of_a_chat_model(analepsis, chat_folder):
    asked = "Grilled cheese", "--seed", 1, "--plan-only", "--json"
    printed = analepsis("generate", chat_folder, *asked, "--planner", "starter-graph").out
    [plan] = json.loads(printed)["plans"]
    assert len(plan["outline"]) == 5 and "cheese" in " ".join(plan["outline"])
    assert all(line.endswith(".") and ".." not in line for line in plan["outline"])


def test_it_is_small_and_holds_only_parts_of_sentences():
    folder = BUNDLED / "starter-graph"
    assert sum(file.stat().st_size for file in folder.rglob("*")) < 15_000_000
    parts = json.loads((folder / "planner" / "meanings.json").read_text())["parts"]
    assert max(len(part.split()) for part in parts) <= wordings.MOST_WORDS


def test_a_wording_has_only_parts_that_stories_share_and_names_no_one():
    said = ["Ann | buys | her milk", "Bo | bought | his milk", "Cy | bought | a rare stamp"]
    said += ["Di | bought | Ed", "The shop | bought | her milk"] * 2
    said += ["Fay | had bought | her milk", "Gus | had bought | a stamp", "Hal | bought | a stamp"]
    stories = [
        Story(sentences=[f"{each.replace(' |', '')}."], events=[Event.parse(each)], phrases=["buy"])
        for each in said
    ]
    parts, rows = wordings.learn(stories, [0] * len(said), Lexicon.learn(stories))
    assert [[parts[part] for part in row[2:5]] for row in rows] == [["", "bought", "their milk"]]
    assert wordings.line("", "bought their milk", ("Sam", "his"), False) == "Sam bought his milk."
    assert wordings.line("their dog", "ran", ("Tess", "her"), False) == "Tess's dog ran."


def test_an_encoder_in_a_folder_is_stored_with_the_planner(stories, tmp_path):
    cached = Path(try_to_load_from_cache(ENCODER, "config.json")).parent
    settings = PlannerSettings(width=8, encoder=str(shutil.copytree(cached, tmp_path / "mine")))
    built = EventGraphs.build(stories[:60], stories[60:65], settings, seed=0)
    built.save(tmp_path / "planner")
    scores = built.topic_scores("Rain")
    shutil.rmtree(tmp_path / "mine")
    assert (EventGraphs.load(tmp_path / "planner").topic_scores("Rain") == scores).all()
    assert str(tmp_path) not in (tmp_path / "planner" / "meanings.json").read_text()


def test_the_first_mention_of_a_titles_noun_gets_the_word_before_it():
    lines = ["Sam baked a cake.", "He ate the cake."]
    assert wordings.qualified("The Orange Cakes", lines) == ["Sam baked an orange cake.", lines[1]]
    assert wordings.qualified("Milo's cake", lines) == wordings.qualified("A cake", lines) == lines
