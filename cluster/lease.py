"""The right to write to an `s3://` URI, which one process on any machine has at a time.

Its holder keeps rewriting a file there. One that stays the same was left by a holder that died, so
the machines need not agree on the time.
"""

import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from basics.errors import UserError
from basics.terminal import say
from cluster.storage import Prefix

FILE = ".lease"
RENEWAL_SECONDS, SILENT_SECONDS = 3.0, 30.0


@dataclass
class Lease:
    remote: Prefix
    holder: str
    """It outlives a process, so that the next one on this machine need not wait."""
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @contextmanager
    def held(self) -> Iterator[None]:
        self._take()
        ended = threading.Event()

        def keep() -> None:
            while not ended.wait(RENEWAL_SECONDS):
                with suppress(UserError):  # The next upload reports it.
                    self.renew()

        thread = threading.Thread(target=keep, daemon=True)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()
            with suppress(UserError):
                self.renew()
                self.remote.delete(FILE)

    def renew(self) -> None:
        """Refuse to go on if another process has taken over, as after a long outage."""
        with self._lock:
            found = self.remote.read(FILE)
            if not (found and self._is_ours(found[0]) and self._write(found[1])):
                raise UserError(f"Another process has taken over {self.remote.uri}.")

    def _take(self) -> None:
        busy = UserError(f"Another process is writing to {self.remote.uri}.")
        found = self.remote.read(FILE)
        if found and not self._is_ours(found[0]):
            say(f"Checking whether the last process to write to {self.remote.uri} has ended.")
            deadline = time.monotonic() + SILENT_SECONDS
            while time.monotonic() < deadline:
                time.sleep(RENEWAL_SECONDS / 3)
                if self.remote.read(FILE) != found:
                    raise busy
        if not self._write(found and found[1]):
            raise busy

    def _is_ours(self, text: str) -> bool:
        return text.partition(" ")[0] == self.holder

    def _write(self, tag: str | None) -> bool:
        return self.remote.swap(FILE, tag, f"{self.holder} {uuid.uuid4().hex}")
