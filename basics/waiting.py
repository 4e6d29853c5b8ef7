"""Waiting for work that may hang, in a way that a time limit or a request to stop can end."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")
POLL_SECONDS = 0.2

_INTERRUPTED = threading.Event()


class Interrupted(Exception):
    """What Ctrl-C is to a worker, which gets no signals. It is raised only where that is safe."""


def check_interrupt() -> None:
    if _INTERRUPTED.is_set():
        raise Interrupted


@contextmanager
def interrupted_when(is_wanted: Callable[[], bool]) -> Iterator[None]:
    ended = threading.Event()

    def watch() -> None:
        while not ended.wait(POLL_SECONDS):
            if is_wanted():
                _INTERRUPTED.set()

    watcher = in_background(watch)
    try:
        yield
    finally:
        ended.set()
        wait([watcher])
        _INTERRUPTED.clear()


def in_background(work: Callable[[], T]) -> Future[T]:
    """Unlike an executor's threads, this one does not keep the process from ending."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def is_done_within(future: Future[T], seconds: float = math.inf) -> bool:
    deadline = time.monotonic() + seconds
    while wait([future], min(POLL_SECONDS, max(0, deadline - time.monotonic()))).not_done:
        check_interrupt()
        if time.monotonic() >= deadline:
            return False
    return True
