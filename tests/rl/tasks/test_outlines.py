"""RL from outlines: what each event earns, and which tokens get the credit."""

import json
from dataclasses import replace

import pytest
import torch
import yaml

import analepsis as api
from planners.draft import SKETCH, STORY, Draft
from planners.formats.briefs import listed_events
from planners.formats.chat import ChatFormat
from planners.models.manifest import PLAIN, Manifest
from planners.sequences import Output
from planners.writer import Writer
from rl.algorithms.advantages import event_shares
from rl.config import configure
from rl.credit import with_credit
from rl.rollout.group import Job
from rl.runs.folder import Run
from rl.tasks.objectives import PROSE_REWARDS
from rl.trainer.logger import read_lines
from stories.metrics.delivery import earnings
from stories.prompt import Prompt
from stories.sentences import split
from stories.story import Sketch, Story
from tests.rl.stages import batch_of, loss_of, make_task, worker_of

OUTLINE = ["Mia loses her key", "A neighbour lends her a ladder", "Mia climbs in at the window"]
LOST = (
    "Mia reached into her pocket, but the key was gone. She had dropped it somewhere in town. "
    "She turned out her bag on the step. Rain began to fall. There was no key anywhere."
)
LADDER = "Old Mr. Hill from next door saw her shivering, and lent her his long ladder."
DAWDLING = "A blackbird sang in the pear tree, and the clouds drifted over the hills."
WINDOW = "With wet hands, Mia pushed up the bathroom window and climbed inside."
WHOLE, SKIPPING = ("\n\n".join([LOST, middle, WINDOW]) for middle in (LADDER, DAWDLING))
PLAN = "".join(f"{n}. {event}\n" for n, event in enumerate(OUTLINE, start=1))


@pytest.fixture(scope="module")
def model(chat_folder):
    writer = Writer.from_backbone(str(chat_folder), Manifest(**PLAIN, words=60))
    writer.format.positions = 1000
    return writer


class Scripted:
    """An engine that gives these replies in turn, as if it had sampled them."""

    def __init__(self, format: ChatFormat, **replies):
        self.format, self.replies = format, replies

    def generate(self, part, inputs):
        outputs = []
        for input, reply in zip(inputs, self.replies[part], strict=True):
            tokens = self.format.vocabulary.tokenizer.encode(reply, add_special_tokens=False)
            outputs.append(Output.given(input.source, [replace(input.template[0], given=tokens)]))
        return outputs


def credited(model, prompt, replies, **settings):
    settings = {"objective": "grpo", "format": "chat", "plan": "none", "eta": 0, "kl": 0} | settings
    task = make_task(model, [prompt], {"rewards": ["outline"]}, **settings)
    worker = worker_of(task)
    worker._engine = lambda: Scripted(model.format, **replies)
    [group] = with_credit(worker.submit(Job("sample", task.groups(1), True, True))(), task.config)
    return task, group


def advantages(model, rule):
    prompt = Prompt(text="", outline=OUTLINE, words=60)
    return credited(model, prompt, {STORY: [WHOLE, SKIPPING]}, reward=rule)[1].advantages[STORY]


def test_an_event_that_is_not_told_blames_the_sentence_that_stands_in_its_place(model):
    whole, skipping = advantages(model, "ot")
    assert whole[5] > 0.3 and skipping[5] < -0.3
    others = [0, 1, 2, 3, 6]
    assert whole[others].abs().max() < 0.1 and skipping[others].abs().max() < 0.1


def test_equal_parts_blame_the_middle_of_the_story_whatever_it_tells(model):
    _, skipping = advantages(model, "position")
    assert skipping[3] < -0.3 and skipping[0].abs() < 0.1


def test_the_story_baseline_gives_one_number_to_the_whole_story(model):
    whole, skipping = advantages(model, "story")
    assert whole.unique().numel() == 1 and whole[0] > 0.3
    torch.testing.assert_close(whole, -skipping)


def test_equal_parts_share_a_sentence_that_lies_across_their_border():
    events, words = torch.tensor([[True, True, False]]), torch.tensor([[2.0, 4, 2, 0]])
    shares = event_shares("position", torch.zeros(1, 3, 4), events, words)
    assert shares.tolist() == [[[1, 0.5, 0, 0], [0, 0.5, 1, 0], [0, 0, 0, 0]]]


def test_a_story_too_short_for_its_events_is_blamed_for_each_that_it_leaves_out(model):
    prompt = Prompt(text="", outline=OUTLINE, words=60)
    _, group = credited(model, prompt, {STORY: [WHOLE, WINDOW]})
    earned = group.rewards["outline"].by_position
    torch.testing.assert_close(group.advantages[STORY][1, 0], (earned[1] - earned.mean(0)).mean())


