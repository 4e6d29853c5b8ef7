import json
from statistics import fmean

import pytest
import torch

from basics.errors import UserError
from planners.critic import reader as reading
from planners.critic.evidence import read_ratings
from planners.critic.model import load_critic
from planners.critic.tricks import TRICKS, damaged
from planners.critic.weights import CriticWeights
from stories.story import Story


def test_the_readers_log_probabilities_are_transformers_own(stories):
    reader, story = load_critic().reader, Story(sentences=stories[0].sentences)
    [readings] = reader.read([story])
    tokens = torch.tensor(reader.vocabulary.literal(f"A short story: {story.text}"))
    expected = (
        reader.network(tokens[None]).logits[0, :-1].log_softmax(1).gather(1, tokens[1:, None])
    )
    found = torch.cat([each.in_story.log_probs for each in readings])
    torch.testing.assert_close(found, expected[-len(found) :, 0].detach())


def test_a_score_depends_on_what_came_before_and_on_nothing_else(stories):
    critic, story = load_critic(), Story(sentences=stories[0].sentences)
    [alone] = critic.rate([story])
    _, together, shorter, titled = critic.rate([stories[1], story, story.beginning(3), stories[0]])
    assert together.sentences == pytest.approx(alone.sentences, abs=1e-5)
    assert shorter.sentences[:2] == pytest.approx(alone.sentences[:2], abs=1e-5)
    assert titled.sentences[0] != pytest.approx(alone.sentences[0], abs=1e-4)
    assert (alone.critic, titled.critic) == (fmean(alone.sentences[1:]), fmean(titled.sentences))


def test_a_story_far_past_the_window_has_a_score_for_each_sentence(stories):
    sentences = [sentence for story in stories[:40] for sentence in story.sentences]
    sentences[7:9] = "", "word " * 5000
    [rating] = load_critic().rate([Story(prompt="long " * 3000, sentences=sentences)])
    assert len(" ".join(sentences).split()) > 4 * reading.WINDOW
    assert len(rating.sentences) == 200 and torch.tensor(rating.sentences).isfinite().all()


def test_rate_prints_a_line_for_each_story_in_order(analepsis, tmp_path):
    (tmp_path / "told.txt").write_text("Ann ran. Ann ran. Ann ran.\n\nAnn ran. She fell down.\n")
    lines = analepsis("rate", tmp_path / "told.txt", "--json").out.splitlines()
    repeated, _, plain = map(json.loads, lines)
    assert repeated["critic"] < plain["critic"] and len(repeated["sentences"]) == 3
    assert "real stories score +0.50" in analepsis("rate", tmp_path / "told.txt").out
    assert analepsis("rate", tmp_path / "told.txt", "--critic", "none").refused("smollm2")

    figures = json.loads(analepsis("score", tmp_path / "told.txt", "--json").out)
    assert (figures["critic_real"], figures["counts"]["critic"]) == (0.5, 3)
    assert "Critic" not in analepsis("score", tmp_path / "told.txt", "--critic-limit", 0).out


def test_each_trick_changes_a_story_and_keeps_its_opening(stories):
    twins = damaged(stories[:6])
    assert {name for own in twins for name in own} == TRICKS.keys()
    for story, own in zip(stories, twins, strict=False):
        for twin in own.values():
            assert twin.sentences[0] == story.sentences[0] and twin.sentences != story.sentences


@pytest.mark.slow
def test_a_critic_is_refitted_to_a_users_ratings(analepsis, stories, tmp_path):
    """This user likes stories in which nothing is said twice, and the refitted critic agrees."""
    rows = ["story,Overall"]
    for number, story in enumerate(stories[:40]):
        told = story.sentences[: 5 - number % 4] + story.sentences[:1] * (number % 4)
        rows.append('"{}",{}'.format(" ".join(told).replace('"', ""), 5 - number % 4))
    (tmp_path / "rated.csv").write_text("\n".join(rows))
    options = (
        "--reader",
        CriticWeights.read().reader,
        "--limit",
        20,
        "--columns",
        "rating=overall",
        "--out",
        tmp_path / "mine.json",
    )
    result = analepsis("fit-critic", tmp_path / "rated.csv", *options)
    assert float(result.out.split("r = ")[1].split()[0]) > 0.8
    story = Story(sentences=stories[50].sentences)
    twin = Story(sentences=story.sentences[:3] + story.sentences[:1] * 2)
    good, bad = load_critic(tmp_path / "mine.json").rate([story, twin])
    assert good.critic > bad.critic

    (tmp_path / "rated.csv").write_text("\n".join([*rows, '"Ann ran.",good']))
    (tmp_path / "mine.json").unlink()
    assert analepsis("fit-critic", tmp_path / "rated.csv", *options).refused("line 42", "'good'")


def test_a_row_of_totals_is_not_taken_for_a_rated_story(tmp_path):
    (tmp_path / "rated.csv").write_text("title,story,rating\nBus,Tom ran. He was late.,2\nTotal,,2")
    with pytest.raises(UserError, match="line 3 has no story"):
        read_ratings(tmp_path / "rated.csv")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["smollm2", "gpt2"])
def test_the_bundled_critics_see_through_the_tricks(stories, name):
    """They were fitted on ROCStories, and have not seen the sample."""
    critic, real = load_critic(name), [Story(sentences=s.sentences) for s in stories[::28]]
    wins = []
    for story, twins in zip(real, damaged(real), strict=True):
        own, *others = critic.rate([story, *twins.values()])
        wins += [own.critic > other.critic for other in others]
    assert fmean(wins) > 0.85


def test_the_rating_can_be_any_column_and_an_average_is_no_story(tmp_path):
    file = tmp_path / "rated.csv"
    file.write_text("tale,rating,overall\nTom ran. He was late.,2,5\n")
    assert [each.rating for each in read_ratings(file, "story=tale,rating=overall")] == [5]
    file.write_text("story,rating\nTom ran. He was late.,2\naverage,2\n")
    with pytest.raises(UserError, match="line 3 has no story"):
        read_ratings(file)
