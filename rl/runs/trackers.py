"""Experiment trackers, which get a copy of each step's metrics and can never hold training up."""

import threading
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Protocol

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto import event_pb2, summary_pb2
from tensorboardX.summary import scalar

from basics.terminal import warn

CLOSING_SECONDS = 10.0
"""How long the end of a run waits for its trackers."""


class Tracker(Protocol):
    """It may block or raise anywhere, since it is only ever used through `Trackers`."""

    def log(self, step: int, metrics: Mapping[str, float]) -> None: ...

    def close(self) -> None: ...


class TensorBoard:
    """`SummaryWriter` will not do: once its thread has died, it blocks for good, even at exit."""

    def __init__(self, folder: Path, start: int) -> None:
        folder.mkdir(exist_ok=True)
        self._file = EventsWriter(str(folder / "events"))
        # This makes TensorBoard forget the steps that a resumed run takes again.
        self._write(start + 1, session_log=event_pb2.SessionLog(status=event_pb2.SessionLog.START))

    def log(self, step: int, metrics: Mapping[str, float]) -> None:
        values = [scalar(name, value).value[0] for name, value in metrics.items()]
        self._write(step, summary=summary_pb2.Summary(value=values))

    def close(self) -> None:
        self._file.close()

    def _write(self, step: int, **content: Any) -> None:
        self._file.write_event(event_pb2.Event(step=step, wall_time=time.time(), **content))
        self._file.flush()


class Trackers:
    """Opens and runs each tracker in its own thread. One that fails is dropped, with a warning."""

    def __init__(self, openers: Mapping[str, Callable[[], Tracker]]) -> None:
        self._threads = [_TrackerThread(name, opener) for name, opener in openers.items()]
        for thread in self._threads:
            thread.start()

    def log(self, step: int, metrics: Mapping[str, float]) -> None:
        for thread in self._threads:
            if thread.is_alive():
                thread.steps.put((step, dict(metrics)))

    def close(self) -> None:
        for thread in self._threads:
            thread.steps.put(None)
        deadline = time.monotonic() + CLOSING_SECONDS
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))
            if thread.is_alive():
                warn(f"{thread.name} does not answer, and may lack steps that metrics.jsonl has.")


def open_trackers(run: Path, start: int) -> Trackers:
    """The trackers of a run folder, for the steps after `start`."""
    return Trackers({"TensorBoard": lambda: TensorBoard(run / "tensorboard", start)})


class _TrackerThread(threading.Thread):
    def __init__(self, name: str, opener: Callable[[], Tracker]) -> None:
        super().__init__(name=name, daemon=True)
        self.opener = opener
        self.steps: SimpleQueue[tuple[int, Mapping[str, float]] | None] = SimpleQueue()

    def run(self) -> None:
        try:
            with closing(self.opener()) as tracker:
                while logged := self.steps.get():
                    tracker.log(*logged)
        except Exception as error:
            warn(f"{self.name} failed, and gets no more metrics. Training goes on. ({error})")