def test_a_planned_event_gets_the_credit_of_the_sentences_that_tell_it(model):
    replies = {SKETCH: [PLAN, PLAN], STORY: [WHOLE, SKIPPING]}
    task, group = credited(model, Prompt(text="The key", kind="title"), replies)
    assert [sample.story.outline for sample in group.samples] == [OUTLINE, OUTLINE]
    assert group.advantages[SKETCH][1].argmin() == 1 and group.advantages[SKETCH][1, 1] < -0.3

    plan = next(each for each in task.trajectories(1, group)[2:] if each.part == SKETCH)
    blamed = [t for t, own in zip(plan.output.tokens, plan.advantages, strict=True) if own < -0.3]
    assert model.format.vocabulary.tokenizer.decode(blamed) == f"2. {OUTLINE[1]}\n"


def test_planning_fewer_events_does_not_pay(model):
    replies = {SKETCH: [PLAN, f"1. {OUTLINE[0]}"], STORY: [WHOLE, LOST]}
    _, group = credited(model, Prompt(text="The key", kind="title"), replies)
    whole, short = group.rewards["outline"].means()
    assert short < 0.5 * whole


def test_a_reply_that_lists_nothing_leaves_the_title_as_its_outline(model):
    draft = Draft(Prompt(text="The key", kind="title"), Sketch.blank([]), events=3)
    layout = model.format.sketch_layout(draft)
    output = Output.given(layout.source, [replace(layout.template[0], given=[20, 21])])
    assert model.format.read_outline(draft, output) == ["The key"]
    assert set(output.segments) == {0}


def test_one_batch_may_hold_outlines_and_titles(model):
    rows = [Prompt(text="", outline=OUTLINE[:1], words=15), Prompt(text="Key", words=20)]
    settings = {"objective": "grpo", "format": "chat", "plan": "none", "max_tokens": 8}
    task = make_task(model, rows, settings, rewards=["outline", "length", "clean"], eta=1)
    groups = [replace(group, draft=replace(group.draft, seed=1)) for group in task.groups(1)]
    groups = with_credit(worker_of(task).submit(Job("sample", groups, True, True))(), task.config)
    assert sorted(len(group.advantages) for group in groups) == [1, 2]
    _, metrics = loss_of(task, batch_of(task, groups))
    assert metrics["policy/ratio"] == pytest.approx(1, abs=1e-4)
    assert metrics["policy/kl"].item() == pytest.approx(0, abs=1e-6)


@pytest.fixture
def outlines(tmp_path):
    rows = ({"outline": [f"Dog {n} ran home", "She found the key"], "words": 30} for n in range(20))
    (path := tmp_path / "outlines.jsonl").write_text("".join(json.dumps(r) + "\n" for r in rows))
    return path


def test_outlines_are_all_that_it_needs_and_the_report_shows_the_credit(
    quick_chat, outlines, analepsis, tmp_path
):
    settings = quick_chat | {"data": outlines, "objective": "grpo", "eta": 0.5}
    run = Run(api.train(out=tmp_path / "run", **settings))
    line = read_lines(run.metrics)[-1]
    rewards = {key.removeprefix("reward/") for key in line if key.startswith("reward/")}
    assert rewards == {"outline", "transport", "sense", "length", "clean", "mean"}
    assert 0 <= line["valid/delivery"] <= 1 and Manifest.read(run.model).words == 30
    for rollout in read_lines(run.folder / "rollouts.jsonl"):
        assert len(rollout["advantages"]) == len(rollout["sentences"])
        assert torch.tensor(rollout["transport"]).sum(0).tolist() == pytest.approx(
            [1] * len(rollout["sentences"]), abs=0.01
        )
    assert analepsis("report", run.folder, "--out", tmp_path / "report.html").status == 0
    page = (tmp_path / "report.html").read_text()
    assert 'class="heat prose"' in page and "She found the key" in page
    assert 'class="gain"' in page and 'class="loss"' in page


def test_short_stories_get_outlines_for_it(quick_chat, stories, tmp_path):
    told = [{"title": story.title, "sentences": story.sentences} for story in stories[:20]]
    settings = quick_chat | {"data": told, "rewards": ["outline"], "warmup": 1}
    run = Run(api.train(out=tmp_path / "run", **settings))
    assert all(own["outline"] for own in read_lines(run.folder / "rollouts.jsonl"))
    assert "loss/policy" in (last := read_lines(run.metrics)[-1]) and "loss/story" in last


def test_a_writer_from_outlines_imitates_short_stories_with_outlines(model, stories, tmp_path):
    model.save(tmp_path / "prose")
    told = [{"title": story.title, "sentences": story.sentences} for story in stories[:20]]
    settings = {"init": tmp_path / "prose", "steps": 1, "batch_size": 1, "valid_size": 1}
    run = Run(api.train(out=tmp_path / "run", data=told, ray=False, **settings))
    assert all(own["outline"] for own in read_lines(run.folder / "samples.jsonl"))


