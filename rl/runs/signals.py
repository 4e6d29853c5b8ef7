"""Ctrl-C, SIGTERM and a closed terminal: the learners save their last step before they end."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from basics.terminal import say

ECHO_SECONDS = 1
"""A wrapper may pass on the signal that we have just had from the terminal."""
ANSWERS = (
    "Stopping after this step, with a checkpoint. Ctrl-C again gives up this step.",
    "Saving the last finished step.",
)


@contextmanager
def graceful_stop(ask_to_stop: Callable[[bool], bool]) -> Iterator[None]:
    """`ask_to_stop(at_once)` tells the block to save and end, or is false if it has not begun.

    A scheduler kills soon after its SIGTERM, so only a first Ctrl-C waits for the step in hand.
    """
    received: list[tuple[int, float]] = []

    def handle(number: int, _: object) -> None:
        is_ctrl_c, now = number == signal.SIGINT, time.monotonic()
        if received and is_ctrl_c and now < received[-1][1] + ECHO_SECONDS:
            return
        received.append((number, now))
        at_once = len(received) > 1 or not is_ctrl_c
        if (is_ctrl_c and len(received) > len(ANSWERS)) or not ask_to_stop(at_once):
            raise KeyboardInterrupt
        say(ANSWERS[at_once])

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
