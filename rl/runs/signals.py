"""Ctrl-C, SIGTERM and a closed terminal: the step in hand is finished and saved first."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from basics.terminal import say

ECHO_SECONDS = 1
"""A wrapper may pass on the signal that we have just had from the terminal."""


@contextmanager
def graceful_stop(ask_to_stop: Callable[[], bool]) -> Iterator[None]:
    """`ask_to_stop` tells the block to save and end, or is false if there is nothing to save."""
    received: list[tuple[int, float]] = []

    def handle(number: int, _: object) -> None:
        received.append((number, time.monotonic()))
        if len(received) == 1 and ask_to_stop():
            say("Stopping after this step, with a checkpoint. Ctrl-C again stops at once.")
        elif len(received) == 1 or (
            number == signal.SIGINT and time.monotonic() > received[0][1] + ECHO_SECONDS
        ):
            raise KeyboardInterrupt

    with ExitStack() as undo:
        if threading.current_thread() is threading.main_thread():
            numbers = [signal.SIGINT, signal.SIGTERM]
            if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # `nohup` ignores it.
                numbers.append(signal.SIGHUP)
            for number in numbers:
                before = signal.signal(number, handle)
                undo.callback(signal.signal, number, before or signal.SIG_DFL)
        try:
            yield
        except KeyboardInterrupt:
            if not received:
                raise
    if received:
        first = received[0][0]
        raise KeyboardInterrupt if first == signal.SIGINT else SystemExit(128 + first)
