"""Writing a checkpoint while training goes on."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Self


class BackgroundWriter:
    """Makes one write at a time. A write's error is raised by whichever call next finds it done."""

    def __init__(self) -> None:
        self._pending: Future[None] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        """However the block ends, the write is finished. The block's own error comes first."""
        if kind is None:
            self.wait()
        elif self._pending:
            wait([self._pending])

    def start(self, write: Callable[[], None]) -> None:
        self.wait()
        thread = ThreadPoolExecutor(1, "checkpoint")
        self._pending = thread.submit(write)
        thread.shutdown(wait=False)

    def check(self) -> None:
        if self._pending and self._pending.done():
            self.wait()

    def wait(self) -> None:
        if self._pending:
            self._pending.result()
            self._pending = None
