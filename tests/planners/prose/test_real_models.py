import json
import re

import pytest

import analepsis as package
from planners.models.manifest import PLAIN, Manifest
from planners.writer import Writer
from stories import sample
from stories.annotation import Annotator
from stories.readers import read
from stories.sentences import split

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
OUTLINE = ["Ann finds a key", "Flashback: Her father buried the key", "Ann opens the attic door"]


def test_an_untrained_chat_model_gives_whole_sentences_of_the_right_length():
    model = package.load(SMALL, precision="fp32")  # In int8, each kind of CPU has its own story.
    story = model.write("The key", outline=OUTLINE, words=90, seed=0, tries=4)
    assert 63 <= len(story.text.split()) <= 117 and re.search(r"""[.!?]["']?$""", story.text)
    assert sorted(set(story.tells)) == [1, 2, 3] and story.sentences == split(story.text)
    assert len(set(story.sentences)) == len(story.sentences)


def test_a_lesson_is_the_conversation_that_generation_holds():
    format = Writer.from_backbone(SMALL, Manifest(**PLAIN)).format
    [story] = Annotator()([next(read([sample.PROSE / "valid.jsonl"])).story])
    decode, kinds = format.vocabulary.tokenizer.decode, set()
    for seed in range(40):
        output = format.lesson(format.prompt_for(story), None, seed, 0.2)
        replies = decode(output.scored).split("<|im_end|>")[:-1]
        is_plan = "Plan a story" in decode(output.source)
        kinds.add("plan" if is_plan else min(len(replies), 2))
        assert story.outline[-1] in replies[0] if is_plan else "\n\n".join(replies) == story.text
        whole = decode([*output.source, *output.tokens])
        turns = re.findall(r"<\|im_start\|>(\w+)\n(.*?)<\|im_end\|>", whole, re.DOTALL)
        chat = [{"role": role, "content": text} for role, text in turns]
        assert format.vocabulary.tokenizer.apply_chat_template(chat, tokenize=False) == whole + "\n"
    assert kinds == {"plan", 1, 2}


@pytest.mark.slow
def test_the_bundled_model_follows_an_outline_and_revises_it():
    model = package.load("starter-prose-sft")
    story = model.write(outline=OUTLINE, words=120, seed=0, banned_words=["the attic"])
    assert len(story.unwritten) < 2 and 96 <= len(story.text.split()) <= 144
    assert "the attic" not in story.text.lower() and "\n\n" in story.text
    revised = model.write(outline=[*OUTLINE[:2], "Ann throws the key into the sea"], revise=story)
    assert [revised.passages[n] == story.passages[n] for n in (1, 2, 3)] == [True, True, False]
    assert model.plan("The lost dog", flashbacks=[3], seed=0).flashbacks == [3]


@pytest.mark.slow
def test_a_users_prose_trains_a_writer_of_outlines(analepsis, tiny_critic, endpoint, tmp_path):
    stories = [found.story for found in read([sample.PROSE / "valid.jsonl"])][:8]
    rows = (json.dumps({"title": story.title, "story": story.text}) for story in stories)
    (data := tmp_path / "stories.jsonl").write_text("\n".join(rows))
    settings = {"model": SMALL, "lora.rank": 2, "steps": 1, "batch_size": 1, "ray": False}
    run = package.train(data, tmp_path / "run", **settings, valid_size=1)
    assert 150 <= Manifest.read(run / "model").words <= 250

    endpoint.answer = lambda _: "Score: 7"
    given = "--critic", tiny_critic, "--judge", endpoint.url, "--judge-model", "m", "--json"
    saved = "--save", tmp_path / "saved.jsonl", "--limit", 1, "--one-pass"
    figures = json.loads(analepsis("evaluate", run, "--data", run / "data", *given, *saved).out)
    assert figures["judge_score"] == 7
    assert {"delivery", "length_error", "copied_4", "repeated_4", "distinct_3"} <= figures.keys()
    again = json.loads(analepsis("align", tmp_path / "saved.jsonl", "--json").out)["delivered"]
    assert figures["delivery"] == pytest.approx(100 * sum(again) / len(again), abs=1)
