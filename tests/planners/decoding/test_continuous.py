import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from planners.decoding import SamplingParams, decode
from planners.decoding.batch import Batch
from planners.decoding.continuous import ContinuousBatcher, SharedEngine
from planners.writing import sketch_input
from stories.story import Sketch
from tests.drafts import draft


@pytest.fixture(params=["tiny", "tiny_causal"])
def model(request, monkeypatch):
    for limit in ("MAX_ARG0", "MAX_ARG1"):
        monkeypatch.setattr(f"planners.formats.sketches.{limit}", 3)
    return request.getfixturevalue(request.param)


def inputs(model, stories, length=2):
    plan = Sketch.blank(["before"] * (length - 1))
    return [sketch_input(model.format, draft(s, plan, 1, seed=n)) for n, s in enumerate(stories)]


def tokens(outputs):
    return [output.tokens for output in outputs]


def test_an_input_may_join_late_or_pause_and_its_output_stays_the_same(model, stories, monkeypatch):
    monkeypatch.setattr("planners.decoding.bart.FIRST_CAPACITY", 16)
    monkeypatch.setattr("planners.decoding.causal.MOST_UNUSED", 20)
    waiting = inputs(model, [stories[0], stories[0], stories[1]], 4) + inputs(model, stories[2:6])
    waiting[3] = replace(waiting[3], sampling=SamplingParams(beams=3))
    expected = [decode(model.sketch_model, model.actions, [each])[0] for each in waiting]

    batch, step = Batch(model.sketch_model, model.actions), 0
    searches = batch.add(waiting[:2])
    while batch.searches or len(searches) < len(waiting):
        if step % 9 == 3 and len(searches) < len(waiting):
            searches += batch.add([waiting[len(searches)]])
        batch.step([each for n, each in enumerate(batch.searches) if (n + step) % 3])
        step += 1
    assert tokens(search.output for search in searches) == tokens(expected)


def test_a_small_request_overtakes_a_large_one_and_a_faulty_one_fails_alone(model, stories):
    batcher, begun, finished = ContinuousBatcher(), threading.Event(), []

    def ask(name, own):
        if name != "large":
            begun.wait()
        outputs = (engine := SharedEngine(batcher, model)).generate("sketch", own)
        finished.append(name)
        return tokens(outputs), engine.account.most_rows

    large = [
        replace(each, on_span=lambda _: begun.set()) for each in inputs(model, stories[:12], 5)
    ]
    small = inputs(model, stories[20:21])
    with ThreadPoolExecutor() as pool:
        calls = [pool.submit(ask, *each) for each in {"large": large, "small": small}.items()]
        found, rows = zip(*(call.result() for call in calls), strict=True)
    assert finished == ["small", "large"] and rows == (12, 4)
    assert found == tuple(
        tokens(decode(model.sketch_model, model.actions, i)) for i in (large, small)
    )

    begun.clear()
    faulty = [replace(small[0], on_span=lambda _: 1 / 0)]
    with ThreadPoolExecutor() as pool:
        sound, broken = pool.submit(ask, "large", large), pool.submit(ask, "faulty", faulty)
    assert sound.result()[0] == found[0] and isinstance(broken.exception(), ZeroDivisionError)
