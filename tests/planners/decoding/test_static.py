"""The form that a GPU replays as a CUDA graph, run on the CPU against the usual decoder."""

import pytest
import torch
import transformers
from torch.utils._python_dispatch import TorchDispatchMode

from planners.decoding import SamplingParams, decode, static
from planners.decoding.batch import Batch
from planners.models.size import cache_numbers
from planners.writing import sketch_input
from stories.story import Event, Sketch
from tests.drafts import draft

WAITS = {"_local_scalar_dense", "nonzero", "masked_select", "unique", "equal", "is_nonzero"}
"""The operations at which the host would wait for a GPU, besides `tolist`."""


class Trace(TorchDispatchMode):
    def __init__(self, monkeypatch):
        super().__init__()
        self.operations, self.waits = [], 0
        tolist = torch.Tensor.tolist

        def counted(tensor):
            self.waits += 1
            return tolist(tensor)

        monkeypatch.setattr(torch.Tensor, "tolist", counted)

    def __torch_dispatch__(self, function, _, arguments=(), options=None):
        name = function.overloadpacket.__name__
        indices = arguments[1] if name in ("index", "index_put_") else ()
        masks = any(index is not None and index.dtype == torch.bool for index in indices)
        self.waits += name in WAITS or masks
        self.operations.append((name, [a.shape for a in arguments if isinstance(a, torch.Tensor)]))
        return function(*arguments, **options or {})


@pytest.fixture(scope="module", params=["tiny", "tiny-causal", "llama"])
def model(request, new_model, tiny_causal, tmp_path_factory):
    if request.param != "llama":
        return new_model(request.param)
    folder, tokenizer = tmp_path_factory.mktemp("llama"), tiny_causal.format.vocabulary.tokenizer
    config = transformers.LlamaConfig(
        vocab_size=len(tokenizer), hidden_size=32, intermediate_size=64, num_hidden_layers=2,
        num_attention_heads=4, num_key_value_heads=2, initializer_range=0.2,
    )  # fmt: skip
    transformers.LlamaForCausalLM(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return new_model(str(folder))


def inputs(model, stories, vary_verbs=False, **options):
    plans = [Sketch.blank(["before"] * (n % 2 + 1)) for n in range(4)]
    plans[1].events[1] = Event(arg0="She", verb="ran")
    return [
        sketch_input(
            model.format,
            draft(stories[n // 2], plan, 0, n, SamplingParams(**options), vary_verbs=vary_verbs),
        )
        for n, plan in enumerate(plans)
    ]


@pytest.mark.parametrize("temperature", [0, 0.9])
def test_it_samples_what_the_usual_decoder_does(model, stories, temperature):
    asked = inputs(model, stories, temperature=temperature, vary_verbs=True)
    assert static.suits(model.sketch_model, asked)
    both = [each(model.sketch_model, model.actions, asked) for each in (static.decode, decode)]
    for ours, usual in zip(*both, strict=True):
        assert (ours.tokens, ours.rules) == (usual.tokens, usual.rules)
        assert ours.log_probs == pytest.approx(usual.log_probs, abs=1e-4)


def test_only_as_many_rows_run_at_once_as_have_room(model, stories, monkeypatch):
    asked, rows, add = inputs(model, stories, temperature=1), [], Batch.add
    expected = decode(model.sketch_model, model.actions, asked)
    monkeypatch.setattr(Batch, "add", lambda *a: rows.append(len(a[1])) or add(*a))
    longest = max(len(each.source) + static.most_tokens(each) for each in asked)
    room = 2.5 * longest * 4 * cache_numbers(model.sketch_model)
    found = decode(model.sketch_model, model.actions, asked, room=room)
    assert rows == [2, 2] and [o.tokens for o in found] == [o.tokens for o in expected]


def test_every_step_has_the_same_operations_and_shapes_and_one_host_wait(
    model, stories, monkeypatch
):
    traces, step = [], static.Step.__call__

    def traced(*arguments):
        with monkeypatch.context() as patch, Trace(patch) as trace:
            traces.append(trace)
            return step(*arguments)

    monkeypatch.setattr(static.Step, "__call__", traced)
    static.decode(model.sketch_model, model.actions, inputs(model, stories, temperature=1))
    assert len(traces) > 20 and {trace.waits for trace in traces} == {1}
    assert all(trace.operations == traces[0].operations for trace in traces)


@pytest.mark.parametrize("options", [{"temperature": 1, "top_p": 0.9}, {"beams": 4}], ids=str)
@torch.no_grad()
def test_a_step_of_the_usual_decoder_also_waits_once(model, stories, monkeypatch, options):
    monkeypatch.setattr("planners.decoding.sampling.USUAL_NUCLEUS", {})  # As on a GPU.
    batch = Batch(model.sketch_model, model.actions)
    batch.add(inputs(model, stories, **options))
    for _ in range(5):
        with monkeypatch.context() as patch, Trace(patch) as trace:
            batch.step()
        assert trace.waits == 1
