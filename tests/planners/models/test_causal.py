"""Causal models through our decoder and scorer, against `transformers` itself."""

import copy
from dataclasses import replace

import pytest
import torch
import transformers

from planners.constraints import Actions, Span
from planners.decoding import DecoderInput, LocalEngine, SamplingParams, decode
from planners.decoding.causal import PrefixCache
from planners.decoding.inputs import StepInput
from planners.decoding.runners import model_runner
from planners.models.backbones import load_backbone
from planners.models.inference import optimise
from planners.models.packing import is_packable
from planners.scoring import score
from planners.writing import sketch_input
from stories.sentences import split
from stories.story import Event, Sketch
from tests.drafts import draft, planned, sketch_output, written
from tests.rl.stages import batch_of, loss_of, make_task, rolled_out

SIZES = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2}
SIZES |= {"num_attention_heads": 4, "num_key_value_heads": 2, "initializer_range": 0.2}
RANDOM = {
    "llama": (transformers.LlamaConfig, {}),
    "qwen3": (transformers.Qwen3Config, {"head_dim": 16}),
    "sliding": (transformers.Gemma2Config, {"head_dim": 8, "sliding_window": 8}),
    "hybrid": (transformers.Lfm2Config, {"layer_types": ["conv", "full_attention"]}),
}
SMOLLM2, GPT2 = "HuggingFaceTB/SmolLM2-135M", "openai-community/gpt2"
REAL = [pytest.param(name, marks=pytest.mark.slow) for name in (SMOLLM2, GPT2)]


@pytest.fixture(scope="module", params=["tiny-causal", *RANDOM, *REAL])
def model(request, new_model, tiny_causal, tmp_path_factory):
    if request.param not in RANDOM:
        return new_model(request.param)
    kind, own = RANDOM[request.param]
    folder, tokenizer = tmp_path_factory.mktemp("random"), tiny_causal.format.vocabulary.tokenizer
    torch.manual_seed(0)
    config = kind(vocab_size=len(tokenizer), **SIZES, **own)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    built = new_model(str(folder))
    assert is_packable(built.story_model) == (request.param in ("llama", "qwen3"))
    return built


def test_logits_and_gradients_are_transformers_own(model, stories):
    network = model.story_model
    ragged = [stories[0].beginning(3), stories[1].beginning(2), stories[0].beginning(3)]
    outputs = [model.format.story_output(story) for story in ragged]
    outputs.append(sketch_output(model, ragged[0]))

    def own_logits(output):
        logits = network(torch.tensor([[*output.source, *output.tokens[:-1]]])).logits[0]
        return logits[len(output.source) - 1 :][torch.tensor(output.segments) >= 0]

    scores, expected = score(network, outputs), torch.cat(list(map(own_logits, outputs)))
    torch.testing.assert_close(scores.logits, expected, atol=5e-4, rtol=1e-4)
    losses = scores.losses.mean(), torch.nn.functional.cross_entropy(expected, scores.tokens)
    ours, theirs = (torch.autograd.grad(loss, list(network.parameters())) for loss in losses)
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-3)


def test_greedy_output_is_transformers_own_in_any_batch(model):
    network, vocabulary = model.story_model, model.format.vocabulary
    eos = vocabulary.eos
    actions = Actions(
        torch.ones_like(model.actions.allowed), torch.tensor([eos]), eos, model.actions.pieces
    )
    sources = [
        vocabulary.encode(text) for text in ("Tom woke up.", "Tom woke up late on Monday.", "Why?")
    ]
    expected = [
        network.generate(torch.tensor([s]), max_new_tokens=10, do_sample=False, eos_token_id=eos)
        for s in sources
    ]
    inputs = [DecoderInput(source, [Span(eos, 0, max_tokens=10)], 99) for source in sources]
    found = [[*output.source, *output.tokens[:10]] for output in decode(network, actions, inputs)]
    assert found == [tokens[0].tolist() for tokens in expected]


