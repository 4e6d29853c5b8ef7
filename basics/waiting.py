"""Waiting for work that may hang, in a way that a time limit or a request to stop can end."""

import asyncio
import math
import signal
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

T = TypeVar("T")
POLL_SECONDS = 0.2

_INTERRUPTED = threading.Event()


class Overdue(BaseException):
    """Like `Interrupted`, it has to pass through the `except Exception` of a user's code."""


class Interrupted(BaseException):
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


def result_of(future: Future[T], deadline: float = math.inf) -> T:
    while wait([future], POLL_SECONDS).not_done:
        _check(deadline)
    return future.result()


def awaited(work: Awaitable[T], deadline: float = math.inf) -> T:
    """All such work shares one event loop, since a client belongs to its first loop."""

    async def run() -> T:
        try:
            return await work
        except SystemExit as error:  # It would end the loop.
            raise RuntimeError(f"SystemExit: {error}") from error

    future = asyncio.run_coroutine_threadsafe(run(), _event_loop())
    try:
        return result_of(future, deadline)
    finally:
        future.cancel()


@cache
def _event_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    in_background(loop.run_forever)
    return loop


def within(seconds: float, work: Callable[[], T]) -> T:
    """Do the work, or raise `Overdue`.

    Only a signal ends work that holds the interpreter's lock, as a regular expression does, and
    only the main thread gets signals. Any other thread gives the work to one that it can abandon.
    """
    deadline = time.monotonic() + seconds
    if threading.current_thread() is not threading.main_thread():
        return result_of(in_background(work), deadline)
    before = signal.signal(signal.SIGALRM, lambda *_: _check(deadline))
    signal.setitimer(signal.ITIMER_REAL, POLL_SECONDS, POLL_SECONDS)
    try:
        return work()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


def _check(deadline: float) -> None:
    check_interrupt()
    if time.monotonic() > deadline:
        raise Overdue
