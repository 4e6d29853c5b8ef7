"""A command's work folder: stages that are done once, and the CPU time that they have taken."""

import json
import platform
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch

from basics.errors import UserError
from basics.files import write_text
from basics.terminal import say
from experiments.figures import Table

CLOCK_EVERY = 30
"""Seconds; at most this much goes uncounted when the process is killed."""


def write_json(path: Path, content: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_text(path, json.dumps(content, indent=1, default=asdict, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


@dataclass(frozen=True)
class Work:
    folder: Path

    def claim(self, settings: Mapping[str, object]) -> None:
        """Refuse a folder whose finished stages were made from something else."""
        wanted = json.loads(json.dumps(settings))
        found = self.once("settings", lambda: wanted)
        if changed := [key for key in wanted if found.get(key) != wanted[key]]:
            raise UserError(
                f"{self.folder} was begun with other {', '.join(changed)}. Choose another --work."
            )

    def once(self, stage: str, make: Callable[[], object]) -> Any:
        """What `make` returns, as JSON gives it back, so that a resumed run sees the same."""
        path = self.folder / f"{stage}.json"
        if not path.exists():
            say(f"{self.folder.name}: {stage}")
            write_json(path, make())
        return read_json(path)

    def report(
        self, run: Callable[[], Table], command: str, size: Mapping[str, object], out: Path
    ) -> None:
        """Run an experiment, and write its figures with all that is needed to judge them."""
        with self.timed():
            table = run()
        about = {"command": command, "size": {**size, **table.counts}, "hardware": hardware()}
        write_json(
            out, about | {"cpu_seconds": self.cpu_seconds, "rows": table.rows, "notes": table.notes}
        )
        print(out)

    @property
    def cpu_seconds(self) -> float:
        path = self.folder / "cpu_seconds.json"
        return read_json(path) if path.exists() else 0.0

    @contextmanager
    def timed(self) -> Iterator[None]:
        """Add the block's CPU time to that of earlier attempts."""
        offset, done = self.cpu_seconds - time.process_time(), threading.Event()

        def record() -> None:
            write_json(self.folder / "cpu_seconds.json", round(offset + time.process_time(), 1))

        def keep_recording() -> None:
            while not done.wait(CLOCK_EVERY):
                record()

        clock = threading.Thread(target=keep_recording, daemon=True)
        clock.start()
        try:
            yield
        finally:
            done.set()
            clock.join()
            record()


def hardware() -> str:
    if torch.cuda.is_available():
        return torch.cuda.get_device_name()
    about = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", about.read_text()) if about.exists() else None
    return f"{named[1] if named else platform.machine()}; threads: {torch.get_num_threads()}"
