"""Continuous batching: the requests of many threads, decoded together one token at a time.

A request joins at the next token, and leaves as soon as it is done. Each has a fair share of the
rows of a step, so a large one cannot hold up the small ones.
"""

import logging
import threading
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future
from dataclasses import dataclass, field, replace
from queue import SimpleQueue

import torch

from planners.constraints import Actions
from planners.decoding.batch import Batch
from planners.decoding.causal import PrefixCache
from planners.decoding.engine import BATCH_SIZES, Decodable
from planners.decoding.inputs import DecoderInput
from planners.decoding.search import Search
from planners.models.types import Network
from planners.sequences import Output

LARGEST_LEAD = {"cpu": 3, "cuda": 64}
"""A request gets at most this many times the rows of the smallest one. On a GPU, rows are cheap."""

logger = logging.getLogger(__name__)


@dataclass
class Account:
    """What one request has used so far, and whether its client has gone."""

    is_cancelled: bool = False
    usage: Counter[str] = field(default_factory=Counter)
    """Its `prompt_tokens` and `completion_tokens`, with those of tries that were not kept."""
    most_rows: int = 0
    """The most inputs, of any request, in one of the steps that this request took part in."""
    on_answer: Callable[[], None] = lambda: None
    """Called whenever an endpoint has answered."""

    def check(self) -> None:
        if self.is_cancelled:
            raise CancelledError


@dataclass
class SharedEngine:
    """The engine of one request, whose decoding is batched with that of others."""

    batcher: "ContinuousBatcher"
    model: Decodable
    account: Account = field(default_factory=Account)

    def generate(self, part: str, inputs: Sequence[DecoderInput]) -> list[Output]:
        account, outputs = self.account, []
        inputs = [replace(each, is_cancelled=lambda: account.is_cancelled) for each in inputs]
        call = _Call(self.model.network(part), self.model.actions, inputs, account)
        if inputs and not account.is_cancelled:
            self.batcher.arrivals.put(call)
            outputs = call.result.result()
        account.check()  # The request's later stages are spared too.
        account.usage.update(
            prompt_tokens=sum(map(len, {tuple(each.source) for each in outputs})),
            completion_tokens=sum(len(each.tokens) - 1 for each in outputs),
        )
        return outputs


@dataclass(eq=False)
class _Call:
    """One call of `generate`."""

    network: Network
    actions: Actions
    inputs: Sequence[DecoderInput]
    account: Account
    searches: list[Search] = field(default_factory=list)
    """Those of the first inputs. The others start when there is room."""
    result: Future[list[Output]] = field(default_factory=Future)

    @property
    def rows(self) -> int:
        """How many rows it could use now."""
        unfinished = len(self.inputs) - sum(not search.live for search in self.searches)
        return unfinished * self.inputs[0].sampling.width


@dataclass(eq=False)
class _Lane:
    """The calls that share a forward pass."""

    batch: Batch
    calls: list[_Call]
    is_open: bool
    waited: int = 1


class ContinuousBatcher:
    def __init__(self) -> None:
        self.arrivals: SimpleQueue[_Call] = SimpleQueue()
        self._lanes: deque[_Lane] = deque()
        self._caches: dict[Network, PrefixCache] = defaultdict(PrefixCache)
        """They outlast a lane, since a story's next passage or a chat's next turn starts alike."""
        threading.Thread(target=self._run, name="decoder", daemon=True).start()

    @torch.no_grad()
    def _run(self) -> None:
        while True:
            while not (self._lanes and self.arrivals.empty()):
                self._admit(self.arrivals.get())
            lane = max(self._lanes, key=_urgency)
            for other in self._lanes:
                other.waited = 1 if other is lane else other.waited + 1
            try:
                self._step(lane)
            except Exception as error:
                self._isolate(lane, error)
            if not lane.calls:
                self._lanes.remove(lane)

    def _admit(self, call: _Call, alone: bool = False) -> None:
        for lane in self._lanes:
            if lane.is_open and not alone and lane.calls[0].network is call.network:
                lane.calls.append(call)
                return
        try:
            batch = Batch(call.network, call.actions, None if alone else self._caches[call.network])
        except Exception as error:
            call.result.set_exception(error)
        else:
            self._lanes.append(_Lane(batch, [call], batch.runner.is_flexible and not alone))

    def _step(self, lane: _Lane) -> None:
        device = lane.calls[0].network.device.type
        smallest = min(call.rows for each in self._lanes for call in each.calls)
        share = BATCH_SIZES.get(device, BATCH_SIZES["cpu"]) // len(lane.calls)
        share = min(share, LARGEST_LEAD.get(device, LARGEST_LEAD["cpu"]) * smallest)
        active = []
        for call in lane.calls:
            if call.account.is_cancelled:
                call.inputs = call.inputs[: max(1, len(call.searches))]
            wanted = max(1, share // call.inputs[0].sampling.width)
            wanted = wanted if lane.batch.runner.is_flexible else len(call.inputs)
            live = [search for search in call.searches if search.live]
            if waiting := call.inputs[len(call.searches) :][: max(0, wanted - len(live))]:
                call.searches += (added := lane.batch.add(waiting))
                live += added
            active += live[:wanted]
        lane.batch.step(active)
        for call in list(lane.calls):
            call.account.most_rows = max(call.account.most_rows, len(active))
            if not call.rows:
                lane.calls.remove(call)
                call.result.set_result([search.output for search in call.searches])

    def _isolate(self, lane: _Lane, error: Exception) -> None:
        """Start each call of a failed step again by itself, so that only the faulty one fails."""
        calls, lane.calls, lane.is_open = lane.calls, [], False
        self._caches.clear()
        if len(calls) == 1:
            calls[0].result.set_exception(error)
            return
        logger.error("A step with %d requests failed.", len(calls), exc_info=error)
        for call in calls:
            call.searches = []
            self._admit(call, alone=True)


def _urgency(lane: _Lane) -> float:
    """A lane of many small requests goes first, and so comes to share a network with the rest."""
    return lane.waited * sum(1 / call.rows**0.5 for call in lane.calls) ** 2
