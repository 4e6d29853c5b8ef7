"""Beam search, truncated sampling and bans, against what they can be checked with."""

import re
from itertools import product

import pytest
import torch

from planners.constraints import Actions, Span
from planners.decoding import DecoderInput, SamplingParams, batch, decode
from planners.decoding.runners import TransformersRunner
from planners.draft import Draft
from planners.scoring import score
from planners.sequences import Output
from stories.prompt import Prompt
from stories.story import Sketch
from tests.drafts import draft, planned


def with_odds(model, odds):
    """The sketch model, made to draw these words at these odds whatever it has read."""
    network, tokens = model.sketch_model, model.format.vocabulary.encode(" ".join(odds))
    with torch.no_grad():
        network.lm_head.weight.zero_()
        network.final_logits_bias.fill_(-50)
        network.final_logits_bias[0, tokens] = torch.tensor([*odds.values()]).log()
    return network, tokens


@pytest.mark.parametrize(
    ("strategy", "banned", "expected"),
    [
        (SamplingParams(1.0, top_k=2), [], [4 / 7, 3 / 7, 0, 0]),
        (SamplingParams(1.0, top_p=0.75), [], [4 / 9, 3 / 9, 2 / 9, 0]),
        (SamplingParams(1.0, top_k=3, top_p=0.75), [], [4 / 7, 3 / 7, 0, 0]),
        (SamplingParams(1.0), ["The"], [0, 3 / 6, 2 / 6, 1 / 6]),
        (SamplingParams(1.0, top_k=1), ["the"], [0, 1, 0, 0]),
        (SamplingParams(0.001), ["the", "her"], [0, 0, 1, 0]),
        (SamplingParams(beams=2), ["the", "her"], [0, 0, 1, 0]),
    ],
)
def test_samples_follow_what_is_left_of_the_distribution(new_model, strategy, banned, expected):
    model = new_model()
    network, tokens = with_odds(model, {"the": 4.0, "her": 3, "found": 2, "door": 1})
    template = [Span(model.actions.end, 0, max_tokens=1)]
    bans = model.format.vocabulary.bans(banned)
    requests = [DecoderInput([0], template, 9, strategy, seed, bans) for seed in range(1000)]
    firsts = [output.tokens[0] for output in decode(network, model.actions, requests)]
    shares = [firsts.count(token) / 1000 for token in tokens]
    assert shares == pytest.approx(expected, abs=0.05)
    assert [share > 0 for share in shares] == [share > 0 for share in expected]


@pytest.mark.parametrize("backbone", ["tiny", "t5"])
def test_a_wide_beam_finds_what_exhaustive_search_does(request, backbone):
    model = request.getfixturevalue(backbone)
    network, vocabulary, end = model.story_model, model.format.vocabulary, model.actions.end
    words = vocabulary.encode("the her door")
    allowed = torch.zeros_like(model.actions.allowed)
    allowed[0], allowed[1:, words] = True, True
    actions = Actions(allowed, torch.tensor([end]), end, model.actions.pieces)
    source = vocabulary.encode("She opened the door.")

    @torch.no_grad()
    def log_prob(tokens):
        logits = score(network, [Output.given(source, [Span(end, 0, tokens)])]).logits
        chosen = logits[:3, words].log_softmax(1)[range(3), list(map(words.index, tokens))]
        return chosen.sum() + logits[3].log_softmax(0)[end]

    best = max(product(words, repeat=3), key=log_prob)
    wide = DecoderInput(source, [Span(end, 0, max_tokens=3)], 9, SamplingParams(beams=27))
    assert decode(network, actions, [wide])[0].tokens == [*best, end]


@pytest.mark.parametrize("strategy", [SamplingParams(1.0), SamplingParams(beams=3)], ids=str)
def test_barts_own_step_gives_what_its_forward_pass_does(tiny, stories, monkeypatch, strategy):
    """Rows of one source and of several, ending at different times and outgrowing the cache."""
    requests = [
        draft(stories[n // 2], Sketch.blank(["after"] * (n // 2)), 0, n, strategy) for n in range(5)
    ]
    ours = [output for _, output in planned(tiny, requests)]
    monkeypatch.setattr(batch, "model_runner", lambda network, _: TransformersRunner(network))
    for output, (_, expected) in zip(ours, planned(tiny, requests), strict=True):
        assert output.tokens == expected.tokens
        assert output.log_probs == pytest.approx(expected.log_probs, abs=1e-4)


def test_a_ban_holds_for_a_word_spelt_in_many_tokens(new_model):
    model = new_model()
    vocabulary = model.format.vocabulary
    letters = [vocabulary.tokenizer.convert_tokens_to_ids(letter) for letter in "aAbĠ"]
    with torch.no_grad():
        model.sketch_model.final_logits_bias[0, letters] = 50
        model.sketch_model.lm_head.weight.zero_()

    def text_of(banned):
        template = [Span(model.actions.end, 0, max_tokens=200)]
        request = DecoderInput([0], template, 999, SamplingParams(1.0), 0, vocabulary.bans(banned))
        return vocabulary.decode(decode(model.sketch_model, model.actions, [request])[0].tokens)

    assert re.search(r"(?i)\bab\b", text_of([]))
    assert not re.search(r"(?i)\bab\b", text := text_of(["ab"])) and re.search(r"(?i)\Bab", text)


@pytest.mark.parametrize("strategy", [SamplingParams(), SamplingParams(beams=2)], ids=str)
def test_a_cancelled_request_stops_and_leaves_its_neighbour_alone(tiny, strategy):
    titled = Draft(Prompt(text="Rain"), Sketch.blank(["before"] * 3))
    template = tiny.format.story_layout(titled).template
    staying = DecoderInput([0, 9], template, 999, strategy)
    leaving = DecoderInput([0, 8], template, 999, strategy, is_cancelled=lambda: True)
    left, stayed = decode(tiny.story_model, tiny.actions, [leaving, staying])
    assert len(left.tokens) == len(template)
    assert stayed == decode(tiny.story_model, tiny.actions, [staying])[0]
