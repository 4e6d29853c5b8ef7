"""A batch that fails, without a server."""

import asyncio

from planners.request import GenerationRequest
from serve.scheduler import _decode, _Pending, _Streamer
from stories.story import Sketch


class FailsOnBad:
    def generate(self, requests):
        for request in requests:
            request.listener.on_plan(Sketch.blank([]))
            request.listener.on_sentences([request.text])
            if request.text == "Bad.":
                raise RuntimeError("broken")
        return [request.text for request in requests]


def test_only_the_faulty_request_of_a_batch_fails_and_no_event_is_sent_twice():
    async def decode(*texts):
        batch = [_Pending(FailsOnBad(), stream=True) for _ in texts]
        for pending, text in zip(batch, texts, strict=True):
            pending.requests = [GenerationRequest(text=text, listener=_Streamer(pending, 0))]
        await asyncio.to_thread(_decode, batch)
        return [(pending.results, pending.messages.qsize()) for pending in batch]

    assert asyncio.run(decode("One.", "Bad.", "Two.")) == [(["One."], 2), (None, 2), (["Two."], 2)]