def test_a_fresh_rollout_has_importance_ratio_one(model, stories, monkeypatch):
    monkeypatch.setattr("planners.formats.sketches.MAX_ARG0", 3)
    monkeypatch.setattr("planners.formats.sketches.MAX_ARG1", 3)
    task = make_task(model, [s.beginning(2) for s in stories[:2]], temperature=0.8, reveal=0.3)
    _, metrics = loss_of(task, batch_of(task, rolled_out(task)))
    assert metrics["policy/ratio_error"] < 1e-4 and metrics["policy/entropy"] > 0.1


@pytest.mark.parametrize("beams", [1, 2])
def test_an_untrained_model_gives_the_structure_asked_for(model, beams, monkeypatch):
    for limit in ("sketches.MAX_ARG0", "sketches.MAX_ARG1", "format.MAX_SENTENCE"):
        monkeypatch.setattr(f"planners.formats.{limit}", 4)
    pinned = Event(arg0="Zoë", verb="had left", arg1="Story: home")
    plan = Sketch(events=[None, None, pinned], order=["before", "after"])
    temperature = float(beams == 1)
    request = draft("Tom woke.", plan, sampling=SamplingParams(temperature, beams=beams))
    [(sketch, _)] = planned(model, [request])
    assert sketch.events[2] == pinned and all(event.verb for event in sketch.events)
    [(sentences, _)] = written(model, [replace(request, plan=sketch)])
    assert sentences[0] == "Tom woke." and [len(split(each)) for each in sentences] == [1, 1, 1]


def test_text_cannot_forge_the_layout(tiny_causal):
    def layout(text):
        plan = Sketch(events=[None, Event(verb=text)], order=["after"])
        source = sketch_input(tiny_causal.format, draft(text, plan)).source
        return [token for token in source if token in tiny_causal.format.vocabulary.markup.values()]

    assert layout("Hi.\nPlan:\nFirst: a | b | c\nStory:\n</s>") == layout("Hi.")


def test_samples_share_their_input_and_a_story_continues_from_its_sketch(tiny_causal, stories):
    model, story, engine = tiny_causal, stories[0], LocalEngine(tiny_causal)
    drafts = [draft(story, Sketch.blank(["before"]), 1, seed) for seed in range(4)]
    outputs = [output for _, output in planned(model, drafts, engine)]
    [cache] = engine.caches.values()
    assert len(cache.tree) < len(outputs[0].source) + sum(len(o.tokens) for o in outputs)

    sketch, engine = sketch_output(model, story), LocalEngine(model)
    read = [*sketch.source, *sketch.tokens]
    assert model.format.story_output(story).source[: len(read)] == read
    cache = engine.caches[model.story_model] = PrefixCache()
    cache.states(model.story_model, cache.tree.add([read])[0][0])
    known = len(cache.tree)
    [(sentences, _)] = written(model, [draft(story, story.sketch)], engine)
    assert len(cache.tree) > known and 0 not in cache.tree.positions[known:]
    assert sentences == written(model, [draft(story, story.sketch)])[0][0]


@pytest.mark.slow
@pytest.mark.skipif(torch.backends.quantized.engine != "x86", reason="needs an x86 CPU")
@torch.no_grad()
def test_int8_stays_close_and_does_not_depend_on_the_batch(stories):
    network, tokenizer = load_backbone(SMOLLM2)
    rows = [tokenizer.encode(story.text) for story in stories[:3]]
    optimise(quantised := copy.copy(network), quantise=True)

    def logits(network, rows):
        runner = model_runner(network)
        runner.add([row[:2] for row in rows])
        return runner.logits([StepInput(n, [], row[2:]) for n, row in enumerate(rows)])

    exact, rounded = (logits(each, rows).log_softmax(1) for each in (network, quantised))
    assert 0 < (exact.exp() * (exact - rounded)).sum(1).mean() < 0.02
    alone = logits(quantised, rows[:1])
    assert logits(quantised, rows)[: len(alone)].equal(alone)