def test_a_graph_scores_the_outlines_that_the_model_plans(quick_chat, graph_run, tmp_path):
    titles = [{"title": f"Day {n}", "words": 20} for n in range(20)]
    settings = quick_chat | {"data": titles, "rewards": ["outline"], "graph": graph_run}
    run = Run(api.train(out=tmp_path / "run", **settings))
    assert read_lines(run.metrics)[-1]["reward/graph"] < 0


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["reward=sentence"], "reward=sentence is for sketches"),
        (["solver=emd"], "the plan for prose is exact"),
        (["rewards=[diversity]", "beta=1"], "beta can have no effect"),
        (["rewards=[diversity]", "eta=1"], "outline is not among the rewards"),
        (["rewards=[order]"], "order"),
        (["graph={graph}"], "titles or premises alone"),
    ],
)
def test_what_cannot_work_is_refused(analepsis, chat_folder, outlines, graph_run, arguments, words):
    arguments = [each.format(graph=graph_run) for each in arguments]
    start = "train", "--data", outlines, "--dry-run", f"model={chat_folder}", "ray=false"
    assert analepsis(*start, *arguments).refused(words)


def test_sketches_have_neither_the_reward_nor_equal_parts(analepsis):
    start = "train", "--dry-run", "model=tiny", "ray=false"
    assert analepsis(*start, "rewards=[outline]").refused("needs a chat model")
    assert analepsis(*start, "reward=position").refused("reward=sentence")


@pytest.mark.parametrize("has_data", [False, True])
def test_it_is_the_default_job(analepsis, outlines, has_data):
    result = analepsis("train", "--dry-run", "ray=false", *["--data", outlines] * has_data)
    settings = yaml.safe_load(result.out)
    assert (settings["init"], settings["reward"]) == ("starter-prose-sft", "ot")
    assert settings["rewards"][0]["name"] == "outline"
    assert settings["data"] == (str(outlines) if has_data else "outline-sample")


@pytest.mark.parametrize("start", ["init=starter-prose", "model=starter-prose-sft"])
def test_a_starter_of_prose_goes_on_with_the_sample_of_outlines(analepsis, start):
    result = analepsis("train", "--dry-run", "ray=false", start, "kl=0.1")
    assert yaml.safe_load(result.out)["data"] == "outline-sample"


@pytest.mark.parametrize(
    ("passage", "earned"),
    [
        ("That night Mia climbs in at a small window, wet, cold and cross with everybody.", 1),
        ("Mia climbs in at the window. Rain, thunder, wind, hail, frost.", (5 / 8) / 0.8),
    ],
)
def test_a_passage_may_keep_a_few_of_its_event_s_words(passage, earned):
    sentences = split(passage)
    told = {"tells": [1] * len(sentences), "delivered": [1]}
    story = Story(outline=OUTLINE[2:], sentences=sentences, **told)
    assert earnings(story) == pytest.approx([earned])


def test_untitled_stories_with_outlines_get_the_rewards_for_prose(analepsis, chat_folder, tmp_path):
    rows = ({"outline": OUTLINE, "story": f"{WHOLE} It was day {n}."} for n in range(3))
    (data := tmp_path / "told.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    asked = f"model={chat_folder}", "reward=position", "ray=false"
    settings = yaml.safe_load(analepsis("train", "--data", data, "--dry-run", *asked).out)
    assert [entry["name"] for entry in settings["rewards"]] == list(PROSE_REWARDS)


def test_eta_sets_the_weight_of_a_listed_transport_reward():
    config = configure({"format": "chat", "rewards": "outline,transport", "eta": 2})
    assert [entry.weight for entry in config.reward_entries] == [1, 2]


def test_an_item_that_is_only_a_label_is_no_event():
    assert listed_events(f"Event 1: Flashback:\n2. {OUTLINE[1]}") == [OUTLINE[1]]


def test_a_blemish_costs_only_its_own_sentence_and_the_token_that_begins_it(model):
    text = (
        'Tom woke up. "Hello, he said. He ran to the shop.\n\n**Part two**\n\nHe ran to the shop.'
    )
    replies = {STORY: [text, WHOLE]}
    _, group = credited(model, Prompt(text="", outline=OUTLINE), replies, rewards=["clean"])
    assert group.rewards["clean"].by_position[0, :5].tolist() == [0, -1, 0, -1, -1]
    output, decode = group.samples[0].outputs[STORY], model.format.vocabulary.tokenizer.decode
    for number, wanted in {1: '"Hello, he said.', 3: "**Part two**"}.items():
        own = [t for t, at in zip(output.tokens, output.segments, strict=True) if at == number]
        assert decode(own).strip() == wanted
