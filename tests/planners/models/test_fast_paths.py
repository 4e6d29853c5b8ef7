"""Whatever is done for speed must leave the results as they were."""

import copy
from dataclasses import replace

import pytest
import torch

from benchmarks.int8 import perplexities
from planners import scoring
from planners.decoding import batch, decode
from planners.decoding.bart import BartRunner
from planners.decoding.hypothesis import Hypothesis
from planners.decoding.inputs import StepInput
from planners.decoding.runners import TransformersRunner
from planners.models import int8
from planners.models.bart import dropout
from planners.writing import story_input
from rl.api import train
from rl.trainer.logger import read_lines
from stories.story import Sketch
from tests.drafts import draft, score_stories

needs_int8 = pytest.mark.skipif(torch.backends.quantized.engine != "x86", reason="needs an x86 CPU")


def started(network, sources):
    runner = BartRunner(network)
    runner.add(sources)
    return runner


def test_the_unpadded_pass_has_transformers_logits_and_gradients(new_model, stories, monkeypatch):
    ragged = [stories[0], stories[1].beginning(2), stories[0], stories[2].beginning(4)]

    def scored():
        model = new_model()
        scores = score_stories(model, ragged)
        scores.losses.mean().backward()
        return scores.logits, [weights.grad for weights in model.story_model.parameters()]

    ours = scored()
    monkeypatch.setattr(scoring, "is_bart", lambda _: False)
    torch.testing.assert_close(ours, scored(), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("share", [0.1, 0.6])
def test_dropout_drops_its_share_of_every_column_and_keeps_the_mean(share):
    torch.manual_seed(0)
    dropped = dropout(torch.ones(50_001, 4), share, training=True)
    assert (dropped == 0).float().mean(0).tolist() == pytest.approx([share] * 4, abs=0.01)
    assert dropped.mean().item() == pytest.approx(1, abs=0.01)
    assert dropout(torch.ones(3), share, training=False).tolist() == [1, 1, 1]


@pytest.mark.parametrize("temperature", [0, 1])
def test_drafts_right_and_wrong_save_steps_and_change_nothing(
    tiny, stories, monkeypatch, temperature
):
    first, second = (draft(s, s.beginning(3).sketch, temperature, 7) for s in stories[:2])
    requests = [story_input(tiny.format, each) for each in (first, second, replace(first, seed=8))]
    with monkeypatch.context() as patch:
        patch.setattr(batch, "model_runner", lambda network, _: TransformersRunner(network))
        expected = decode(tiny.story_model, tiny.actions, requests)
    truths = {id(r): output.tokens for r, output in zip(requests, expected, strict=True)}

    def guessed(row, most):
        guess = truths[id(row.input)][len(row.output.tokens) :][:most]
        return [token + (len(row.output.tokens) % 5 == place) for place, token in enumerate(guess)]

    steps, logits = [], BartRunner.logits
    monkeypatch.setattr(BartRunner, "logits", lambda *a: steps.append(1) or logits(*a))
    monkeypatch.setattr(
        Hypothesis,
        "draft",
        lambda row, most: (
            [t % 500 for t in guessed(row, most)] if len(steps) % 7 == 0 else guessed(row, most)
        ),
    )
    for found, wanted in zip(
        decode(tiny.story_model, tiny.actions, requests), expected, strict=True
    ):
        assert found.tokens == wanted.tokens
        assert found.log_probs == pytest.approx(wanted.log_probs, abs=1e-4)
    assert len(steps) < 0.75 * max(len(output.scored) for output in expected)


@torch.no_grad()
def test_the_cache_grows_for_one_row_then_for_its_forks(tiny, monkeypatch):
    monkeypatch.setattr("planners.decoding.bart.FIRST_CAPACITY", 16)
    monkeypatch.setattr("planners.decoding.bart.TOKENS_AT_ONCE", 7)
    network, sources, tokens = tiny.story_model, [[9, 8, 7], [5, 6, 7, 8]], list(range(10, 50))
    runner = started(network, sources)
    runner.logits([StepInput(0, tokens[:3]), StepInput(1, tokens[:9])])
    runner.logits([StepInput(1, tokens)])
    found = runner.logits([StepInput(0, [*tokens, last]) for last in (5, 6, 7)])
    inputs = [[network.config.decoder_start_token_id, *tokens, last] for last in (5, 6, 7)]
    wanted = network(torch.tensor([sources[1]] * 3), decoder_input_ids=torch.tensor(inputs))
    torch.testing.assert_close(found, wanted.logits[:, -1], atol=1e-5, rtol=1e-4)


def test_a_draft_follows_the_event_past_words_of_the_sentences_own(tiny, stories):
    vocabulary, events = tiny.format.vocabulary, [None, "She | found | the key", "He | left |"]
    sketch = Sketch.model_validate(
        {
            "events": [
                e and dict(zip(("arg0", "verb", "arg1"), e.split("|"), strict=True)) for e in events
            ],
            "order": ["before"] * 2,
        }
    )
    row = Hypothesis(story_input(tiny.format, draft("Go.", sketch)), tiny.actions)
    while row.forced is not None:
        row.take(row.forced, 0)
    for token in vocabulary.encode("Then she found"):
        row.take(token, 0)
    assert vocabulary.decode(row.draft(99)) == "the key. He left."
    assert row.span.closer in row.draft(99) and len(row.draft(2)) == 2


@pytest.fixture(scope="module")
def quantised(bart):
    return int8.quantised(bart.story_model)


@needs_int8
@torch.no_grad()
def test_int8_logits_do_not_depend_on_the_batch_or_the_drafts(bart, quantised, stories):
    outputs = [bart.format.story_output(story) for story in stories[:4]]
    tokens, alone = outputs[0].tokens, started(quantised, [outputs[0].source])
    one_by_one = torch.cat([alone.logits([StepInput(0, tokens[:length])]) for length in range(9)])
    together = started(quantised, [output.source for output in outputs])
    feeds = [StepInput(n, outputs[n].tokens[: 7 * n]) for n in (3, 2, 1)]
    assert together.logits([*feeds, StepInput(0, tokens[:4], tokens[4:8])])[3:].equal(
        one_by_one[4:]
    )
    exact = started(bart.story_model, [outputs[0].source]).logits([StepInput(0, [], tokens[:8])])
    assert not exact.equal(one_by_one)


@needs_int8
@pytest.mark.slow
def test_int8_raises_perplexity_by_under_two_per_cent(bart, stories):
    outputs = [bart.format.story_output(story) for story in stories[:30]]
    assert perplexities(copy.copy(bart.story_model), outputs)["rise_percent"] < 2


@needs_int8
@pytest.mark.slow
def test_int8_actors_get_each_update_and_their_gap_is_logged(quick, tmp_path, monkeypatch):
    monkeypatch.setattr(int8, "LEAST_WIDTH", 0)
    errors = {}
    for precision in ("auto", "fp32"):
        run = train(out=tmp_path / precision, precision=precision, warmup=0, **quick)
        errors[precision] = [
            line["policy/ratio_error"] for line in read_lines(run / "metrics.jsonl")
        ]
    assert max(errors["fp32"]) < 1e-4 < min(errors["auto"]) <= max(errors["auto"]) < 0.05
